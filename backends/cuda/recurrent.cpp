// Recurrent layers, with all their steps in one launch. A variant such as "8x4" has clusters of 8 blocks for every
// 4 rows of the batch.
#include "backends/cuda/recurrent_node.h"

#include <kiln/ops/recurrent.h>

namespace kiln::cuda {
namespace {

constexpr int kThreads = 256;
/// A block that streams more weights at each step is slower than a loop of products.
constexpr int64_t kMostWeightBytes = int64_t{1} << 21;

/// How the work is shared out.
struct Sharing {
    Sharing(Task const& task, int64_t blocks, int64_t rows)
        : blocks(blocks), rows(rows), units(toInt(task.input(1).dim(0))), share(ceilDiv(units, blocks).value),
          slices(std::clamp<int64_t>(kThreads / share, 1, std::max<int64_t>(units / 8, 1))),
          lanes(task.as<ops::Recurrent>().gates() == 1 ? 1 : 4),
          weightBytes(units * share * lanes * static_cast<int64_t>(sizeOf(task.inputs[1].type))),
          isResident(stateBytes() + weightBytes <= propertiesOf(task).sharedBytes) {}

    std::string variant() const { return text(blocks, "x", rows); }
    /// With room for the alignment of each part.
    int64_t stateBytes() const { return 4 * rows * (units + slices * share * lanes) + 64; }
    int64_t sharedBytes() const { return stateBytes() + (isResident ? weightBytes : 0); }
    Shape tradedShape(Task const& task) const { return {ceilDiv(task.input().dim(1), rows), 2, units * rows}; }

    int64_t blocks;
    int64_t rows;
    int64_t units;
    int64_t share;
    int64_t slices;
    int64_t lanes;
    int64_t weightBytes;
    bool isResident;
};

std::vector<Sharing> sharingsOf(Task const& task) {
    Dim const units = task.input(1).dim(0);
    std::vector<Sharing> sharings;
    if (!units.isConstant() || units.value == 0 || units.value > kMostWeightBytes ||
        task.input().type() > Type::kBFloat16) {
        return sharings;
    }
    for (int64_t const blocks : {1, 8}) {
        for (int64_t const rows : {1, 2, 4, 8}) {
            Sharing const sharing(task, blocks, rows);
            if ((blocks == 1 || propertiesOf(task).architecture >= 90) && sharing.weightBytes <= kMostWeightBytes &&
                sharing.sharedBytes() <= propertiesOf(task).sharedBytes && sharing.share * rows <= 8 * kThreads) {
                sharings.push_back(sharing);
            }
        }
    }
    return sharings;
}

/// See "Fitting the estimates" in cuda-kernels.md.
double estimate(Task const& task, Sharing const& sharing) {
    constexpr double kProductsPerMicrosecond = 100e3;
    constexpr double kStreamedBytesPerMicrosecond = 30e3;
    constexpr double kBlockStepMicroseconds = 0.4;
    constexpr double kClusterStepMicroseconds = 1.2;
    auto const products = static_cast<double>(sharing.units * sharing.share * sharing.lanes * (sharing.rows + 1));
    double const step =
        (sharing.blocks > 1 ? kClusterStepMicroseconds : kBlockStepMicroseconds) + products / kProductsPerMicrosecond +
        (sharing.isResident ? 0 : static_cast<double>(sharing.weightBytes) / kStreamedBytesPerMicrosecond);
    // Half of the GPU is left to the layer's other direction.
    Dim const blocks = optimumOf(ceilDiv(task.input().dim(1), sharing.rows)) * sharing.blocks;
    Dim const waves = ceilDiv(blocks, propertiesOf(task).multiprocessors / 2);
    return task.estimate(0) + step * static_cast<double>(waves.value * optimumOf(task.input().dim(0)));
}

Proposals offerRecurrent(Task const& task) {
    Proposals proposals;
    for (Sharing const& sharing : sharingsOf(task)) {
        Proposal& proposal = proposals.emplace_back(task.propose(Layout::kStrided, sharing.variant()));
        proposal.microseconds = estimate(task, sharing);
        Dim const traded = volume(sharing.tradedShape(task)) * 4;
        proposal.workspaceBytes = rangeOf(traded).max == INT64_MAX ? optimumOf(traded) : rangeOf(traded).max;
    }
    return proposals;
}

KernelPtr createRecurrent(Task const& task, std::string const& variant) {
    Sharing const sharing = named(sharingsOf(task), variant);
    Shape const traded = sharing.tradedShape(task);
    Generator generator(task, volume(traded) * 4);
    addRecurrentLayer(generator);
    generator.constant("kBlocks", sharing.blocks);
    generator.constant("kRows", sharing.rows);
    generator.constant("kShare", sharing.share);
    generator.constant("kSlices", sharing.slices);
    generator.constant("kIsResident", sharing.isResident);
    generator.tensor("traded", scratch(Type::kFloat32, traded));
    return kernelOf({generator.compile("recurrent", {{traded[0] * sharing.blocks, 1, 1},
                                                     kThreads,
                                                     static_cast<uint32_t>(sharing.sharedBytes()),
                                                     {static_cast<uint32_t>(sharing.blocks), 1, 1}})});
}

KILN_REGISTER(registry) { addTactic<ops::Recurrent>(registry, createRecurrent, offerRecurrent); }

} // namespace
} // namespace kiln::cuda
