// The rotary embedding, writing to the paged cache, and sampling.
#include "backends/cuda/checks.h"
#include "backends/cuda/pointwise.h"
#include "backends/cuda/tactic.h"

#include <kiln/ops/generation.h>

namespace kiln::cuda {
namespace {

Dispatch createRotary(Task const& task) {
    Dim const half = task.input(1).dim(1);
    int const width = widthDividing(half, 4);
    Shape const threads{task.input().dim(0), task.input().dim(1), floorDiv(half, width)};
    Generator generator(task);
    generator.constant("kWidth", width);
    generator.size("half", half);
    generator.sizes("threads", threads);
    generator.view("x", inputOf(task));
    generator.view("cosines", inputOf(task, 1));
    generator.view("sines", inputOf(task, 2));
    generator.view("y", outputOf(task));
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
    generator.view("cache", cache);
    generator.view("keys", inputOf(task, 1));
    generator.view("values", inputOf(task, 2));
    generator.view("slots", inputOf(task, 3));
    generator.method("fault", errorWord(generator, ops::CacheWrite::fault()));
    return makeKernel([copy = copyDispatch(task, inputOf(task), cache),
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

Dispatch createSample(Task const& task) {
    constexpr int64_t kLargeVocabulary = 32000;
    int64_t const vocabulary = toInt(task.input().dim(1));
    uint32_t const ranks = propertiesOf(task).architecture == 90 && vocabulary >= kLargeVocabulary ? 8 : 1;
    Generator generator(task);
    generator.constant("kVocabulary", vocabulary);
    generator.constant("kRanks", ranks);
    size_t input = 0;
    for (char const* name : {"logits", "temperatures", "topK", "topP", "seeds"}) {
        generator.view(name, inputOf(task, input++));
    }
    generator.view("y", outputOf(task));
    return generator.compile("sample", {{task.input().dim(0) * ranks, 1, 1}, ranks > 1 ? 512 : 1024, 0, {ranks, 1, 1}});
}

KILN_REGISTER(registry) {
    addTactic<ops::Rotary>(registry, createRotary);
    addTactic<ops::CacheWrite>(registry, createCacheWrite, offerCacheWrite);
    addTactic<ops::Sample>(registry, createSample);
}

} // namespace
} // namespace kiln::cuda
