#include "layers/common/composed.h"
#include "layers/common/epilogue.h"
#include "layers/common/rules.h"
#include "layers/common/walk.h"

#include <kiln/ops/movement.h>
#include <kiln/ops/pointwise.h>
#include <kiln/ops/quantized_attention.h>
#include <kiln/ops/reduction.h>
#include <kiln/ops/repeated_mask.h>
#include <kiln/sdk/plugin.h>

namespace kiln::layers {
namespace {

using Matrix = std::vector<double>;

/// A matrix of an input, from the axes `rowAxis` and `columnAxis`.
Matrix matrixOf(Run run, size_t input, int64_t offset, int rowAxis, int columnAxis) {
    TensorShape const& shape = run.input(input);
    int64_t const columns = shape.dims[columnAxis];
    Matrix matrix(shape.dims[rowAxis] * columns);
    for (int64_t row = 0; row < shape.dims[rowAxis]; ++row) {
        load(elementAt(run.in(input), shape.type, offset + row * shape.strides[rowAxis]), shape.type,
             shape.strides[columnAxis], columns, matrix.data() + row * columns);
    }
    return matrix;
}

int64_t headOffset(TensorShape const& shape, int64_t item, int64_t head) {
    return item * shape.strides[0] + head * shape.strides[2];
}

/// Of the result before its epilogue.
Type plainTypeOf(Node node) { return node.is<ops::QuantizedAttention>() ? Type::kFloat32 : node.input().type(); }

void inferAttention(Node node, Inference result, bool repeatsMask) {
    expectFinite(node.as<ops::Attention>().scale, "'scale'");
    expectWithin(static_cast<int64_t>(node.inputCount()), 3, 4, "the number of inputs");
    Value const q = node.input(0);
    Value const k = node.input(1);
    Value const v = node.input(2);
    expectFloat(q, "the queries");
    expectType(k, q.type(), "the keys");
    expectType(v, q.type(), "the values");
    expectRank(q, 4, "the queries");
    expectRank(k, 4, "the keys");
    expectRank(v, 4, "the values");
    requireEqual(result, q.dim(0), k.dim(0), "the batch lengths of the queries and the keys");
    requireEqual(result, q.dim(3), k.dim(3), "the head sizes of the queries and the keys");
    for (int64_t axis = 0; axis < 3; ++axis) {
        requireEqual(result, k.dim(axis), v.dim(axis), "the leading lengths of the keys and the values");
    }
    if (q.dim(2) != k.dim(2)) {
        result.require(isEqual(floorMod(q.dim(2), k.dim(2)), 0), q.dim(2), " heads cannot be shared among ", k.dim(2),
                       " groups");
    }
    if (node.inputCount() == 4) {
        expectFloat(node.input(3), "the mask");
        expectRank(node.input(3), 4, "the mask");
        Dim const masks = repeatsMask ? node.input(3).dim(0) : q.dim(0);
        requireBroadcastsTo(result, node.input(3), {masks, q.dim(2), q.dim(1), k.dim(1)}, "the mask");
    }
    inferEpilogue(node, result, node.inputCount(), node.as<ops::Attention>().epilogue, plainTypeOf(node),
                  {q.dim(0), q.dim(1), q.dim(2), v.dim(3)});
}

class AttentionOp : public Op {
public:
    void infer(Node node, Inference result) const override { inferAttention(node, result, false); }

    void reference(Node node, Run run) const override {
        TensorShape const& output = run.output();
        int64_t const queries = output.dims[1];
        int64_t const heads = output.dims[2];
        int64_t const width = output.dims[3];
        std::vector<double> results(volume(output));
        for (int64_t item = 0; item < output.dims[0]; ++item) {
            for (int64_t head = 0; head < heads; ++head) {
                int64_t const group = head / (heads / run.input(1).dims[2]);
                Matrix const weights = probabilities(node, run, item, head, group);
                Matrix const values = matrixOf(run, 2, headOffset(run.input(2), item, group), 1, 3);
                Matrix mixed(queries * width);
                addProduct(weights.data(), values.data(), mixed.data(), queries, run.input(2).dims[1], width);
                for (int64_t query = 0; query < queries; ++query) {
                    int64_t const offset = headOffset(output, item, head) + query * output.strides[1];
                    std::copy_n(mixed.data() + query * width, width, results.data() + offset);
                }
            }
        }
        storeThroughEpilogue(node, run, node.inputCount(), node.as<ops::Attention>().epilogue, plainTypeOf(node),
                             results);
    }

    Values expand(Node node, Graph const& graph) const override {
        auto attention = node.as<ops::Attention>();
        if (Program const epilogue = std::exchange(attention.epilogue, {}); !epilogue.empty()) {
            return {ops::pointwise(graph, epilogue, {graph.add(attention, node.inputs())})};
        }
        Type const type = node.input().type();
        Dim const heads = node.input().dim(2);
        auto const byHead = [&](size_t input, Ints order) {
            Value const wide = ops::cast(graph, node.input(input), wideTypeOf(type));
            return ops::transpose(graph, repeatGroups(graph, wide, heads), std::move(order));
        };
        Value const products = ops::matmul(graph, byHead(0, {0, 2, 1, 3}), byHead(1, {0, 2, 3, 1}));
        Value const scores = scoresOf(node, graph, products);
        Value weights = ops::softmax(graph, scores, 3);
        if (attention.zeroesMaskedRows) {
            Value const peaks = ops::reduce(graph, scores, ops::Reduction::kMax, {3});
            Value const isMasked = ops::compute(graph, Opcode::kEqual, {peaks, graph.scalar(-INFINITY, peaks.type())});
            weights = ops::compute(graph, Opcode::kSelect, {isMasked, graph.scalar(0, weights.type()), weights});
        }
        if (attention.zeroesNan) {
            weights = ops::compute(
                graph, Opcode::kSelect,
                {ops::compute(graph, Opcode::kIsNan, {weights}), graph.scalar(0, weights.type()), weights});
        }
        Value const mixed = ops::cast(graph, ops::matmul(graph, weights, byHead(2, {0, 2, 1, 3})), type);
        return {ops::reshape(graph, ops::transpose(graph, mixed, {0, 2, 1, 3}), node.output().shape())};
    }

private:
    /// [queries, keys] for one head.
    static Matrix probabilities(Node node, Run run, int64_t item, int64_t head, int64_t group) {
        auto const attention = node.as<ops::Attention>();
        int64_t const queries = run.input(0).dims[1];
        int64_t const keys = run.input(1).dims[1];
        Matrix scores(queries * keys);
        addProduct(matrixOf(run, 0, headOffset(run.input(0), item, head), 1, 3).data(),
                   matrixOf(run, 1, headOffset(run.input(1), item, group), 3, 1).data(), scores.data(), queries,
                   run.input(0).dims[3], keys);
        std::vector<double> mask(keys);
        for (int64_t query = 0; query < queries; ++query) {
            if (node.inputCount() == 4) {
                TensorShape const& shape = run.input(3);
                int64_t const offset = item * shape.strides[0] + head * shape.strides[1] + query * shape.strides[2];
                load(elementAt(run.in(3), shape.type, offset), shape.type, shape.strides[3], keys, mask.data());
            }
            double* const row = scores.data() + query * keys;
            for (int64_t key = 0; key < keys; ++key) {
                double const score = attention.maskReplaces && mask[key] <= ops::kReplacingMask ? 0 : row[key];
                row[key] = attention.causal && key > query ? -INFINITY : attention.scale * score + mask[key];
            }
            if (attention.zeroesMaskedRows && std::count(row, row + keys, -INFINITY) == keys) {
                std::fill_n(row, keys, 0);
            } else {
                softmaxOf(row, keys, 1, false);
            }
        }
        if (attention.zeroesNan) {
            std::ranges::replace_if(scores, [](double weight) { return std::isnan(weight); }, 0.0);
        }
        return scores;
    }

    /// [B, L, G, D] -> [B, L, heads, D].
    static Value repeatGroups(Graph const& graph, Value input, Dim heads) {
        Shape const shape = input.shape();
        if (shape[2] == heads) {
            return input;
        }
        Value const split = ops::reshape(graph, input, {shape[0], shape[1], shape[2], 1, shape[3]});
        return ops::reshape(graph, ops::expand(graph, split, {floorDiv(heads, shape[2]), 1}),
                            {shape[0], shape[1], heads, shape[3]});
    }

    static Value scoresOf(Node node, Graph const& graph, Value products) {
        auto const attention = node.as<ops::Attention>();
        Type const type = products.type();
        ProgramBuilder builder;
        Values inputs;
        auto const read = [&](Value value) {
            inputs.push_back(value);
            return builder.input(inputs.size() - 1, value.type());
        };
        int32_t score = builder.apply(Opcode::kMultiply, read(products), builder.constant(attention.scale, type));
        if (node.inputCount() == 4) {
            int32_t const mask = builder.cast(read(node.input(3)), type);
            score = builder.apply(Opcode::kAdd, score, mask);
            if (attention.maskReplaces) {
                int32_t const isLow =
                    builder.apply(Opcode::kLessEqual, mask, builder.constant(ops::kReplacingMask, type));
                score = builder.apply(Opcode::kSelect, isLow, mask, score);
            }
        }
        if (attention.causal) {
            int32_t const query = read(ops::reshape(graph, ops::iota(graph, products.dim(2)), {products.dim(2), 1}));
            int32_t const isHidden = builder.apply(Opcode::kLess, query, read(ops::iota(graph, products.dim(3))));
            score = builder.apply(Opcode::kSelect, isHidden, builder.constant(-INFINITY, type), score);
        }
        return ops::pointwise(graph, builder.finish(score), inputs);
    }
};

class QuantizedAttentionOp final : public AttentionOp {
public:
    void infer(Node node, Inference result) const override {
        AttentionOp::infer(node, result);
        expectType(node.input(), Type::kFloat8, "the queries");
    }

    Values expand(Node node, Graph const& graph) const override {
        Values inputs = node.inputs();
        for (size_t index = 0; index < 3; ++index) {
            inputs[index] = ops::cast(graph, inputs[index], Type::kFloat32);
        }
        return {graph.add(node.as<ops::Attention>(), inputs)};
    }
};

class RepeatedMaskAttentionOp final : public ComposedOp {
public:
    void infer(Node node, Inference result) const override {
        expectInputs(node, 4);
        inferAttention(node, result, true);
        Dim const masks = node.input(3).dim(0);
        if (!masks.isConstant() || masks == 0) {
            fail("the mask ", node.input(3).shape(), " must start with a constant length above 0");
        }
        result.require(isEqual(floorMod(node.input().dim(0), masks), 0), "a batch of ", node.input().dim(0),
                       " is no multiple of the ", masks, " masks");
    }

    Values expand(Node node, Graph const& graph) const override {
        Values inputs = node.inputs();
        Shape shape = inputs[3].shape();
        Value const repeated = ops::expand(graph, inputs[3], joined({floorDiv(inputs[0].dim(0), shape[0])}, shape));
        shape[0] = repeated.dim(0) * shape[0];
        inputs[3] = ops::reshape(graph, repeated, shape);
        return {graph.add(node.as<ops::Attention>(), inputs)};
    }
};

KILN_REGISTER(registry) {
    registry.addOp<AttentionOp>(ops::Attention::op());
    registry.addOp<QuantizedAttentionOp>(ops::QuantizedAttention::op());
    registry.addOp<RepeatedMaskAttentionOp>(ops::RepeatedMaskAttention::op());
}

} // namespace
} // namespace kiln::layers
