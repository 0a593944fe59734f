// A transpose that undoes the transposes before a pointwise node, a softmax or a norm goes, and they with it.
#include "layers/rewrites/support/axes.h"
#include "layers/rewrites/support/rewrite.h"

#include <kiln/ops/movement.h>
#include <kiln/ops/pointwise.h>
#include <kiln/ops/reduction.h>

namespace kiln::rewrites {
namespace {

bool cancels(Ints const& order, Value input) {
    Node const transpose = source<ops::Transpose>(input);
    return transpose && transpose.as<ops::Transpose>().order == inverseOrder(order);
}

/// A norm's axes must stay the last ones.
bool commutes(Node node, Ints const& order) {
    if (node.is<ops::Normalize>()) {
        auto const norm = node.as<ops::Normalize>();
        return node.outputCount() == 1 && std::all_of(order.begin() + norm.firstAxis, order.end(),
                                                      [&](int64_t axis) { return axis >= norm.firstAxis; });
    }
    return node.is<ops::Pointwise>() || node.is<ops::Softmax>();
}

bool cancelTransposes(Node node, Graph const& graph) {
    Node const middle = node.input().producer();
    Ints const order = node.as<ops::Transpose>().order;
    if (!middle || !node.input().soleUser() || isPinned(middle) || !commutes(middle, order)) {
        return false;
    }
    Values inputs = middle.inputs();
    auto const isCancelled = [&](Value input) { return cancels(order, input); };
    auto const isFree = [&](Value input) { return isCancelled(input) || isFoldable(input) || input.count() == 1; };
    if (std::ranges::none_of(inputs, isCancelled) || !std::ranges::all_of(inputs, isFree)) {
        return false;
    }
    for (Value& input : inputs) {
        input = isCancelled(input) ? input.producer().input() : transposeOperand(graph, input, order);
    }
    if (middle.is<ops::Softmax>()) {
        auto softmax = middle.as<ops::Softmax>();
        softmax.axis = inverseOrder(order)[softmax.axis];
        return replace(graph, node.output(), graph.named(middle.name()).add(softmax, inputs));
    }
    return replace(graph, node.output(), repeat(graph, middle, inputs));
}

} // namespace

KILN_REGISTER(registry) {
    addRewrite<cancelTransposes>(registry, "cancel-transposes", ops::Transpose::op(), Phase::kSimplify);
}

} // namespace kiln::rewrites
