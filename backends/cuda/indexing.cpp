// Gathers and scatters.
#include "backends/cuda/checks.h"
#include "backends/cuda/pointwise.h"
#include "backends/cuda/tactic.h"

#include <kiln/ops/indexing.h>

namespace kiln::cuda {
namespace {

/// The axes before `first`, those up to `last`, and the rest.
Space splitAt(Shape const& shape, int64_t first, int64_t last) {
    return {shape, {axesBetween(0, first), axesBetween(first, last), axesBetween(last, std::ssize(shape))}};
}

/// The indices of a checked node get another name, and addCheckedIndices() puts its own in their place.
char const* indicesName(bool checked) { return checked ? "uncheckedIndices" : "indices"; }

Dispatch createGather(Task const& task) {
    auto const [axis, checked] = task.as<ops::Gather>();
    Operand const indices = inputOf(task, 1);
    Operand const output = outputOf(task);
    Space const target = splitAt(output.shape, axis, axis + std::ssize(indices.shape));
    int const width = packWidth(output, target);
    Shape const threads{target.length(0), target.length(1), floorDiv(target.length(2), width)};
    Generator generator(task);
    generator.constant("kWidth", width);
    generator.sizes("threads", threads);
    generator.size("length", task.input().dim(axis));
    generator.view("x", inputOf(task), splitAt(task.input().shape(), axis, axis + 1));
    generator.view(indicesName(checked), indices, flatSpace(indices.shape));
    if (checked) {
        addCheckedIndices(generator, {task.input().dim(axis)});
    }
    generator.view("y", output, target);
    return generator.compile("gather", gridFor(volume(threads)));
}

/// A generator for points.cuh, where each index replaces a coordinate on `axis`.
Generator elementPoints(Task const& task, int64_t axis, bool checked) {
    Generator generator(task);
    generator.constant("kAxis", axis);
    generator.tensor(indicesName(checked), inputOf(task, 1));
    if (checked) {
        addCheckedIndices(generator, {task.input().dim(axis)});
    }
    return generator;
}

/// The same where each row of the indices names a slice.
Generator slicePoints(Task const& task, int64_t batchAxes, bool checked) {
    Operand const indices = inputOf(task, 1);
    int64_t const last = std::ssize(indices.shape) - 1;
    int64_t const coordinates = toInt(indices.shape.back());
    Generator generator(task);
    generator.define("#define KILN_SLICES");
    generator.constant("kBatchAxes", batchAxes);
    generator.constant("kCoordinates", coordinates);
    generator.size("rowsPerBatch", volume(indices.shape, batchAxes, last));
    generator.size("sliceSize", volume(task.input().shape(), batchAxes + coordinates));
    generator.view(indicesName(checked), indices, {indices.shape, {axesBetween(0, last), {last}}});
    if (checked) {
        addCheckedIndices(generator, permuted(task.input().shape(), axesBetween(batchAxes, batchAxes + coordinates)));
    }
    return generator;
}

Dispatch gatherPoints(Task const& task, Generator generator) {
    generator.size("count", task.output().count());
    generator.tensor("x", inputOf(task));
    generator.view("y", outputOf(task), flatSpace(task.output().shape()));
    return generator.compile("gather_points", gridFor(task.output().count()));
}

KernelPtr scatterPoints(Task const& task, Generator generator, ops::Combine combine) {
    Operand const output = outputOf(task);
    Value const updates = task.input(2);
    generator.constant("kCombine", combine);
    generator.constant("kStandsIn", output.keepsFinite);
    generator.size("count", updates.count());
    generator.tensor("x", output);
    bool const narrows = isWatched(task, output);
    generator.view(narrows ? "wideUpdates" : "updates", inputOf(task, 2), flatSpace(updates.shape()));
    if (narrows) {
        generator.method("updates", text("narrowSource(wideUpdates(), ", narrowingOf(generator, task.output()), ")"));
    }
    return kernelOf(
        {copyDispatch(task, inputOf(task), output), generator.compile("scatter", gridFor(updates.count()))});
}

/// Updates are combined in the output, which therefore keeps the graph's type.
template <typename Scatter>
Proposal offerScatter(Task const& task) {
    Proposal proposal = proposeRowMajor(task);
    if (task.as<Scatter>().combine != ops::Combine::kReplace) {
        proposal.outputs[0].type = task.output().type();
    }
    return proposal;
}

Dispatch createGatherElements(Task const& task) {
    auto const gather = task.as<ops::GatherElements>();
    return gatherPoints(task, elementPoints(task, gather.axis, gather.checked));
}

Dispatch createGatherNd(Task const& task) {
    auto const gather = task.as<ops::GatherNd>();
    return gatherPoints(task, slicePoints(task, gather.batchAxes, gather.checked));
}

KernelPtr createScatterElements(Task const& task) {
    auto const scatter = task.as<ops::ScatterElements>();
    return scatterPoints(task, elementPoints(task, scatter.axis, scatter.checked), scatter.combine);
}

KernelPtr createScatterNd(Task const& task) {
    auto const scatter = task.as<ops::ScatterNd>();
    return scatterPoints(task, slicePoints(task, 0, scatter.checked), scatter.combine);
}

KILN_REGISTER(registry) {
    addTactic<ops::Gather>(registry, createGather);
    addTactic<ops::GatherElements>(registry, createGatherElements);
    addTactic<ops::GatherNd>(registry, createGatherNd);
    addTactic<ops::ScatterElements>(registry, createScatterElements, offerScatter<ops::ScatterElements>);
    addTactic<ops::ScatterNd>(registry, createScatterNd, offerScatter<ops::ScatterNd>);
}

} // namespace
} // namespace kiln::cuda
