#include "layers/rewrites/support/epilogue.h"

#include "layers/rewrites/support/rewrite.h"

#include <kiln/ops/linear.h>
#include <kiln/ops/quantized.h>
#include <kiln/ops/reduction.h>

namespace kiln::rewrites {
namespace {

template <typename Visitor>
auto visitSchema(Node host, Visitor const& visit) {
    if (host.is<ops::Conv>()) {
        return visit(host.as<ops::Conv>());
    }
    if (host.is<ops::Deconv>()) {
        return visit(host.as<ops::Deconv>());
    }
    if (host.is<ops::Linear>()) {
        return visit(host.as<ops::Linear>());
    }
    if (host.is<ops::QuantizedConv>()) {
        return visit(host.as<ops::QuantizedConv>());
    }
    if (host.is<ops::QuantizedMatMul>()) {
        return visit(host.as<ops::QuantizedMatMul>());
    }
    return host.is<ops::MatMul>() ? visit(host.as<ops::MatMul>()) : visit(host.as<ops::Normalize>());
}

bool isQuantized(Node node) { return node.is<ops::QuantizedConv>() || node.is<ops::QuantizedMatMul>(); }

Type resultType(Node host) {
    if (isQuantized(host)) {
        return Type::kFloat32;
    }
    Program const prologue = host.is<ops::Normalize>() ? host.as<ops::Normalize>().prologue : Program();
    return prologue.empty() ? host.input().type() : prologue.back().type;
}

} // namespace

Node epilogueHost(Value value) {
    Node const node = value.producer();
    // A norm's twin would change with its epilogue.
    bool const isFreeNorm = node.is<ops::Normalize>() && node.as<ops::Normalize>().twin.empty();
    bool const hasEpilogue = node.is<ops::Conv>() || node.is<ops::Deconv>() || node.is<ops::MatMul>() ||
                             node.is<ops::Linear>() || isFreeNorm || isQuantized(node);
    return hasEpilogue && value == node.output() && value.soleUser() && !isPinned(node) ? node : Node();
}

Values ownInputs(Node host) {
    Values inputs = host.inputs();
    inputs.resize(host.is<ops::Normalize>() ? host.as<ops::Normalize>().sourceCount() : 2);
    return inputs;
}

Formula epilogueOf(Node host) {
    Values operands = host.inputs();
    operands.erase(operands.begin(), operands.begin() + std::ssize(ownInputs(host)));
    operands.insert(operands.begin(), Value());
    return formulaOf(visitSchema(host, [](auto const& schema) { return schema.epilogue; }), operands, resultType(host));
}

Node withEpilogue(Graph const& graph, Node host, Values inputs, Formula const& epilogue) {
    inputs.insert(inputs.end(), epilogue.inputs.begin() + 1, epilogue.inputs.end());
    return visitSchema(host, [&](auto schema) {
        schema.epilogue = epilogue.isIdentity() && epilogue.inputs.size() == 1 ? Program() : epilogue.program;
        return graph.named(host.name()).addNode(schema, inputs);
    });
}

Formula biasEpilogue(Value bias, Type type) {
    FormulaBuilder builder;
    int32_t const result = builder.read(Value(), type);
    return builder.finish(bias ? builder.apply(Opcode::kAdd, result, builder.read(bias)) : result);
}

bool isResidualOfNorm(Node pointwise) {
    Value const sum = pointwise.output();
    auto const isComputed = [&](Value input) { return !input.isConstant() && input.count() == sum.count(); };
    auto const normalizesSum = [&](Node user) {
        return user.is<ops::Normalize>() && !isPinned(user) && ownInputs(user) == Values{sum};
    };
    return std::ranges::count_if(pointwise.inputs(), isComputed) > 1 && std::ranges::any_of(sum.users(), normalizesSum);
}

} // namespace kiln::rewrites
