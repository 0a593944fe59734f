// The tactic over kernels/cuda/recurrent_mma.cuh. Its variant is the number of blocks in a cluster.
#include "backends/cuda/recurrent_node.h"

#include <kiln/ops/recurrent.h>

namespace kiln::cuda {
namespace {

constexpr int64_t kClusterRows = 4;
constexpr int64_t kWarpUnits = 8;
constexpr int64_t kMostThreads = 512;

/// A layer on clusters of one size.
class Cluster {
public:
    Cluster(Task const& task, int64_t blocks)
        : mTask(task), mBlocks(blocks),
          mUnits(roundUp(toInt(task.input(1).dim(0)), std::max<int64_t>(32, kWarpUnits * blocks))),
          mTiles(mUnits / 16 * ((task.as<ops::Recurrent>().gates() + 1) / 2)) {}

    std::string variant() const { return text(mBlocks); }
    bool fits() const { return threads() <= kMostThreads && sharedBytes() <= propertiesOf(mTask).sharedBytes; }

    /// See "Fitting the estimates" in cuda-kernels.md.
    double microseconds() const {
        constexpr double kStepMicroseconds = 0.65;
        /// Of a warp's product, and of its reading a tile of weights.
        constexpr double kProductMicroseconds = 0.0011;
        constexpr double kReadMicroseconds = 0.002;
        constexpr double kFetchMicroseconds = 0.2;
        auto const warps = static_cast<double>(threads() / 32); // NOLINT(bugprone-integer-division): it is exact
        double const step = kStepMicroseconds + warps * (static_cast<double>(mTiles) * kProductMicroseconds +
                                                         static_cast<double>(mTiles - heldTiles()) * kReadMicroseconds);
        // A multiprocessor has the registers for about 256 such threads.
        Dim const waves =
            ceilDiv(optimumOf(grid()) * std::min<int64_t>(threads(), 256), 256 * propertiesOf(mTask).multiprocessors);
        return mTask.estimate(0) +
               static_cast<double>(waves.value) * (static_cast<double>(mTiles) * kFetchMicroseconds +
                                                   step * static_cast<double>(optimumOf(mTask.input().dim(0))));
    }

    Dispatch compile() const {
        Generator generator(mTask);
        addRecurrentLayer(generator);
        generator.constant("kBlocks", mBlocks);
        generator.constant("kHeldTiles", heldTiles());
        generator.constant("kSharedBytes", sharedBytes());
        return generator.compile("recurrent_mma", {{grid(), 1, 1},
                                                   static_cast<int>(threads()),
                                                   static_cast<uint32_t>(sharedBytes()),
                                                   {static_cast<uint32_t>(mBlocks), 1, 1}});
    }

private:
    Dim grid() const { return ceilDiv(mTask.input().dim(1), kClusterRows) * mBlocks; }
    int64_t threads() const { return mUnits / mBlocks * kClusterRows; }
    int64_t heldTiles() const {
        constexpr int64_t kRegisterFile = int64_t{64} * 1024;
        constexpr int64_t kOtherRegisters = 96;
        int64_t const registers = std::min<int64_t>(kRegisterFile / roundUp(threads(), 128), 256);
        return std::min(mTiles, (registers - kOtherRegisters) / 4);
    }
    int64_t sharedBytes() const {
        int64_t const states = (mUnits / 64 * 8 + 12) * 2 * 8;
        return kVectorBytes * (states + std::max<int64_t>(mTiles - heldTiles(), 1) * threads() + 1);
    }

    Task mTask;
    int64_t mBlocks;
    /// With their padding.
    int64_t mUnits;
    /// Of 16 x 16 weights, for each warp.
    int64_t mTiles;
};

std::vector<Cluster> clustersOf(Task const& task) {
    Dim const units = task.input(1).dim(0);
    std::vector<Cluster> clusters;
    // The states of a ReLU have no bound, so they need the range of FP32.
    if (propertiesOf(task).architecture < 90 || sizeOf(task.inputs[1].type) != 2 || !units.isConstant() ||
        units.value == 0 || task.as<ops::Recurrent>().cell == ops::RecurrentCell::kRelu) {
        return clusters;
    }
    for (int64_t const blocks : {2, 4, 8}) {
        if (Cluster const cluster(task, blocks); cluster.fits()) {
            clusters.push_back(cluster);
        }
    }
    return clusters;
}

Proposals offer(Task const& task) {
    Proposals proposals;
    for (Cluster const& cluster : clustersOf(task)) {
        proposals.push_back(task.propose(Layout::kStrided, cluster.variant()));
        proposals.back().microseconds = cluster.microseconds();
    }
    return proposals;
}

KernelPtr create(Task const& task, std::string const& variant) {
    return kernelOf({named(clustersOf(task), variant).compile()});
}

KILN_REGISTER(registry) { addTactic<ops::Recurrent>(registry, create, offer, ".mma"); }

} // namespace
} // namespace kiln::cuda
