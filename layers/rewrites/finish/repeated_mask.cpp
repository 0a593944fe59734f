// A mask that repeats along the batch, as that of shifted windows does, is read as it is and not copied for each image.
#include "layers/rewrites/support/axes.h"
#include "layers/rewrites/support/rewrite.h"

#include <kiln/ops/movement.h>
#include <kiln/ops/repeated_mask.h>

namespace kiln::rewrites {
namespace {

/// After all others, so that none of them needs to know the op.
constexpr auto kLastPhase = static_cast<Phase>(static_cast<int32_t>(Phase::kFinish) + 50);

bool readMaskRepeatedly(Node node, Graph const& graph, Environment environment) {
    Values inputs = node.inputs();
    Node const merge = inputs.size() > 3 ? source<ops::Reshape>(inputs[3]) : Node();
    Node const repetition = merge ? source<ops::Expand>(merge.input()) : Node();
    if (!repetition || environment.setting("backend") != "cuda") {
        return false;
    }
    // The mask repeats along the first axis alone, and what it repeats is a whole number of the batch's items.
    Shape const whole = repetition.output().shape();
    Shape once = merge.output().shape();
    if (whole.size() < 3 || once[0] != inputs[0].dim(0) || !std::equal(once.end() - 2, once.end(), whole.end() - 2)) {
        return false;
    }
    Shape const given = padded(repetition.input().shape(), whole.size());
    Dim const matrices = volume(whole, 1, whole.size() - 2);
    if (given[0] != 1 || !std::equal(given.begin() + 1, given.end(), whole.begin() + 1) || !matrices.isConstant() ||
        matrices == 0 || !once[1].isConstant() || once[1] == 0 || !isMultipleOf(matrices, toInt(once[1]))) {
        return false;
    }
    once[0] = floorDiv(matrices, once[1]);
    inputs[3] = ops::reshape(graph, repetition.input(), once);
    return replace(graph, node.output(), graph.add(node.as<ops::RepeatedMaskAttention>(), inputs));
}

} // namespace

KILN_REGISTER(registry) {
    addRewrite<readMaskRepeatedly>(registry, "attention-repeated-mask", ops::Attention::op(), kLastPhase);
}

} // namespace kiln::rewrites
