// A norm: alone, with the gathers of its embeddings, and with the product after it.
#include "layers/common/composed.h"
#include "layers/common/epilogue.h"
#include "layers/common/products.h"
#include "layers/common/rules.h"
#include "layers/common/walk.h"

#include <kiln/ops/indexing.h>
#include <kiln/ops/matmul.h>
#include <kiln/ops/movement.h>
#include <kiln/ops/normed_matmul.h>
#include <kiln/ops/pointwise.h>
#include <kiln/sdk/plugin.h>

#include <span>

namespace kiln::layers {
namespace {

using ops::compute;
using ops::Reduction;

/// The shape of the sources, each gathered if it is a table, broadcast together.
Shape sourceShape(Node node, Inference result, ops::GatherNormalize const& normalize) {
    Shape shape;
    for (size_t index = 0, table = 0; index < normalize.sourceCount(); ++index) {
        Shape own = node.input(index).shape();
        if (table < normalize.tables.size() && std::cmp_equal(normalize.tables[table], index)) {
            Value const indices = node.input(normalize.indicesOf(table++));
            expectIndices(indices, "the indices");
            own = joined(indices.shape(), axesOf(node.input(index), 1));
            requireShape(result, own);
        }
        shape = result.broadcast(shape, own);
    }
    return shape;
}

/// A plain norm is one without tables. It has the node's inputs before `end`. Gives the type and shape of output 0.
std::pair<Type, Shape> inferNorm(Node node, Inference result, ops::GatherNormalize const& normalize, size_t end) {
    expectAtLeastInputs(node, std::max(normalize.firstEpilogueOperand(), end));
    for (int64_t previous = -1; int64_t const table : normalize.tables) {
        expectWithin(table, std::exchange(previous, table) + 1, static_cast<int64_t>(normalize.sourceCount()) - 1,
                     "an entry of 'tables'");
        expectAtLeastRank(node.input(table), 1, "a table");
    }
    Shape const shape = sourceShape(node, result, normalize);
    std::vector<Type> types;
    for (size_t index = 0; index < normalize.sourceCount(); ++index) {
        types.push_back(node.input(index).type());
    }
    Type const type = normalize.prologue.empty() ? types[0] : checkProgram(normalize.prologue, types);
    if (!isFloat(type)) {
        fail("it normalizes floating types, not ", type);
    }
    expectWithin(normalize.firstAxis, 0, std::ssize(shape), "'firstAxis'");
    expectFinite(normalize.epsilon, "'epsilon'");
    for (int64_t const table : normalize.tables) {
        expectRank(node.input(table), std::ssize(shape) - normalize.firstAxis + 1, "a table");
    }
    Values const operands = inputsBetween(node, normalize.firstEpilogueOperand(), end);
    Type const first = typeAfter(result, normalize.epilogue, {type}, operands, shape);
    result.output(first, shape);
    if (normalize.alsoGivesInput) {
        result.output(type, shape);
    }
    if (!normalize.twin.empty()) {
        result.output(checkProgram(normalize.twin, {first}), shape);
    }
    return {first, shape};
}

void inferNorm(Node node, Inference result, ops::GatherNormalize const& normalize) {
    if (normalize.epilogue.empty()) {
        expectInputs(node, normalize.firstEpilogueOperand());
    }
    inferNorm(node, result, normalize, node.inputCount());
}

class NormalizeOp final : public Op {
public:
    void infer(Node node, Inference result) const override { inferNorm(node, result, {node.as<ops::Normalize>()}); }

    void reference(Node node, Run run) const override {
        auto const normalize = node.as<ops::Normalize>();
        Type const type = normalize.prologue.empty() ? run.input().type : normalize.prologue.back().type;
        // As in the kernels, a prologue's result is not rounded to 16 bits on its way into the norm.
        bool const widens = !normalize.prologue.empty() && sizeOf(type) == 2;
        TensorShape const shape = linearShape(widens ? Type::kFloat32 : type, dimsOf(run.output()));
        std::vector<char> computed;
        void const* x = nullptr;
        if (normalize.prologue.empty()) {
            x = run.in();
        } else {
            computed.resize(bytesOf(shape));
            interpret(normalize.prologue, operandsOf(run, 0, normalize.sourceCount()), {shape, computed.data()});
            x = computed.data();
        }
        std::vector<double> numbers(volume(shape));
        load(x, shape.type, 1, std::ssize(numbers), numbers.data());
        size_t const length = volume(shape, normalize.firstAxis);
        for (size_t first = 0; first < numbers.size(); first += length) {
            normalizeRow(normalize, std::span(numbers).subspan(first, length));
        }
        storeThroughEpilogue(node, run, normalize.sourceCount(), normalize.epilogue, type, numbers);
        if (normalize.alsoGivesInput && widens) {
            interpret(normalize.prologue, operandsOf(run, 0, normalize.sourceCount()), {run.output(1), run.out(1)});
        } else if (normalize.alsoGivesInput) {
            copyBytes(run.out(1), x, bytesOf(shape));
        }
        if (size_t const last = node.outputCount() - 1; !normalize.twin.empty()) {
            interpret(normalize.twin, {{run.output(), run.out()}}, {run.output(last), run.out(last)});
        }
    }

    /// A fused node sheds its programs first, for a device that has only the plain form.
    Values expand(Node node, Graph const& graph) const override {
        auto normalize = node.as<ops::Normalize>();
        if (Program const twin = std::exchange(normalize.twin, {}); !twin.empty()) {
            Values outputs = graph.addNode(normalize, node.inputs()).outputs();
            outputs.push_back(ops::pointwise(graph, twin, {outputs[0]}));
            return outputs;
        }
        if (normalize.prologue.empty() && normalize.epilogue.empty() && !normalize.alsoGivesInput) {
            return {spelledOut(normalize, graph, node.input())};
        }
        Values sources = node.inputs();
        sources.resize(normalize.sourceCount());
        Value const x = normalize.prologue.empty() ? sources[0] : ops::pointwise(graph, normalize.prologue, sources);
        Value const plain = graph.add(ops::Normalize{normalize.firstAxis, normalize.epsilon, normalize.centered}, {x});
        Values outputs{appendEpilogue(node, graph, sources.size(), normalize.epilogue, plain), x};
        outputs.resize(node.outputCount());
        return outputs;
    }

private:
    static void normalizeRow(ops::Normalize const& normalize, std::span<double> row) {
        auto const count = static_cast<double>(row.size());
        double sum = 0;
        for (double const x : row) {
            sum += x;
        }
        double const mean = normalize.centered ? sum / count : 0;
        double squares = 0;
        for (double const x : row) {
            squares += (x - mean) * (x - mean);
        }
        double const deviation = std::sqrt(squares / count + normalize.epsilon);
        for (double& x : row) {
            x = (x - mean) / deviation;
        }
    }

    static Value spelledOut(ops::Normalize const& normalize, Graph const& graph, Value input) {
        Ints axes = axisOrder(Layout::kLinear, input.rank());
        axes.erase(axes.begin(), axes.begin() + normalize.firstAxis);
        Value x = ops::cast(graph, input, wideTypeOf(input.type()));
        if (normalize.centered) {
            x = compute(graph, Opcode::kSubtract, {x, ops::reduce(graph, x, Reduction::kMean, axes)});
        }
        Value const variance = ops::reduce(graph, compute(graph, Opcode::kMultiply, {x, x}), Reduction::kMean, axes);
        ProgramBuilder builder;
        int32_t const padded =
            builder.apply(Opcode::kAdd, builder.input(0, x.type()), builder.constant(normalize.epsilon, x.type()));
        Value const deviation = ops::pointwise(graph, builder.finish(builder.apply(Opcode::kSqrt, padded)), {variance});
        return ops::cast(graph, compute(graph, Opcode::kDivide, {x, deviation}), input.type());
    }
};

class GatherNormalizeOp final : public ComposedOp {
public:
    void infer(Node node, Inference result) const override { inferNorm(node, result, node.as<ops::GatherNormalize>()); }

    Values expand(Node node, Graph const& graph) const override {
        auto const fused = node.as<ops::GatherNormalize>();
        Values inputs = node.inputs();
        for (size_t number = 0; int64_t const table : fused.tables) {
            auto const indices = inputs.begin() + static_cast<ptrdiff_t>(fused.sourceCount());
            inputs[table] =
                graph.named(fused.gatherName(number++)).add(ops::Gather{0, fused.checked}, {inputs[table], *indices});
            inputs.erase(indices);
        }
        return graph.addNode(static_cast<ops::Normalize const&>(fused), inputs).outputs();
    }
};

class NormedMatMulOp final : public ComposedOp {
public:
    void infer(Node node, Inference result) const override {
        auto const fused = node.as<ops::NormedMatMul>();
        expectAtLeastInputs(node, fused.weightsInput() + 1);
        auto [type, shape] = inferNorm(node, result, fused, fused.weightsInput());
        Value const weights = node.input(fused.weightsInput());
        expectRank(weights, 2, "the weights");
        expectFactorTypes(type, weights.type(), false);
        expectWithin(fused.firstAxis, 1, std::ssize(shape), "'firstAxis'");
        requireEqual(result, volume(shape, fused.firstAxis), weights.dim(0), "the depths of the factors");
        shape.resize(fused.firstAxis);
        if (!fused.rowAxes.empty()) {
            requireShape(result, fused.rowAxes);
            requireEqual(result, volume(fused.rowAxes), volume(shape), "the rows of the product and of the norm");
            shape = fused.rowAxes;
        }
        shape.push_back(weights.dim(1));
        inferEpilogue(node, result, fused.weightsInput() + 1, fused.productEpilogue, type, shape);
    }

    Values expand(Node node, Graph const& graph) const override {
        auto const fused = node.as<ops::NormedMatMul>();
        Values const own = inputsBetween(node, 0, fused.weightsInput());
        Values outputs = fused.tables.empty() ? graph.addNode<ops::Normalize>(fused, own).outputs()
                                              : graph.addNode<ops::GatherNormalize>(fused, own).outputs();
        Values inputs = inputsBetween(node, fused.weightsInput(), node.inputCount());
        Shape rows = node.output(outputs.size()).shape();
        rows.back() = inputs[0].dim(0);
        inputs.insert(inputs.begin(), ops::reshape(graph, outputs[0], rows));
        outputs.push_back(graph.add(ops::MatMul{fused.productEpilogue}, inputs));
        return outputs;
    }
};

KILN_REGISTER(registry) {
    registry.addOp<NormedMatMulOp>(ops::NormedMatMul::op());
    registry.addOp<NormalizeOp>(ops::Normalize::op());
    registry.addOp<GatherNormalizeOp>(ops::GatherNormalize::op());
}

} // namespace
} // namespace kiln::layers
