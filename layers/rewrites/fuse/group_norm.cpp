// PyTorch exports a group norm as a norm of [batch, group, rest] between two reshapes. A gain for each channel cannot
// broadcast to that shape, so it and the activation would take a pass of their own. They can, once the norm sees the
// channels of a group as an axis.
#include "layers/rewrites/support/axes.h"
#include "layers/rewrites/support/rewrite.h"

#include <kiln/ops/movement.h>
#include <kiln/ops/pointwise.h>
#include <kiln/ops/reduction.h>

namespace kiln::rewrites {
namespace {

bool showChannelsToNorm(Node reshape, Graph const& graph) {
    Value const image = reshape.output();
    Node const norm = soleSource<ops::Normalize>(reshape.input());
    if (!norm || norm.outputCount() != 1 || norm.as<ops::Normalize>().firstAxis != 2 || image.rank() < 3 ||
        image.rank() == kMaxRank || !image.soleUser().is<ops::Pointwise>()) {
        return false;
    }
    Shape const flat = norm.output().shape();
    if (flat.size() != 3 || flat[0] != image.dim(0) || !flat[1].isConstant() || flat[1] == 0 ||
        !isMultipleOf(image.dim(1), toInt(flat[1]))) {
        return false;
    }
    Shape grouped = image.shape();
    grouped[1] = floorDiv(grouped[1], flat[1]);
    grouped.insert(grouped.begin() + 1, flat[1]);
    Values inputs = norm.inputs();
    auto const shapeOf = [&](Value input) { return reshapedOperand(input.shape(), flat, grouped); };
    if (!std::ranges::all_of(inputs, [&](Value input) { return shapeOf(input).has_value(); })) {
        return false;
    }
    for (Value& input : inputs) {
        input = ops::reshape(graph, input, *shapeOf(input));
    }
    return replace(graph, image, ops::reshape(graph, repeat(graph, norm, inputs), image.shape()));
}

} // namespace

KILN_REGISTER(registry) {
    addRewrite<showChannelsToNorm>(registry, "show-channels-to-norm", ops::Reshape::op(), Phase::kFuse);
}

} // namespace kiln::rewrites
