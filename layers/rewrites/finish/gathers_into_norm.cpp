// A norm fetches the rows of its embeddings itself.
#include "layers/rewrites/support/rewrite.h"

#include <kiln/ops/embedding.h>
#include <kiln/ops/indexing.h>

namespace kiln::rewrites {
namespace {

/// After all others, so that none of them needs to know the fused op.
constexpr auto kLastPhase = static_cast<Phase>(static_cast<int32_t>(Phase::kFinish) + 50);

bool gatherIntoNorm(Node node, Graph const& graph) {
    ops::GatherNormalize fused{node.as<ops::Normalize>()};
    Values inputs = node.inputs();
    Values indices;
    for (size_t index = 0; index < fused.sourceCount(); ++index) {
        Node const gather = soleSource<ops::Gather>(node.input(index));
        auto const [axis, checked] = gather ? gather.as<ops::Gather>() : ops::Gather();
        if (gather && axis == 0 && (indices.empty() || checked == fused.checked) &&
            std::ranges::count(node.inputs(), gather.output()) == 1 &&
            gather.input().rank() - 1 == node.output().rank() - fused.firstAxis) {
            fused.tables.push_back(static_cast<int64_t>(index));
            fused.checked = checked;
            fused.gathers += checked ? gather.name() + '\0' : "";
            inputs[index] = gather.input();
            indices.push_back(gather.input(1));
        }
    }
    if (indices.empty()) {
        return false;
    }
    inputs.insert(inputs.begin() + static_cast<ptrdiff_t>(fused.sourceCount()), indices.begin(), indices.end());
    Node const result = graph.addNode(fused, inputs);
    for (size_t index = 0; index < node.outputCount(); ++index) {
        replace(graph, node.output(index), result.output(index));
    }
    return true;
}

} // namespace

KILN_REGISTER(registry) { addRewrite<gatherIntoNorm>(registry, "gather-into-norm", ops::Normalize::op(), kLastPhase); }

} // namespace kiln::rewrites
