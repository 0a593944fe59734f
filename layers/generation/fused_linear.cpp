// A linear node with the work around it, which is defined by the nodes that it stands for.
#include "layers/common/composed.h"
#include "layers/common/epilogue.h"
#include "layers/generation/rules.h"

#include <kiln/ops/fused_linear.h>
#include <kiln/ops/generation.h>
#include <kiln/ops/movement.h>
#include <kiln/ops/pointwise.h>
#include <kiln/ops/reduction.h>
#include <kiln/sdk/plugin.h>

namespace kiln::layers {
namespace {

Type resultType(Node node, Inference result, ops::FusedLinear const& fused, Shape const& shape) {
    std::vector<Type> types(fused.matrixCount(), node.input().type());
    for (size_t index = fused.firstEpilogueOperand(); index < node.inputCount(); ++index) {
        requireBroadcastsTo(result, node.input(index), shape, "the epilogue's operand");
        types.push_back(node.input(index).type());
    }
    return types.size() == 1 && fused.epilogue.empty() ? types[0] : checkProgram(fused.epilogue, types);
}

void inferHeads(Node node, Inference result, size_t first, Type type, Shape const& shape) {
    Value const cache = node.input(first);
    expectCache(cache);
    expectRank(node.input(), 2, "the input");
    int64_t const features = toInt(cache.dim(4));
    int64_t const queryHeads = toInt(shape[1]) / features - 2 * toInt(cache.dim(2));
    if (toInt(shape[1]) % features != 0 || queryHeads < 1 || !isFloat(type) ||
        (sizeOf(type) != 2 && sizeOf(type) != 4)) {
        fail("a result of ", type, " ", shape, " is not the queries, keys and values for a cache of ", cache.shape());
    }
    for (Value const table : {node.input(first + 1), node.input(first + 2)}) {
        requireAngles(result, table, shape[0], features);
    }
    requireList(result, node.input(first + 3), Type::kInt32, shape[0], "the slots");
    result.output(cache.type(), cache.shape());
    result.output(type, {shape[0], queryHeads, features});
}

Values turnAndWrite(Node node, Graph const& graph, size_t first, Value projected) {
    Dim const queries = node.output(1).dim(1);
    Dim const keys = node.output().dim(2);
    Value const heads = ops::reshape(graph, projected, {projected.dim(0), queries + keys * 2, node.output().dim(4)});
    Value const turned = graph.add(
        ops::Rotary{}, {ops::slice(graph, heads, 1, 0, queries + keys), node.input(first + 1), node.input(first + 2)});
    return {graph.add(ops::CacheWrite{}, {node.input(first), ops::slice(graph, turned, 1, queries, keys),
                                          ops::slice(graph, heads, 1, queries + keys, keys), node.input(first + 3)}),
            ops::slice(graph, turned, 1, 0, queries)};
}

class FusedLinearOp final : public ComposedOp {
public:
    void infer(Node node, Inference result) const override {
        auto const fused = node.as<ops::FusedLinear>();
        expectAtLeastInputs(node, fused.firstEpilogueOperand());
        Shape const shape = requireProduct(result, fused, node.input(), node.input(1));
        if (fused.paired &&
            (fused.writesCache || requireProduct(result, fused, node.input(), node.input(2)) != shape)) {
            fail("paired weights must have one shape, and cannot be written to a cache");
        }
        if (fused.normalizes) {
            Value const gains = node.input(fused.gainsInput());
            expectFinite(fused.epsilon, "'epsilon'");
            requireList(result, gains, node.input().type(), node.input().dim(-1), "the gains");
        }
        Type const type = resultType(node, result, fused, shape);
        fused.writesCache ? inferHeads(node, result, fused.cacheInput(), type, shape) : result.output(type, shape);
    }

    Values expand(Node node, Graph const& graph) const override {
        auto const fused = node.as<ops::FusedLinear>();
        Values const own = node.inputs();
        Value x = own[0];
        if (fused.normalizes) {
            ProgramBuilder gain;
            int32_t const plain = gain.input(0, x.type());
            int32_t const scaled = gain.apply(Opcode::kMultiply, plain, gain.input(1, x.type()));
            x = graph.add(ops::Normalize{.firstAxis = x.rank() - 1,
                                         .epsilon = fused.epsilon,
                                         .centered = false,
                                         .epilogue = gain.finish(scaled)},
                          {x, own[fused.gainsInput()]});
        }
        Values inputs{x, own[1]};
        if (fused.paired) {
            inputs.push_back(graph.add(ops::Linear{fused.bits, fused.float8, fused.group}, {x, own[2]}));
        }
        inputs.insert(inputs.end(), own.begin() + static_cast<ptrdiff_t>(fused.firstEpilogueOperand()), own.end());
        Value const product = graph.add(static_cast<ops::Linear const&>(fused), inputs);
        return fused.writesCache ? turnAndWrite(node, graph, fused.cacheInput(), product) : Values{product};
    }
};

KILN_REGISTER(registry) { registry.addOp<FusedLinearOp>(ops::FusedLinear::op()); }

} // namespace
} // namespace kiln::layers
