// How the threads of a GPU share out an inverted bottleneck, and how long that takes by estimate.
#pragma once

#include "backends/cuda/bottleneck_node.h"

namespace kiln::cuda {

/// The variant "8x4-6x2" gives each of 4 lanes a run of 8 columns of one image, has blocks of 6 warps, and cuts an
/// image into 2 bands of lines.
struct BottleneckTiling {
    /// The lines of the input that shared memory holds.
    static constexpr int kStages = 4;

    /// It outlives the tiling.
    BottleneckNode const* node;
    int run;
    int lanes;
    int warps;
    int bands;

    std::string variant() const { return text(run, "x", lanes, "-", warps, "x", bands); }

    /// Whether the lanes' runs cover a whole line, which then needs no strips.
    bool isWhole() const;
    /// Of the output.
    int64_t stripColumns() const;
    /// Along the images, the bands, the strips and the wide channels.
    Shape blocks() const;
    int64_t sharedBytes() const;
    double microseconds() const;
};

std::vector<BottleneckTiling> tilingsOf(BottleneckNode const& node);
/// Those that are worth timing, or the one that a plan stored.
std::vector<BottleneckTiling> promisingTilingsOf(BottleneckNode const& node);

} // namespace kiln::cuda
