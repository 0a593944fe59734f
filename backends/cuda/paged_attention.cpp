// Attention over a paged cache. A node gets one offer, since the tuner would time it on sequences without keys.
#include "backends/cuda/checks.h"
#include "backends/cuda/shaped_launch.h"
#include "backends/cuda/tactic.h"

#include <kiln/ops/generation.h>

#include <optional>

namespace kiln::cuda {
namespace {

/// The sizes of paged attention, and how it splits each token's keys.
struct Paged {
    static constexpr int kMostSplits = 64;
    /// About as many as a large GPU holds at once.
    static constexpr int64_t kWantedWarps = 2048;

    Paged(Task const& task, bool usesTensorCores)
        : tokens(task.input().dim(0)), heads(toInt(task.input().dim(1))), groups(toInt(task.input(1).dim(2))),
          pageTokens(toInt(task.input(1).dim(3))), features(toInt(task.input(1).dim(4))),
          warpsOfToken(usesTensorCores ? groups : heads),
          splits(minOf(maxOf(floorDiv(kWantedWarps, maxOf(tokens * warpsOfToken, 1)), 1), kMostSplits)) {}

    Operand parts() const { return scratch(Type::kFloat32, {tokens, heads, splits, features}); }
    /// Aligned for pairs.
    Operand totals() const {
        return scratch(Type::kFloat32, {tokens, heads, splits, 2}, tokens * heads * splits * roundUp(features, 2));
    }
    int64_t bytesOfSplit() const { return heads * (roundUp(features, 2) + 2) * 4; }
    int64_t runTokens(int64_t rows) const { return std::max<int64_t>(rows * groups / heads, 1); }
    Dim workspaceBytes() const { return tokens * splits * bytesOfSplit(); }

    Dim tokens;
    int64_t heads;
    int64_t groups;
    int64_t pageTokens;
    int64_t features;
    int64_t warpsOfToken;
    Dim splits;
};

bool suitsTensorCores(Task const& task) {
    Paged const paged(task, true);
    Type const type = task.inputs[1].type;
    return sizeOf(type) == 2 && multipliedType(task) == type && paged.pageTokens == 16 && paged.features % 64 == 0 &&
           paged.features <= 256 && paged.heads <= 16 * paged.groups;
}

Proposal proposeAttention(Task const& task) {
    Proposal proposal = task.propose(Layout::kStrided);
    proposal.inputs[1].layout = Layout::kLinear;
    return proposal;
}

template <bool kUsesTensorCores>
Proposals offerSplits(Task const& task) {
    Paged const paged(task, kUsesTensorCores);
    if (suitsTensorCores(task) != kUsesTensorCores || paged.features > 1024 ||
        (kUsesTensorCores && yieldsToHopperKernels(task))) {
        return {};
    }
    Proposal proposal = proposeAttention(task);
    int64_t const mostTokens =
        rangeOf(paged.tokens).max == INT64_MAX ? optimumOf(paged.tokens) : rangeOf(paged.tokens).max;
    proposal.workspaceBytes = std::max(mostTokens, Paged::kWantedWarps / paged.warpsOfToken) * paged.bytesOfSplit();
    return {proposal};
}

/// `rows` is the number of heads that a kernel multiplies at once, of one token or of a run.
Generator describeAttention(Task const& task, Paged const& paged, int64_t rows, Dim workspaceBytes = 0) {
    Generator generator(task, workspaceBytes);
    generator.type("Element", task.inputs[1].type);
    generator.real("kScoreScale", task.as<ops::PagedAttention>().scale);
    generator.constant("kWindow", task.as<ops::PagedAttention>().window);
    generator.constant("kGroups", paged.groups);
    generator.constant("kGroupHeads", paged.heads / paged.groups);
    generator.constant("kRunTokens", paged.runTokens(rows));
    generator.constant("kPageTokens", paged.pageTokens);
    generator.constant("kFeatures", paged.features);
    generator.size("tokens", paged.tokens);
    generator.size("cachePages", task.input(1).dim(0));
    generator.size("sequenceCount", task.input(2).dim(0));
    generator.size("sequencePages", task.input(2).dim(1));
    size_t input = 0;
    for (char const* name : {"q", "cache", "pages", "sequences", "positions"}) {
        generator.view(name, inputOf(task, input++));
    }
    generator.method("fault", errorWord(generator, ops::PagedAttention::fault()));
    return generator;
}

Dispatch joinSplits(Task const& task, Paged const& paged) {
    Generator generator(task, paged.workspaceBytes());
    generator.constant("kMostSplits", Paged::kMostSplits);
    generator.constant("kHeads", paged.heads);
    generator.constant("kFeatures", paged.features);
    generator.size("splits", paged.splits);
    generator.view("parts", paged.parts());
    generator.view("totals", paged.totals());
    generator.view("y", outputOf(task));
    return generator.compile("paged_join", {{paged.tokens * paged.heads, 1, 1},
                                            static_cast<int>(roundUp(paged.features, Paged::kMostSplits))});
}

template <bool kUsesTensorCores>
KernelPtr createSplits(Task const& task) {
    constexpr int kBlockWarps = 4;
    Paged const paged(task, kUsesTensorCores);
    Shape const warps{paged.tokens, paged.warpsOfToken, paged.splits};
    Generator generator = describeAttention(task, paged, 16, paged.workspaceBytes());
    generator.sizes("warps", warps);
    generator.view("parts", paged.parts());
    generator.view("totals", paged.totals());
    return kernelOf({generator.compile(kUsesTensorCores ? "paged_mma" : "paged_direct",
                                       {{ceilDiv(volume(warps), kBlockWarps), 1, 1}, kBlockWarps * 32}),
                     joinSplits(task, paged)});
}

Proposals offerClusters(Task const& task) {
    return suitsTensorCores(task) && propertiesOf(task).architecture == 90 ? Proposals{proposeAttention(task)}
                                                                           : Proposals();
}

class ClusterKernel final : public Kernel {
public:
    explicit ClusterKernel(Task const& task)
        : mPaged(task, true), mGpu(propertiesOf(task)),
          // Fewer tokens than this cannot hold a run that is worth a launch.
          mHasRuns(isAtMost(task.input(2).dim(0) + 4, mPaged.tokens)),
          mClusters(maxOf(minOf(mPaged.tokens, kMostTokensAtOnce), ceilDiv(mPaged.tokens, 32)) * mPaged.groups) {
        Generator generator = describeAttention(task, mPaged, kPromptRows);
        generator.view("y", outputOf(task));
        generator.size("skipsRuns", mHasRuns);
        mSingles = generator.compile("paged_cluster", singlesGrid(1));
        if (rangeOf(mHasRuns).max > 0) {
            generator.define(
                text("#define PTX_ELEMENT \"", task.inputs[1].type == Type::kBFloat16 ? "bf16" : "f16", "\""));
            Dim const blocks = ceilDiv(mPaged.tokens, mPaged.runTokens(kPromptRows)) * mPaged.groups;
            auto const twoStages = static_cast<uint32_t>(mPaged.features * 2 * 64 * 2 * 2);
            mRuns = generator.compile("paged_prompt", {{blocks, 1, 1}, 128, twoStages});
        }
    }

    void load(Site /*site*/) override {
        mSingles.load();
        if (mRuns) {
            mRuns->load();
        }
    }

    Launcher configure(Shapes shapes, Site /*site*/) const override {
        std::optional<Launch> runs;
        if (shapes.evaluate(mHasRuns) != 0) {
            runs.emplace(*mRuns, shapes);
        }
        return [runs, singles = ShapedLaunch(mSingles, singlesGrid(shapes.evaluate(mClusters)), shapes)](Run run) {
            if (runs) {
                (*runs)(run);
            }
            singles(run);
        };
    }

private:
    static constexpr int kPromptRows = 64;
    /// The warps of a block, and the blocks of a cluster.
    static constexpr int kMostShares = 8;
    static constexpr int64_t kMostTokensAtOnce = 256;

    Grid singlesGrid(int64_t clusters) const {
        int const ranks =
            powerOfTwoFor(toInt(ceilDiv(mGpu.multiprocessors, std::max<int64_t>(clusters, 1))), kMostShares);
        int const warps = ranks > 1 ? kMostShares : kMostShares / 2;
        int64_t const heads = mPaged.heads / mPaged.groups;
        int64_t const needed = 16 + heads * mPaged.features * 8 + warps * heads * (mPaged.features + 4) * 4;
        // A multiprocessor with a third block would end late, while others have only one.
        bool const spreads = ranks == 1 && clusters <= int64_t{2} * mGpu.multiprocessors;
        auto const sharedBytes = static_cast<uint32_t>(std::max<int64_t>(needed, spreads ? mGpu.sharedBytes / 3 : 0));
        return {{mClusters * ranks, 1, 1}, warps * 32, sharedBytes, {static_cast<uint32_t>(ranks), 1, 1}};
    }

    Paged mPaged;
    Properties mGpu;
    Dim mHasRuns;
    Dim mClusters;
    Dispatch mSingles;
    std::optional<Dispatch> mRuns;
};

KernelPtr createClusters(Task const& task) { return std::make_unique<ClusterKernel>(task); }

KILN_REGISTER(registry) {
    addTactic<ops::PagedAttention>(registry, createSplits<false>, offerSplits<false>, ".direct");
    addTactic<ops::PagedAttention>(registry, createSplits<true>, offerSplits<true>, ".mma");
    addTactic<ops::PagedAttention>(registry, createClusters, offerClusters, ".cluster");
}

} // namespace
} // namespace kiln::cuda
