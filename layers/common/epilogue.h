// Programs in shape rules, references and expansions. `own` counts the inputs before the epilogue's operands.
#pragma once

#include "layers/common/interpreter.h"
#include "layers/common/numbers.h"

#include <kiln/sdk/layer.h>

namespace kiln::layers {

/// Checks every instruction against the types of the inputs, and gives the result's type.
Type checkProgram(Program const& program, std::vector<Type> const& inputs);
/// The type that `program` gives for first inputs of `types`, and for `operands` that are broadcast to `shape`.
Type typeAfter(Inference result, Program const& program, std::vector<Type> types, Values const& operands,
               Shape const& shape);
/// Adds the output of an op whose plain result has `type` and `shape`.
void inferEpilogue(Node node, Inference result, size_t own, Program const& epilogue, Type type, Shape const& shape);

/// Rounds the plain result to `type`, and stores its epilogue as output 0.
template <typename Number>
void storeThroughEpilogue(Node node, Run run, size_t own, Program const& epilogue, Type type,
                          std::vector<Number> const& plain) {
    if (epilogue.empty()) {
        return storeOutput(run, plain);
    }
    type = sizeOf(type) == 2 ? Type::kFloat32 : type; // Programs carry 16-bit floats in FP32.
    std::vector<char> rounded(plain.size() * sizeOf(type));
    store(plain.data(), std::ssize(plain), rounded.data(), type, 1);
    std::vector<Operand> operands = operandsOf(run, own, node.inputCount());
    operands.insert(operands.begin(), {linearShape(type, dimsOf(run.output())), rounded.data()});
    interpret(epilogue, operands, {run.output(), run.out()});
}

/// The epilogue as a node of its own after `plain`.
Value appendEpilogue(Node node, Graph const& graph, size_t own, Program const& epilogue, Value plain);

/// The expansion of an op with two inputs of its own: the op, then its epilogue.
template <typename Schema>
Values splitOffEpilogue(Node node, Graph const& graph) {
    Schema schema = node.as<Schema>();
    Program const epilogue = std::exchange(schema.epilogue, {});
    if (epilogue.empty()) {
        return {};
    }
    return {appendEpilogue(node, graph, 2, epilogue, graph.add(schema, {node.input(0), node.input(1)}))};
}

/// Where sums of a floating `type` are kept.
inline Type wideTypeOf(Type type) { return type == Type::kFloat64 ? type : Type::kFloat32; }

} // namespace kiln::layers
