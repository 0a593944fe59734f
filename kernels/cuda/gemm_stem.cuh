// Convolutions of images with few channels, read in any layout and type, on the tensor cores of sm_80 and newer.
//
// A persistent block keeps kColumns filters in shared memory, and takes tiles of 16 pixels across and kSlabs down for
// each warp, through the patch of gemm_patch.cuh. Bound by mma.sync for large windows, else by memory.
#pragma once

#include "gemm_patch.cuh"

constexpr int kTileHeight = kThreads / kWarpSize * kSlabs;

/// `own` is the lane's row of the first window's first line.
__device__ inline void multiplyLine(Sums& sums, Arguments const& a, char const* own, char const* weights) {
#pragma unroll
    for (int step = 0; step < kLineSteps; ++step) {
        Operand16 left[kSlabs];
#pragma unroll
        for (int slab = 0; slab < kSlabs; ++slab) {
            loadWindows(left[slab], a, own + slab * a.strides()[0] * kLineBytes + step * kStepBytes, step);
        }
        multiplyChunks(sums, left, weights + step * kWeightsBytes, kPanelBytes, 0);
    }
}

extern "C" __global__ void __launch_bounds__(kThreads, kResidentBlocks) gemm_stem(__grid_constant__ Arguments const a) {
    extern __shared__ __align__(1024) char weights[];
    char* const patch = weights + kSteps * kWeightsBytes;
    beginStem(a, weights);

    int const down = threadIdx.x / kWarpSize * kSlabs;
    char const* const own =
        patch + (down * a.strides()[0] * kPatchWidth + lane() % 16 * a.strides()[1]) * kPixelBytes + lane() / 16 * 16;
    Index const tiles = a.tiles()[0] * a.tiles()[1] * a.tiles()[2];
    auto const cornerOf = [&](Index number) {
        auto const tile = unflatten(number, a.tiles());
        return patchCorner(a, tile[0], tile[1] * kTileHeight, tile[2] * 16);
    };
    PatchPart<(kPatchPixels + kThreads - 1) / kThreads> part;
    part.load(a, cornerOf(blockIdx.x));
    awaitCopies<0>();
#pragma unroll 1
    for (Index number = blockIdx.x; number < tiles; number += gridDim.x) {
        part.store(a, patch, cornerOf(number));
        __syncthreads();
        if (number + gridDim.x < tiles) {
            part.load(a, cornerOf(number + gridDim.x));
        }
        Sums sums = {};
#pragma unroll
        for (int line = 0; line < kSteps / kLineSteps; ++line) {
            multiplyLine(sums, a, own + line * a.dilations()[0] * kLineBytes,
                         weights + line * kLineSteps * kWeightsBytes);
        }
        __syncthreads();
        auto const tile = unflatten(number, a.tiles());
        auto const rowOf = [&](int line) {
            Index const y = tile[1] * kTileHeight + down + line / 2;
            Index const x = tile[2] * 16 + line % 2 * 8 + lane() / 4;
            auto const pixels = a.pixels();
            return y < pixels[1] && x < pixels[2] ? (tile[0] * pixels[1] + y) * pixels[2] + x : a.rows();
        };
        Epilogue(a, rowOf, blockIdx.y * kColumns, a.columns()).store(sums);
    }
}
