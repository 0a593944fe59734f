// The convolution of gemm_stem.cuh with a max pool of stride 2 after it, whose input never leaves the registers.
//
// Four warps stand side by side, each with 16 pixels of a line, and walk down a tile of kTileLines pooled lines. A lane
// has an even pixel and the odd one beside it, so a window of 2 needs no other lane and one of 3 a single shuffle. The
// epilogue keeps the order of the sums, so it only runs on their maxima. With kUsesWgmma the four warps multiply as one
// group, and keep the lines that one window shares with the next. Bound by the tensor cores and by shared memory.
#pragma once

#include "gemm_patch.cuh"
#include "warpgroup.cuh"

static_assert(kSlabs == 1 && kThreads == 128);

/// The pooled pixels that 16 pixels give.
constexpr int kWarpOutputs = kPoolWidth == 3 ? 7 : 8;
/// So many loads of a pixel are in flight for each thread.
constexpr int kBatch = 48 / kChannels;

struct Walker {
    Arguments const& a;
    char const* weights;
    char const* patch;
    /// The bytes from a line's start to the lane's row of the warp's windows.
    int own;
    /// With kUsesWgmma, the warp's windows on the current line.
    Operand16 held[kSteps];

    __device__ void loadStep(Operand16& to, int line, int step) const {
        int const down = line * a.strides()[0] + step / kLineSteps * a.dilations()[0];
        loadWindows(to, a, patch + down * kLineBytes + patchOffset(own + step % kLineSteps * kStepBytes),
                    step % kLineSteps);
    }

    /// Moves the held windows to the tile's line `line`. Those of the line before have its first kKeptSteps steps.
    template <bool kIsFirst>
    __device__ void slideTo(int line) {
#pragma unroll
        for (int step = 0; step < kSteps; ++step) {
            if (!kIsFirst && step < kKeptSteps) {
                memcpy(held[step], held[step + kSteps - kKeptSteps], sizeof(Operand16));
            } else {
                loadStep(held[step], line, step);
            }
        }
    }

    /// A template, as only some kernels have these products.
    template <typename Bits>
    __device__ void multiplyAsGroup(Sums& sums) const {
        Bits bits;
        fenceProducts();
#pragma unroll
        for (int step = 0; step < kSteps; ++step) {
            startProduct(bits, held[step], Panel<kStepBytes>(weights).moved(kPanelBytes, step).descriptor(), step > 0);
        }
        commitProducts();
        awaitProducts<0>();
        pin(bits);
        memcpy(sums, bits, sizeof bits);
    }

    /// The sums of the tile's line `line`, which is the convolution's line `y`. Padding is minus infinity.
    template <bool kIsFirst = false>
    __device__ void convolve(Sums& sums, int line, Index y) {
        if constexpr (kUsesWgmma) {
            slideTo<kIsFirst>(line);
        }
        if (!isWithin(y, a.convolved()[0])) {
#pragma unroll
            for (int item = 0; item < kColumns / 2; ++item) {
                sums[0][item / 4][item % 4] = -infinity();
            }
        } else if constexpr (kUsesWgmma) {
            multiplyAsGroup<Fragment<kColumns, int>>(sums);
        } else {
            memset(sums, 0, sizeof sums);
#pragma unroll
            for (int step = 0; step < kSteps; ++step) {
                Operand16 left[1];
                loadStep(left[0], line, step);
                multiplyChunks(sums, left, weights + step * kWeightsBytes, kPanelBytes, 0);
            }
        }
    }

    __device__ static void takeGreater(Sums& maxima, Sums const& sums) {
#pragma unroll
        for (int item = 0; item < kColumns / 2; ++item) {
            maxima[0][item / 4][item % 4] = opMax(maxima[0][item / 4][item % 4], sums[0][item / 4][item % 4]);
        }
    }

    /// Leaves the maxima of the lane's window in its first line. `x` is its even pixel.
    __device__ void poolAcross(Sums& maxima, Index x) const {
        bool const hasEven = isWithin(x, a.convolved()[1]);
        bool const hasOdd = isWithin(x + 1, a.convolved()[1]);
#pragma unroll
        for (int item = 0; item < kColumns / 4; ++item) {
            float(&four)[4] = maxima[0][item / 2];
            float const even = hasEven ? four[item % 2] : -infinity();
            float const pair = hasOdd ? opMax(even, four[item % 2 + 2]) : even;
            four[item % 2] = kPoolWidth == 3 ? opMax(pair, __shfl_down_sync(kWholeWarp, even, 4)) : pair;
        }
    }

    /// `first` is the image, and the pooled line and column of the warp's first result.
    __device__ void walk(Pack<Index, 3> const& first) {
        Index const top = 2 * first[1] - a.poolPads()[0];
        Index const column = first[2] + lane() / 4;
        bool const hasResults = lane() / 4 < kWarpOutputs && column < a.pixels()[2];
        Sums maxima;
        convolve<true>(maxima, 0, top);
#pragma unroll 1
        for (int line = 0; line < kTileLines && first[1] + line < a.pixels()[1]; ++line) {
            Sums sums;
            int const last = 2 * line + kPoolHeight - 1;
            if constexpr (kPoolHeight == 3) {
                convolve(sums, last - 1, top + last - 1);
                takeGreater(maxima, sums);
            } else if (line > 0) {
                convolve(maxima, last - 1, top + last - 1);
            }
            Index const row = (first[0] * a.pixels()[1] + first[1] + line) * a.pixels()[2] + column;
            auto const rowOf = [&](int half) { return half == 0 && hasResults ? row : a.rows(); };
            Epilogue epilogue(a, rowOf, blockIdx.y * kColumns, a.columns());
            convolve(sums, last, top + last);
            takeGreater(maxima, sums);
            poolAcross(maxima, 2 * column - a.poolPads()[1]);
            epilogue.store(maxima);
            memcpy(maxima, sums, sizeof sums);
        }
    }
};

extern "C" __global__ void __launch_bounds__(kThreads, kResidentBlocks)
    gemm_stem_pool(__grid_constant__ Arguments const a) {
    extern __shared__ __align__(1024) char weights[];
    char* const patch = weights + kSteps * kWeightsBytes;
    beginStem(a, weights);
    int const warp = warpNumber();
    int const pixel = warp * 2 * kWarpOutputs + lane() % 8 * 2 + lane() / 8 % 2;
    int const own = pixel * a.strides()[1] * kPixelBytes + lane() / 16 * 16;
    Index const tiles = a.tiles()[0] * a.tiles()[1] * a.tiles()[2];
#pragma unroll 1
    for (Index number = blockIdx.x; number < tiles; number += gridDim.x) {
        auto const tile = unflatten(number, a.tiles());
        Index const line = tile[1] * kTileLines;
        Index const column = tile[2] * 4 * kWarpOutputs;
        auto const corner = patchCorner(a, tile[0], 2 * line - a.poolPads()[0], 2 * column - a.poolPads()[1]);
        constexpr int kRounds = (kPatchPixels + kBatch * kThreads - 1) / (kBatch * kThreads);
        constexpr int kCount = (kPatchPixels + kRounds * kThreads - 1) / (kRounds * kThreads);
#pragma unroll
        for (int round = 0; round < kRounds; ++round) {
            PatchPart<kCount> part;
            part.load(a, corner, round * kCount * kThreads);
            part.store(a, patch, corner, round * kCount * kThreads);
        }
        awaitCopies<0>();
        if constexpr (kUsesWgmma) {
            publishToProducts();
        }
        __syncthreads();
        Walker{a, weights, patch, own}.walk({{tile[0], line, column + warp * kWarpOutputs}});
        __syncthreads();
    }
}
