// The histogram of calibration: see kernels/cuda/histogram.cuh.
#include "backends/cuda/pointwise.h"
#include "backends/cuda/tactic.h"

#include <kiln/abi/calibration.h>
#include <kiln/ops/schema.h>

namespace kiln::cuda {
namespace {

struct Histogram {
    KILN_EMPTY_SCHEMA(kHistogramOp)
};

Proposal offerHistogram(Task const& task) {
    Proposal proposal = proposeRowMajor(task);
    proposal.allowsPitch = false;
    return proposal;
}

KernelPtr createHistogram(Task const& task) {
    constexpr int kThreadsPerMultiprocessor = 2048;
    Operand const input = inputOf(task);
    Space const space{input.shape, {memoryOrder(input)}};
    Generator generator(task);
    generator.constant("kShift", kHistogramShift);
    generator.constant("kBins", kHistogramBins);
    generator.size("count", space.length(0));
    generator.view("x", input, space);
    generator.tensor("weight", inputOf(task, 1));
    generator.tensor("state", outputOf(task));
    Grid const grid = gridFor(minOf(space.length(0), propertiesOf(task).multiprocessors * kThreadsPerMultiprocessor));
    return kernelOf({copyDispatch(task, inputOf(task, 2), outputOf(task), 0), generator.compile("histogram", grid)});
}

KILN_REGISTER(registry) { addTactic<Histogram>(registry, createHistogram, offerHistogram); }

} // namespace
} // namespace kiln::cuda
