// The rotary embedding, the paged cache and sampling.
#include "backends/cuda/checks.h"
#include "backends/cuda/pointwise.h"
#include "backends/cuda/tactic.h"

#include <kiln/ops/generation.h>

namespace kiln::cuda {
namespace {

/// A view with a coordinate for each of the operand's axes.
void addView(Generator& generator, std::string const& name, Operand const& operand) {
    Space space{operand.shape, {}};
    for (int64_t axis = 0; axis < std::ssize(operand.shape); ++axis) {
        space.groups.push_back({axis});
    }
    generator.view(name, operand, space);
}

Step createRotary(Task const& task) {
    Dim const half = task.input(1).dim(1);
    int const width = widthDividing(half, 4);
    Shape const threads{task.input().dim(0), task.input().dim(1), floorDiv(half, width)};
    Generator generator(task);
    generator.constant("kWidth", width);
    generator.size("half", half);
    generator.sizes("threads", threads);
    addView(generator, "x", inputOf(task));
    addView(generator, "cosines", inputOf(task, 1));
    addView(generator, "sines", inputOf(task, 2));
    addView(generator, "y", outputOf(task));
    return generator.compile("rotary", gridFor(volume(threads)));
}

Proposal offerCacheWrite(Task const& task) {
    Proposal proposal = task.propose(Layout::kStrided);
    proposal.inputs[0].layout = Layout::kLinear;
    proposal.outputs[0] = proposal.inputs[0];
    proposal.inPlaceInput = 0;
    proposal.microseconds = task.device->traits().launchMicroseconds;
    return proposal;
}

KernelPtr createCacheWrite(Task const& task) {
    Operand const cache = outputOf(task);
    int const width = widthDividing(cache.shape[4], 8);
    Shape const threads{task.input(1).dim(0), cache.shape[2], floorDiv(cache.shape[4], width)};
    Generator generator(task);
    generator.constant("kWidth", width);
    generator.constant("kPageTokens", toInt(cache.shape[3]));
    generator.size("cachePages", cache.shape[0]);
    generator.sizes("threads", threads);
    addView(generator, "cache", cache);
    addView(generator, "keys", inputOf(task, 1));
    addView(generator, "values", inputOf(task, 2));
    addView(generator, "slots", inputOf(task, 3));
    generator.method("fault", errorWord(generator, ops::CacheWrite::fault()));
    return makeKernel([copy = copyStep(task, inputOf(task), cache),
                       write = generator.compile("cache_write", gridFor(maxOf(volume(threads), 1)))](Shapes shapes,
                                                                                                     Site) -> Launcher {
        return [copyAll = Launch(copy, shapes), writeSlots = Launch(write, shapes)](Run run) {
            if (run.out() != run.in()) {
                copyAll(run);
            }
            writeSlots(run);
        };
    });
}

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
    Dim workspaceBytes() const { return tokens * splits * bytesOfSplit(); }

    Dim tokens;
    int64_t heads;
    int64_t groups;
    int64_t pageTokens;
    int64_t features;
    int64_t warpsOfToken;
    Dim splits;
};

template <bool kUsesTensorCores>
Proposals offerAttention(Task const& task) {
    Paged const paged(task, kUsesTensorCores);
    Type const type = task.inputs[1].type;
    bool const suitsTensorCores = sizeOf(type) == 2 && multipliedType(task) == type && paged.pageTokens == 16 &&
                                  paged.features % 64 == 0 && paged.features <= 256 && paged.heads <= 16 * paged.groups;
    // There is never a choice, as the tuner would time them on sequences without keys.
    if (suitsTensorCores != kUsesTensorCores || paged.features > 1024) {
        return {};
    }
    Proposal proposal = task.propose(Layout::kStrided);
    proposal.inputs[1].layout = Layout::kLinear;
    int64_t const mostTokens =
        rangeOf(paged.tokens).max == INT64_MAX ? optimumOf(paged.tokens) : rangeOf(paged.tokens).max;
    proposal.workspaceBytes = std::max(mostTokens, Paged::kWantedWarps / paged.warpsOfToken) * paged.bytesOfSplit();
    return {proposal};
}

Step joinSplits(Task const& task, Paged const& paged) {
    Generator generator(task, paged.workspaceBytes());
    generator.constant("kMostSplits", Paged::kMostSplits);
    generator.constant("kHeads", paged.heads);
    generator.constant("kFeatures", paged.features);
    generator.size("splits", paged.splits);
    addView(generator, "parts", paged.parts());
    addView(generator, "totals", paged.totals());
    addView(generator, "y", outputOf(task));
    return generator.compile("paged_join", {{paged.tokens * paged.heads, 1, 1},
                                            static_cast<int>(roundUp(paged.features, Paged::kMostSplits))});
}

template <bool kUsesTensorCores>
KernelPtr createAttention(Task const& task) {
    constexpr int kBlockWarps = 4;
    auto const attention = task.as<ops::PagedAttention>();
    Paged const paged(task, kUsesTensorCores);
    Shape const warps{paged.tokens, paged.warpsOfToken, paged.splits};
    Generator generator(task, paged.workspaceBytes());
    generator.type("Element", task.inputs[1].type);
    generator.real("kScale", attention.scale);
    generator.constant("kWindow", attention.window);
    generator.constant("kGroups", paged.groups);
    generator.constant("kGroupHeads", paged.heads / paged.groups);
    generator.constant("kPageTokens", paged.pageTokens);
    generator.constant("kFeatures", paged.features);
    generator.sizes("warps", warps);
    generator.size("cachePages", task.input(1).dim(0));
    generator.size("sequenceCount", task.input(2).dim(0));
    generator.size("sequencePages", task.input(2).dim(1));
    size_t input = 0;
    for (char const* name : {"q", "cache", "pages", "sequences", "positions"}) {
        addView(generator, name, inputOf(task, input++));
    }
    addView(generator, "parts", paged.parts());
    addView(generator, "totals", paged.totals());
    generator.method("fault", errorWord(generator, ops::PagedAttention::fault()));
    return kernelOf({generator.compile(kUsesTensorCores ? "paged_mma" : "paged_direct",
                                       {{ceilDiv(volume(warps), kBlockWarps), 1, 1}, kBlockWarps * 32}),
                     joinSplits(task, paged)});
}

Step createSample(Task const& task) {
    Generator generator(task);
    generator.constant("kVocabulary", toInt(task.input().dim(1)));
    size_t input = 0;
    for (char const* name : {"logits", "temperatures", "topK", "topP", "seeds"}) {
        addView(generator, name, inputOf(task, input++));
    }
    addView(generator, "y", outputOf(task));
    return generator.compile("sample", {{task.input().dim(0), 1, 1}, 1024});
}

KILN_REGISTER(registry) {
    addTactic<ops::Rotary>(registry, createRotary);
    addTactic<ops::CacheWrite>(registry, createCacheWrite, offerCacheWrite);
    addTactic<ops::PagedAttention>(registry, createAttention<false>, offerAttention<false>, ".direct");
    addTactic<ops::PagedAttention>(registry, createAttention<true>, offerAttention<true>, ".mma");
    addTactic<ops::Sample>(registry, createSample);
}

} // namespace
} // namespace kiln::cuda
