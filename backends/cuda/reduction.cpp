// Reductions and their running form.
#include "backends/cuda/team.h"

#include <kiln/ops/reduction.h>

namespace kiln::cuda {
namespace {

/// Bounds the workspace for partial results.
constexpr int64_t kMostSplitRows = 1 << 16;

Space swapped(Space const& space) { return {space.shape, {space.groups[1], space.groups[0]}}; }

/// How reduce.cuh spreads the rows of a space over threads.
struct ReduceShares {
    int outputs = 1;
    int width = 1;
    int abreast = 1;
    int team;
    /// Of each row, among blocks whose partial results a second launch reduces.
    int64_t splits = 1;

    ReduceShares(Task const& task, Operand const& input, Space const& space, bool maySplit) {
        bool const isAcross = rowsAreAdjacent(input, space);
        (isAcross ? outputs : width) = packWidth(input, isAcross ? swapped(space) : space);
        int64_t const rows = std::max<int64_t>(optimumOf(space.length(0)) / outputs, 1);
        abreast = isAcross ? powerOfTwoFor(rows, outputs > 1 ? 8 : kWarp) : 1;
        // Enough members to fill the GPU and to coalesce, but each with a few packs to read.
        int64_t const wanted = std::max<int64_t>(threadsToFill(task) / rows, kWarp / abreast);
        int64_t const members = std::min(wanted, ceilDiv(optimumOf(space.length(1)), 4 * width).value);
        team = teamFor(members, abreast);
        if (maySplit && members >= 8 * team && rangeOf(space.length(0)).max <= kMostSplitRows) {
            splits = members / team;
        }
    }
};

ReduceShares firstShares(Task const& task) {
    auto const reduce = task.as<ops::Reduce>();
    bool const findsPosition = reduce.kind == ops::Reduction::kArgMin || reduce.kind == ops::Reduction::kArgMax;
    return {task, inputOf(task), rowsAcross(inputOf(task), reduce.axes), !findsPosition};
}

Dim partialBytes(Task const& task) {
    int64_t const splits = firstShares(task).splits;
    return splits == 1 ? 0 : task.output().count() * splits * static_cast<int64_t>(sizeof(double));
}

Type reduceAccumulator(Type type) { return isFloat(type) ? accumulatorFor(type) : Type::kInt64; }

/// Reduces the columns of `input` into a.y(), which `generator` has.
Dispatch reduceDispatch(Generator generator, ops::Reduction kind, Operand const& input, Space const& space,
                        ReduceShares const& shares) {
    generator.type("Element", input.type);
    generator.type("Accumulator", reduceAccumulator(input.type));
    generator.constant("kKind", kind);
    generator.constant("kWidth", shares.width);
    generator.constant("kOutputs", shares.outputs);
    generator.constant("kSplits", shares.splits);
    generator.size("outputs", space.length(0));
    generator.size("length", space.length(1));
    generator.view("x", input, shares.outputs > 1 ? swapped(space) : space);
    Grid grid = addTeams(generator, floorDiv(space.length(0), shares.outputs), shares.team, shares.abreast);
    grid.blocks[1] = shares.splits;
    return generator.compile("reduce", grid);
}

Proposal offerReduce(Task const& task) {
    Proposal proposal = proposeLikeInput(task);
    proposal.workspaceBytes = rangeOf(partialBytes(task)).max;
    return proposal;
}

KernelPtr createReduce(Task const& task) {
    auto const reduce = task.as<ops::Reduce>();
    Operand const input = inputOf(task);
    Space const space = rowsAcross(input, reduce.axes);
    ReduceShares const shares = firstShares(task);
    Generator last(task, partialBytes(task));
    last.constant("kLastOfTies", reduce.lastOfTies);
    last.size("divisor", space.length(1));
    Generator first = last;
    last.view("y", outputOf(task), {space.shape, {space.groups[0]}});
    if (shares.splits == 1) {
        return kernelOf({reduceDispatch(last, reduce.kind, input, space, shares)});
    }
    Operand const partials = scratch(reduceAccumulator(input.type), {shares.splits, space.length(0)});
    Space const partialSpace{partials.shape, {{1}, {0}}};
    first.view("y", partials, flatSpace(partials.shape));
    ops::Reduction const firstKind = reduce.kind == ops::Reduction::kMean ? ops::Reduction::kSum : reduce.kind;
    return kernelOf({reduceDispatch(first, firstKind, input, space, shares),
                     reduceDispatch(last, reduce.kind, partials, partialSpace, {task, partials, partialSpace, false})});
}

Dispatch createScan(Task const& task) {
    auto const scan = task.as<ops::Scan>();
    Operand const input = inputOf(task);
    Space const space = rowsAcross(input, {scan.axis});
    bool const hasManyRows = optimumOf(space.length(0)) * kWarp >= threadsToFill(task);
    bool const byBlock = optimumOf(space.length(1)) > 16 && !(hasManyRows && rowsAreAdjacent(input, space));
    Generator generator(task);
    generator.type("Accumulator", accumulatorFor(input.type));
    generator.constant("kMultiplies", scan.kind == ops::Reduction::kProduct);
    generator.constant("kExclusive", scan.exclusive);
    generator.constant("kReverse", scan.reverse);
    generator.constant("kByBlock", byBlock);
    generator.size("rows", space.length(0));
    generator.size("columns", space.length(1));
    generator.view("x", input, space);
    generator.view("y", outputOf(task), space);
    return generator.compile("scan", byBlock ? Grid{{space.length(0), 1, 1}} : gridFor(space.length(0)));
}

KILN_REGISTER(registry) {
    addTactic<ops::Reduce>(registry, createReduce, offerReduce);
    addTactic<ops::Scan>(registry, createScan, proposeLikeInput);
}

} // namespace
} // namespace kiln::cuda
