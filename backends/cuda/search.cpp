// Ops that find positions: topK, nonZero and nms.
#include "backends/cuda/tactic.h"

#include <kiln/ops/indexing.h>
#include <kiln/ops/sampling.h>

#include <numeric>

namespace kiln::cuda {
namespace {

constexpr int64_t kChunk = 4096;

Dispatch createTopK(Task const& task) {
    auto const topK = task.as<ops::TopK>();
    Operand const input = inputOf(task);
    std::vector<Ints> const groups{without(axesBetween(0, task.input().rank()), {topK.axis}), {topK.axis}};
    Space const space{input.shape, groups};
    Generator generator(task);
    generator.define(sizeOf(input.type) == 8 ? "using Key = UInt64;" : "using Key = unsigned;");
    generator.constant("kLargest", topK.largest);
    generator.size("columns", space.length(1));
    generator.size("k", topK.k);
    generator.view("x", input, space);
    generator.view("values", outputOf(task, 0), {task.output().shape(), groups});
    generator.view("indices", outputOf(task, 1), {task.output().shape(), groups});
    return generator.compile("top_k", {{space.length(0), 1, 1}, optimumOf(space.length(1)) > 2048 ? 1024 : 256});
}

/// An output whose length depends on the data is found in lists, one for each block. The workspace starts with
/// their counts, and one number more.
Operand listCounts(Dim lists) { return scratch(Type::kInt64, {lists + 1}); }

/// Runs `count`, replaces each list's count by its start, resolves the node's symbol to the total, runs `write`.
KernelPtr listKernel(Task const& task, Dispatch const& count, Dispatch const& write) {
    return makeKernel([count, write, symbol = task.self().symbols()[0]](Shapes, Site) -> Launcher {
        return [&](Run run) {
            Launch const counting(count, run);
            counting(run);
            Ints starts(counting.geometry().blocks[0] + 1);
            void* const counts = run.workspace(run.evaluate(count.workspaceBytes));
            run.site().copy(starts.data(), counts, (starts.size() - 1) * sizeof(int64_t), Direction::kToHost);
            std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), int64_t{0});
            run.site().copy(counts, starts.data(), starts.size() * sizeof(int64_t), Direction::kToDevice);
            run.resolve(symbol, starts.back());
            if (starts.back() > 0) {
                Launch(write, run)(run);
            }
        };
    });
}

Proposal offerLists(Task const& task) {
    Proposal proposal = proposeRowMajor(task);
    proposal.allowsPitch = false;
    proposal.runsOnHost = true;
    return proposal;
}

KernelPtr createNonZero(Task const& task) {
    Grid const grid{{ceilDiv(task.input().count(), kChunk), 1, 1}};
    Operand const counts = listCounts(grid.blocks[0]);
    Generator counting(task, counts.shape[0] * 8);
    counting.constant("kChunk", kChunk);
    counting.tensor("x", inputOf(task));
    counting.view("counts", counts, flatSpace(counts.shape));
    Generator writing = counting;
    writing.define("#define KILN_WRITES");
    writing.tensor("y", outputOf(task));
    return listKernel(task, counting.compile("non_zero", grid), writing.compile("non_zero", grid));
}

KernelPtr createNms(Task const& task) {
    Value const scores = task.input(1);
    Grid const grid{{scores.dim(0) * scores.dim(1), 1, 1}};
    Operand const counts = listCounts(grid.blocks[0]);
    Space const lists{{grid.blocks[0], scores.dim(2)}, {{0}, {1}}};
    Generator selecting(task, (counts.shape[0] + scores.count() * 2) * 8);
    selecting.view("counts", counts, flatSpace(counts.shape));
    selecting.view("kept", scratch(Type::kInt64, lists.shape, counts.shape[0]), lists);

    Generator writing = selecting;
    writing.size("classes", scores.dim(1));
    writing.tensor("y", outputOf(task));

    selecting.constant("kCentered", task.as<ops::Nms>().centered);
    selecting.view("candidates", scratch(Type::kInt64, lists.shape, counts.shape[0] + scores.count()), lists);
    selecting.tensor("boxes", inputOf(task, 0));
    selecting.tensor("scores", inputOf(task, 1));
    size_t index = 2;
    for (char const* const name : {"limit", "overlapThreshold", "scoreThreshold"}) {
        selecting.view(name, inputOf(task, index), flatSpace(task.input(index).shape()));
        ++index;
    }
    return listKernel(task, selecting.compile("nms_select", grid), writing.compile("nms_write", grid));
}

KILN_REGISTER(registry) {
    addTactic<ops::TopK>(registry, createTopK);
    addTactic<ops::NonZero>(registry, createNonZero, offerLists);
    addTactic<ops::Nms>(registry, createNms, offerLists);
}

} // namespace
} // namespace kiln::cuda
