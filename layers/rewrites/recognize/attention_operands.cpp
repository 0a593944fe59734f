// Attention takes over what a model does to q, k and v on their way in: scaling, and repeating heads.
#include "layers/rewrites/support/axes.h"
#include "layers/rewrites/support/rewrite.h"
#include "layers/rewrites/support/subexpression.h"

#include <kiln/ops/matmul.h>
#include <kiln/ops/movement.h>

namespace kiln::rewrites {
namespace {

constexpr int64_t kHeadAxis = 2;
constexpr int kMaxViews = 8;

bool isView(Value value) {
    return soleSource<ops::Transpose>(value) || soleSource<ops::Reshape>(value) || soleSource<ops::Expand>(value);
}

/// `value` without a positive factor that was applied before its views. The factor goes into `scale`.
Value unscaled(Graph const& graph, Value value, double& scale, int depth = 0) {
    if (isView(value) && depth < kMaxViews) {
        Value const inner = unscaled(graph, value.producer().input(), scale, depth + 1);
        return inner ? repeat(graph, value.producer(), {inner}) : inner;
    }
    auto const [term, factor] = Subexpression(value).scaling();
    if (!term.value() || term.value().shape() != value.shape() || factor <= 0 ||
        !std::isnormal(static_cast<float>(scale * factor))) {
        return {};
    }
    scale *= factor;
    return term.value();
}

bool absorbScale(Node node, Graph const& graph) {
    auto attention = node.as<ops::Attention>();
    Values inputs = node.inputs();
    for (size_t const index : {0, 1}) {
        if (Value const plain = unscaled(graph, inputs[index], attention.scale)) {
            inputs[index] = plain;
        }
    }
    return inputs != node.inputs() && replace(graph, node.output(), graph.add(attention, inputs));
}

/// Keys or values before their heads were repeated: `origin`, reshaped to `shape` and transposed by `order`.
struct Groups {
    Value origin;
    Shape shape;
    Ints order;

    Dim count() const { return shape[order[kHeadAxis]]; }
};

std::optional<Groups> findGroups(Value value) {
    Node const transpose = source<ops::Transpose>(value);
    Ints const order = transpose ? transpose.as<ops::Transpose>().order : identityOrder(4);
    Value const repeated = transpose ? transpose.input() : value;
    Node const merge = source<ops::Reshape>(repeated);
    Node const expand = source<ops::Expand>(merge ? merge.input() : repeated);
    if (!expand || expand.output().rank() != (merge ? 5 : 4)) {
        return {};
    }
    // The copies of one head must be neighbours: they lie on the inner one of the merged axes.
    int64_t const copies = order[kHeadAxis] + (merge ? 1 : 0);
    Shape shape = expand.output().shape();
    Dim const copyCount = std::exchange(shape[copies], 1);
    if (padded(expand.input().shape(), shape.size()) != shape) {
        return {};
    }
    if (merge) {
        shape.erase(shape.begin() + copies);
    }
    Shape whole = shape;
    whole[order[kHeadAxis]] = whole[order[kHeadAxis]] * copyCount;
    return whole == repeated.shape() ? std::optional(Groups{expand.input(), shape, order}) : std::nullopt;
}

bool groupHeads(Node node, Graph const& graph) {
    std::array const groups{findGroups(node.input(1)), findGroups(node.input(2))};
    if (!groups[0] || !groups[1] || groups[0]->count() != groups[1]->count()) {
        return false;
    }
    Values inputs = node.inputs();
    for (size_t index = 1; std::optional<Groups> const& group : groups) {
        inputs[index++] = ops::transpose(graph, ops::reshape(graph, group->origin, group->shape), group->order);
    }
    return replace(graph, node.output(), graph.add(node.as<ops::Attention>(), inputs));
}

} // namespace

KILN_REGISTER(registry) {
    addRewrite<absorbScale>(registry, "attention-scale", ops::Attention::op(), Phase::kRecognize);
    addRewrite<groupHeads>(registry, "attention-groups", ops::Attention::op(), Phase::kRecognize);
}

} // namespace kiln::rewrites
