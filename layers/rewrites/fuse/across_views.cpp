// Moves a pointwise node before a reshape or a transpose, to meet a producer that it can fuse with.
#include "layers/rewrites/support/axes.h"
#include "layers/rewrites/support/epilogue.h"
#include "layers/rewrites/support/rewrite.h"

#include <kiln/ops/movement.h>
#include <kiln/ops/pointwise.h>

namespace kiln::rewrites {
namespace {

constexpr int kMaxViews = 4;

bool isFusable(Value value) { return soleSource<ops::Pointwise>(value) || epilogueHost(value); }

/// Null when `value` is neither, or is needed elsewhere.
Node soleView(Value value) {
    return soleSource<ops::Reshape>(value) ? value.producer() : soleSource<ops::Transpose>(value);
}

bool leadsToFusable(Node view, int maxViews) {
    return view && maxViews > 0 && (isFusable(view.input()) || leadsToFusable(soleView(view.input()), maxViews - 1));
}

bool moveBefore(Graph const& graph, Node node, Node view) {
    Values inputs = node.inputs();
    auto const shapeBefore = [&](Value operand) {
        return reshapedOperand(operand.shape(), view.output().shape(), view.input().shape());
    };
    if (view.is<ops::Reshape>() &&
        !std::ranges::all_of(inputs, [&](Value one) { return shapeBefore(one).has_value(); })) {
        return false;
    }
    for (Value& input : inputs) {
        if (input == view.output()) {
            input = view.input();
        } else if (view.is<ops::Reshape>()) {
            input = ops::reshape(graph, input, *shapeBefore(input));
        } else {
            input = transposeOperand(graph, input, inverseOrder(view.as<ops::Transpose>().order));
        }
    }
    return replace(graph, node.output(), repeat(graph, view, {repeat(graph, node, inputs)}));
}

bool moveAcrossViews(Node node, Graph const& graph) {
    Values spanning = node.inputs();
    std::erase_if(spanning, [&](Value input) { return input.shape() != node.output().shape(); });
    if (std::ranges::any_of(spanning, isFusable) || isResidualOfNorm(node)) {
        return false;
    }
    // With a second computed operand, one step must be enough: else it could swing between the two producers.
    bool const isAlone = std::ranges::count_if(node.inputs(), [](Value input) { return !input.isConstant(); }) == 1;
    return std::ranges::any_of(spanning, [&](Value input) {
        Node const view = soleView(input);
        return leadsToFusable(view, isAlone ? kMaxViews : 1) && moveBefore(graph, node, view);
    });
}

} // namespace

KILN_REGISTER(registry) {
    addRewrite<moveAcrossViews>(registry, "move-across-views", ops::Pointwise::op(), Phase::kFuse);
}

} // namespace kiln::rewrites
