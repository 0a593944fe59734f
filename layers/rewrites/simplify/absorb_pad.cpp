// A pad before a convolution or a pool becomes that op's own padding, where the two mean the same.
#include "layers/rewrites/support/rewrite.h"

#include <kiln/ops/movement.h>
#include <kiln/ops/window.h>

namespace kiln::rewrites {
namespace {

/// Moves the pad before `node` into `schema`, when it only adds a border of `fill` to the spatial axes.
template <typename Schema>
bool takeBorder(Node node, double fill, Schema& schema) {
    Node const padding = source<ops::Pad>(node.input());
    if (!padding || !padding.input(1).isConstant() || padding.input(1).real() != fill) {
        return false;
    }
    auto const pad = padding.as<ops::Pad>();
    for (size_t axis = 0; axis < pad.before.size(); ++axis) {
        for (Dim const width : {pad.before[axis], pad.after[axis]}) {
            if (axis < 2 ? width != 0 : rangeOf(width).min < 0) {
                return false;
            }
        }
        if (axis >= 2) {
            schema.padsBefore[axis - 2] = schema.padsBefore[axis - 2] + pad.before[axis];
            schema.padsAfter[axis - 2] = schema.padsAfter[axis - 2] + pad.after[axis];
        }
    }
    return pad.mode == ops::PadMode::kConstant;
}

template <typename Schema>
bool skipPad(Graph const& graph, Node node, Schema const& schema) {
    Values inputs = node.inputs();
    inputs[0] = inputs[0].producer().input();
    return replace(graph, node.output(), graph.add(schema, inputs));
}

bool padIntoConv(Node node, Graph const& graph) {
    auto conv = node.as<ops::Conv>();
    return takeBorder(node, 0, conv) && skipPad(graph, node, conv);
}

bool everyWindowMeetsData(ops::Pool const& pool, Value data) {
    for (size_t axis = 0; axis < pool.window.size(); ++axis) {
        int64_t const widest = rangeOf(maxOf(pool.padsBefore[axis], pool.padsAfter[axis])).max;
        if (widest >= pool.window[axis] || pool.dilations[axis] != 1 || rangeOf(data.shape()[axis + 2]).min < 1) {
            return false;
        }
    }
    return true;
}

bool padIntoPool(Node node, Graph const& graph) {
    auto pool = node.as<ops::Pool>();
    bool const averages = pool.kind == ops::Pooling::kAverage;
    Shape const none(pool.window.size(), 0);
    bool const leavesPaddingOut = !pool.countsPadding && (pool.padsBefore != none || pool.padsAfter != none);
    if (pool.roundsUp || pool.givesIndices || (averages && leavesPaddingOut)) {
        return false;
    }
    pool.countsPadding = averages;
    return takeBorder(node, averages ? 0 : -INFINITY, pool) &&
           everyWindowMeetsData(pool, node.input().producer().input()) && skipPad(graph, node, pool);
}

} // namespace

KILN_REGISTER(registry) {
    addRewrite<padIntoConv>(registry, "pad-into-conv", ops::Conv::op(), Phase::kSimplify);
    addRewrite<padIntoPool>(registry, "pad-into-pool", ops::Pool::op(), Phase::kSimplify);
}

} // namespace kiln::rewrites
