// Ops that make elements: pad, literal, iota and random.
#include "backends/cuda/tactic.h"

#include <kiln/ops/movement.h>

namespace kiln::cuda {
namespace {

Dispatch createPad(Task const& task) {
    auto const pad = task.as<ops::Pad>();
    Ints const order = memoryOrder(outputOf(task));
    Shape added;
    Shape cropped;
    Shape kept;
    for (int64_t const axis : order) {
        added.push_back(maxOf(pad.before[axis], 0));
        cropped.push_back(maxOf(-pad.before[axis], 0));
        kept.push_back(task.input().dim(axis) - cropped.back() - maxOf(-pad.after[axis], 0));
    }
    Generator generator(task);
    generator.constant("kMode", pad.mode);
    generator.sizes("added", added);
    generator.sizes("cropped", cropped);
    generator.sizes("kept", kept);
    generator.tensor("x", permuted(inputOf(task), order));
    generator.tensor("y", permuted(outputOf(task), order));
    generator.view("fill", inputOf(task, 1), flatSpace(task.input(1).shape()));
    return generator.compile("pad", gridFor(task.output().count()));
}

/// For a kernel that fills a.y(), of a.count() elements.
Generator fillerOf(Task const& task) {
    Generator generator(task);
    generator.size("count", task.output().count());
    generator.view("y", outputOf(task), flatSpace(task.output().shape()));
    return generator;
}

Dispatch createLiteral(Task const& task) {
    Shape const elements = task.as<ops::Literal>().elements;
    Generator generator = fillerOf(task);
    generator.constant("kCount", elements.size());
    generator.sizes("elements", elements);
    return generator.compile("literal", gridFor(1, 1));
}

Dispatch createIota(Task const& task) { return fillerOf(task).compile("iota", gridFor(task.output().count())); }

/// The Counters of random.cuh, for one node in one context.
struct NoiseCounters {
    explicit NoiseCounters(Site site) : block(site.upload(std::array<uint64_t, 2>{}.data(), 2 * sizeof(uint64_t))) {}

    DeviceBlock block;
};

KernelPtr createRandom(Task const& task) {
    auto const random = task.as<ops::Random>();
    Generator generator = fillerOf(task);
    generator.constant("kNormal", random.normal);
    return makeKernel([dispatch = generator.compile("random", gridFor(task.output().count())), seed = random.seed,
                       key = "cuda.random:" + task.self().name()](Shapes shapes, Site site) -> Launcher {
        void* const counters = site.state<NoiseCounters>(key.c_str(), site).block.get();
        return [launch = Launch(dispatch, shapes), seed, counters](Run run) { launch(run, seed, counters); };
    });
}

/// Narrowing would round some uniform values up to 1.
Proposal offerRandom(Task const& task) {
    Proposal proposal = proposeRowMajor(task);
    proposal.outputs[0].type = Type::kFloat32;
    return proposal;
}

KILN_REGISTER(registry) {
    addTactic<ops::Pad>(registry, createPad, proposeLikeInput);
    addTactic<ops::Literal>(registry, createLiteral);
    addTactic<ops::Iota>(registry, createIota);
    addTactic<ops::Random>(registry, createRandom, offerRandom);
}

} // namespace
} // namespace kiln::cuda
