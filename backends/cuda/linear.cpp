// Linear nodes, whose weights every kernel reads as they lie in the plan. A variant of the tensor cores' tactic is
// "COLUMNSxTOKENS.WARPS": a block's tile, and the warps that split its depth.
#include "backends/cuda/tactic.h"

#include <kiln/ops/linear.h>

namespace kiln::cuda {
namespace {

struct Tiling {
    int columns;
    int tokens;
    int warps;
    int stages;

    std::string name() const { return text(columns, "x", tokens, ".", warps); }
};

constexpr Tiling kTilings[] = {{16, 8, 8, 4},  {16, 8, 4, 4},  {32, 8, 8, 2}, {16, 16, 8, 4},
                               {32, 16, 8, 2}, {32, 32, 8, 2}, {64, 32, 4, 2}};

Space tokensBy(Shape const& shape) { return {shape, {axesBetween(0, std::ssize(shape) - 1), {std::ssize(shape) - 1}}}; }
Dim tokensOf(Task const& task) { return tokensBy(task.input().shape()).length(0); }

double flopsOf(Task const& task) {
    return 2 * static_cast<double>(optimumOf(task.output().count())) * static_cast<double>(toInt(task.input().dim(-1)));
}

Generator describeLinear(Task const& task) {
    auto const linear = task.as<ops::Linear>();
    WeightRows const rows = linear.rowsOf(toInt(task.input().dim(-1)));
    Operand const weights = inputOf(task, 1);
    Space const results = tokensBy(task.output().shape());
    Generator generator(task);
    generator.constant("kBits", rows.bits);
    generator.constant("kIsFloat8", rows.float8);
    generator.constant("kDepth", rows.depth);
    generator.constant("kGroup", rows.group);
    generator.constant("kScalesOffset", rows.scalesOffset());
    generator.constant("kZerosOffset", rows.zerosOffset());
    generator.constant("kColumns", toInt(weights.shape[0]));
    generator.constant("kRowBytes", toInt(weights.shape[1]) * sizeOf(weights.type));
    generator.size("tokens", tokensOf(task));
    generator.view("x", inputOf(task), tokensBy(task.input().shape()));
    generator.view("weights", weights, flatSpace(weights.shape));
    generator.view("y", outputOf(task), results);
    generator.epilogue("epilogue", linear.epilogue, 2, results);
    return generator;
}

Dim blocksFor(Task const& task, int columns, int tokens) {
    return ceilDiv(task.output().dim(-1), columns) * ceilDiv(tokensOf(task), tokens);
}

Proposal offerDirect(Task const& task) {
    Proposal proposal = proposeRowMajor(task);
    Type const own = task.input(1).type();
    proposal.inputs[1] = {sizeOf(own) < sizeOf(task.inputs[1].type) ? own : task.inputs[1].type, Layout::kLinear};
    proposal.microseconds =
        task.estimate(flopsOf(task) * kTensorCoreGain, sizeOf(multipliedType(task)) == 2 ? 0.2 : 0.6);
    return proposal;
}

Step createDirect(Task const& task) {
    int const tokens = powerOfTwoFor(optimumOf(tokensOf(task)), 8);
    Generator generator = describeLinear(task);
    generator.type("Weight", task.inputs[1].type);
    generator.constant("kTokens", tokens);
    generator.constant("kWidth", widthDividing(task.input().dim(-1), 8));
    return generator.compile("linear_direct", {{blocksFor(task, 8, tokens), 1, 1}, 256});
}

Proposals offerMma(Task const& task) {
    Type const type = multipliedType(task);
    bool const isPlain = task.as<ops::Linear>().bits == 0;
    bool const mayRoundWeights = task.input().type() == Type::kFloat32 || task.input(1).type() == type;
    if (sizeOf(type) != 2 || !task.input(1).isConstant() || !isMultipleOf(task.input().dim(-1), 8) ||
        (isPlain && !mayRoundWeights)) {
        return {};
    }
    Proposal proposal = proposeRowMajor(task);
    proposal.inputs[0] = {type, Layout::kLinear};
    proposal.inputs[1] = {isPlain ? type : Type::kUInt8, Layout::kLinear};
    int const tokens = std::max(powerOfTwoFor(optimumOf(tokensOf(task)), 32), 8);
    Proposals proposals;
    for (Tiling const& tiling : kTilings) {
        if (tiling.tokens == tokens || task.hasStored(tiling.name())) {
            proposal.variant = tiling.name();
            // Wider tiles read x less often, which is what bounds many tokens.
            proposal.microseconds =
                std::max(task.estimate(0, 0.9), task.estimate(flopsOf(task) * 400 / tiling.columns));
            proposals.push_back(proposal);
        }
    }
    return proposals;
}

Step mmaStep(Task const& task, Tiling const& tiling) {
    Generator generator = describeLinear(task);
    generator.type("Element", task.inputs[0].type);
    generator.constant("kSlabs", tiling.columns / 16);
    generator.constant("kTiles", tiling.tokens / 8);
    generator.constant("kStages", tiling.stages);
    return generator.compile("linear_mma", {{blocksFor(task, tiling.columns, tiling.tokens), 1, 1}, tiling.warps * 32});
}

KernelPtr createMma(Task const& task, std::string const& variant) {
    auto const* const tiling = std::ranges::find(kTilings, variant, &Tiling::name);
    if (tiling == std::end(kTilings)) {
        fail("there is no tiling '", variant, "'");
    }
    return kernelOf({mmaStep(task, *tiling)});
}

KILN_REGISTER(registry) {
    addTactic<ops::Linear>(registry, createDirect, offerDirect, ".direct");
    addTactic<ops::Linear>(registry, createMma, offerMma, ".mma");
}

} // namespace
} // namespace kiln::cuda
