// The transforms of Winograd's convolution, for one tile and a vector of channels at a time.
// They evaluate at 0, +-1 and infinity for a tile of 2, and at 0, +-kNear, +-kFar and infinity for a tile of 4.
#pragma once

#include "kernels/cpu/result.h"

namespace kiln::cpu {

/// These lose fewer bits than the usual 1 and 2.
constexpr float kNear = 0.75F;
constexpr float kFar = 1.5F;

/// The outputs of a tile that lie inside the image.
struct TileExtent {
    int64_t height;
    int64_t width;
};

/// `pixels` has the (tile + 2)^2 inputs, row by row. False unless they are finite and even: no window of an output may
/// be so much smaller than the tile that the tile's rounding errors would show in it.
bool transformInputTile(int tile, float const* const* pixels, TileExtent extent, int64_t channels, float* points,
                        int64_t pointStride);

/// A pixel is a row of the destination.
struct OutputTile : TileExtent {
    Destination destination;
    int64_t imageWidth;
};

void transformSumTile(int tile, float const* points, int64_t pointStride, int64_t channels, OutputTile const& output);

} // namespace kiln::cpu
