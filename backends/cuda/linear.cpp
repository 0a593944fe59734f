// Linear nodes on any GPU, whose weights go straight from memory into registers. A variant of the tensor cores' tactic
// is "COLUMNSxTOKENS.WARPS": a block's tile, and the warps that split its depth.
#include "backends/cuda/linear_node.h"

namespace kiln::cuda {
namespace {

struct Tiling {
    int columns;
    int tokens;
    int warps;
    int stages;

    std::string name() const { return text(columns, "x", tokens, ".", warps); }
};

constexpr Tiling kTilings[] = {
    {.columns = 16, .tokens = 8, .warps = 8, .stages = 4},  {.columns = 16, .tokens = 8, .warps = 4, .stages = 4},
    {.columns = 32, .tokens = 8, .warps = 8, .stages = 2},  {.columns = 16, .tokens = 16, .warps = 8, .stages = 4},
    {.columns = 32, .tokens = 16, .warps = 8, .stages = 2}, {.columns = 32, .tokens = 32, .warps = 8, .stages = 2},
    {.columns = 64, .tokens = 32, .warps = 4, .stages = 2},
};

Proposal offerDirect(Task const& task) {
    Proposal proposal = proposeRowMajor(task);
    Type const own = task.input(1).type();
    proposal.inputs[1] = {sizeOf(own) < sizeOf(task.inputs[1].type) ? own : task.inputs[1].type, Layout::kLinear};
    proposal.microseconds =
        task.estimate(LinearNode(task).flops() * kTensorCoreGain, sizeOf(multipliedType(task)) == 2 ? 0.2 : 0.6);
    return proposal;
}

Dispatch createDirect(Task const& task) {
    LinearNode const node(task);
    int const tokens = powerOfTwoFor(optimumOf(node.tokens), 8);
    Generator generator = node.describe(task, LinearNode::Reads::kInput);
    generator.type("Weight", task.inputs[1].type);
    generator.constant("kTokens", tokens);
    generator.constant("kWidth", widthDividing(node.rows.depth, 8));
    return generator.compile("linear_direct", {{ceilDiv(node.tokens, tokens) * node.tiles(8), 1, 1}, 256});
}

Proposals offerMma(Task const& task) {
    LinearNode const node(task);
    std::optional<Proposal> proposal = node.proposeForTensorCores(task);
    if (!proposal || yieldsToHopperKernels(task)) {
        return {};
    }
    int const tokens = std::max(powerOfTwoFor(optimumOf(node.tokens), 32), 8);
    Proposals proposals;
    for (Tiling const& tiling : kTilings) {
        if (tiling.tokens == tokens || task.hasStored(tiling.name())) {
            proposal->variant = tiling.name();
            // Wider tiles read x less often, which is what bounds many tokens.
            proposal->microseconds =
                std::max(node.memoryMicroseconds(task) / 0.9,
                         task.device->traits().launchMicroseconds +
                             node.flops() * 400 / tiling.columns / task.device->traits().flopsPerMicrosecond);
            proposals.push_back(*proposal);
        }
    }
    return proposals;
}

KernelPtr createMma(Task const& task, std::string const& variant) {
    auto const* const tiling = std::ranges::find(kTilings, variant, &Tiling::name);
    if (tiling == std::end(kTilings)) {
        fail("there is no tiling '", variant, "'");
    }
    LinearNode const node(task);
    Generator generator = node.describe(task, LinearNode::Reads::kNormalized);
    generator.constant("kSlabs", tiling->columns / 16);
    generator.constant("kTiles", tiling->tokens / 8);
    generator.constant("kStages", tiling->stages);
    Dim const blocks = ceilDiv(node.tokens, tiling->tokens) * node.tiles(tiling->columns);
    std::vector<Dispatch> dispatches{generator.compile("linear_mma", {{blocks, 1, 1}, tiling->warps * 32})};
    if (node.schema.normalizes) {
        dispatches.insert(dispatches.begin(), node.normDispatch(task));
    }
    return node.afterCopyOfCache(task, kernelOf(std::move(dispatches)));
}

KILN_REGISTER(registry) {
    addTactic<ops::Linear>(registry, createDirect, offerDirect, ".direct");
    addTactic<ops::Linear>(registry, createMma, offerMma, ".mma");
    addTactic<ops::FusedLinear>(registry, createMma, offerMma, ".mma");
}

} // namespace
} // namespace kiln::cuda
