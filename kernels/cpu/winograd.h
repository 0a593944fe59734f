// 3 x 3 convolution of channels-last images by Winograd's F(2 x 2) or F(4 x 4), with 2.25 or 4 times fewer products.
//
// A task takes a block of tiles and 64 output channels. It transforms the tiles to [point][tile][channel], does
// one matrix product for each of the 16 or 36 points, and transforms the sums back. Weights are packed as
// [block of channels][point][panels], so that a task reads one run of them. The products bound it on large
// images; on small ones it is reading the weights, which are 1.8 or 4 times larger than the plain ones.
//
// The transforms mix all the pixels of a tile, so the rounding error of a huge one, or a NaN, would reach outputs whose
// window does not hold it. Such a tile is summed plainly, from plain weights that follow the others.
#pragma once

#include "kernels/cpu/conv.h"
#include "kernels/cpu/winograd_transforms.h"

namespace kiln::cpu {

class WinogradConv {
public:
    /// Both channel counts must be multiples of this.
    static constexpr int64_t kChannelMultiple = 16;

    /// `tile` is 2 or 4.
    static int64_t packedSize(FilterShape const& filter, int tile);
    static void pack(FilterShape const& filter, int tile, void const* weights, float* packed, int threads);

    WinogradConv(WindowShape const& window, int tile, int threads);

    /// In floats.
    int64_t scratchSize() const { return mThreads * mWorkerScratch; }
    void run(float const* input, float const* packed, Result const& result, float* scratch) const;

private:
    /// A tile's image, and the position of its first output.
    struct Origin {
        int64_t image;
        int64_t y;
        int64_t x;
    };

    /// A worker's scratch memory.
    struct Work {
        float* points;
        float* sums;
        /// For each tile, 1 if it is even enough for the transforms, else 0.
        float* isEven;
        float* windows;
    };

    Origin originOf(int64_t tile) const;
    TileExtent extentAt(Origin origin) const;
    void transformInputs(float const* input, Range tiles, Work const& work) const;
    void storeTiles(float const* input, float const* plainWeights, Range tiles, Range channels, Work const& work,
                    Result const& result) const;

    WindowShape mWindow;
    GemmConv mPlain;
    int mTile;
    int mThreads;
    int64_t mTilesDown;
    int64_t mTilesAcross;
    int64_t mTileBlocks;
    /// From one point to the next, in the transformed inputs and in the sums.
    int64_t mInputStride;
    int64_t mSumStride;
    int64_t mFlagsSize;
    int64_t mWorkerScratch;
    /// Stands for a pixel of padding.
    std::vector<float> mZeros;
};

} // namespace kiln::cpu
