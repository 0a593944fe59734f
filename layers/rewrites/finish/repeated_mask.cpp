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
    Shape once = repetition.output().shape();
    if (once.size() != 5 || !once[1].isConstant() || once[1] == 0 ||
        merge.output().shape() != Shape{inputs[0].dim(0), once[2], once[3], once[4]}) {
        return false;
    }
    once.erase(once.begin());
    if (padded(repetition.input().shape(), 5) != padded(once, 5)) {
        return false;
    }
    inputs[3] = ops::reshape(graph, repetition.input(), once);
    return replace(graph, node.output(), graph.add(node.as<ops::RepeatedMaskAttention>(), inputs));
}

} // namespace

KILN_REGISTER(registry) {
    addRewrite<readMaskRepeatedly>(registry, "attention-repeated-mask", ops::Attention::op(), kLastPhase);
}

} // namespace kiln::rewrites
