// Convolutions of images with few channels, read in any layout and type, on the tensor cores of sm_80 and newer.
//
// A persistent block keeps kColumns filters in shared memory, and takes tiles of 16 pixels across and kSlabs down for
// each warp. It converts a tile's inputs once, into a patch with kPixelChannels channels a pixel. One line of a window
// is then contiguous and 16-byte aligned there, so ldmatrix reads the overlapping windows in place. Lines are padded
// to kLineSteps steps of 32 bytes. Bound by mma.sync for large windows, else by memory.
#pragma once

#include "gemm_warp.cuh"

constexpr int kTileHeight = kThreads / kWarpSize * kSlabs;
constexpr int kPixelBytes = kPixelChannels * sizeof(Element);
constexpr int kPatchPixels = kPatchHeight * kPatchWidth;
constexpr int kPanelBytes = kColumns * kStepBytes;
constexpr int kWeightsBytes = kPanels * kPanelBytes;
constexpr int kThreadPixels = (kPatchPixels + kThreads - 1) / kThreads;

/// A thread's pixels of a patch, on their way from global to shared memory.
struct PatchPart {
    decltype(static_cast<Arguments*>(nullptr)->x())::Stored values[kThreadPixels][kChannels];

    /// `tile` is (image, down, across).
    __device__ void load(Arguments const& a, Pack<Index, 3> const& tile) {
        auto const image = a.x();
#pragma unroll
        for (int index = 0; index < kThreadPixels; ++index) {
            int const pixel = index * kThreads + threadIdx.x;
            Index const y = tile[1] * kTileHeight * a.strides()[0] - a.pads()[0] + pixel / kPatchWidth;
            Index const x = tile[2] * 16 * a.strides()[1] - a.pads()[1] + pixel % kPatchWidth;
            bool const exists = pixel < kPatchPixels && isWithin(y, image.dims[2]) && isWithin(x, image.dims[3]);
            auto const* const first = image.address({{tile[0], 0, y, x}});
#pragma unroll
            for (int channel = 0; channel < kChannels; ++channel) {
                values[index][channel] = {};
                if (exists) {
                    values[index][channel] = first[channel * image.strides[1]];
                }
            }
        }
    }

    __device__ void store(Arguments const& a, char* patch) const {
#pragma unroll
        for (int index = 0; index < kThreadPixels; ++index) {
            Pack<float, kPixelChannels> channels{};
#pragma unroll
            for (int channel = 0; channel < kChannels; ++channel) {
                channels[channel] = convert<float>(values[index][channel]);
            }
            if (int const pixel = index * kThreads + threadIdx.x; pixel < kPatchPixels) {
                storePack(reinterpret_cast<Element*>(patch + pixel * kPixelBytes), a.narrowing()(channels));
            }
        }
    }
};

/// `own` is the lane's row of the first window's first line.
__device__ inline void multiplyLine(Sums& sums, Arguments const& a, char const* own, char const* weights) {
#pragma unroll
    for (int step = 0; step < kLineSteps; ++step) {
        Operand16 left[kSlabs];
#pragma unroll
        for (int slab = 0; slab < kSlabs; ++slab) {
            loadMatrices(left[slab], own + slab * a.strides()[0] * kPatchWidth * kPixelBytes + step * kStepBytes);
            // Weights of zero would not do for a line's padding: it holds pixels, which may be infinite.
#pragma unroll
            for (int word = 0; word < 4; ++word) {
                bool const isInside = step * 32 + word / 2 * 16 + lane() % 4 * 4 < a.window()[1] * kPixelBytes;
                left[slab][word] = isInside ? left[slab][word] : 0;
            }
        }
        multiplyChunks(sums, left, weights + step * kWeightsBytes, kPanelBytes, 0);
    }
}

extern "C" __global__ void __launch_bounds__(kThreads, kResidentBlocks) gemm_stem(__grid_constant__ Arguments const a) {
    extern __shared__ __align__(1024) char weights[];
    char* const patch = weights + kSteps * kWeightsBytes;
    releaseDependents();
    copyWeights<kSteps * kWeightsBytes>(weights, reinterpret_cast<char const*>(a.weights().data) +
                                                     Int64(blockIdx.y) * kSteps * kWeightsBytes);
    commitCopies();
    awaitInputs();

    int const down = threadIdx.x / kWarpSize * kSlabs;
    char const* const own =
        patch + (down * a.strides()[0] * kPatchWidth + lane() % 16 * a.strides()[1]) * kPixelBytes + lane() / 16 * 16;
    Index const tiles = a.tiles()[0] * a.tiles()[1] * a.tiles()[2];
    PatchPart part;
    part.load(a, unflatten(blockIdx.x, a.tiles()));
    awaitCopies<0>();
#pragma unroll 1
    for (Index number = blockIdx.x; number < tiles; number += gridDim.x) {
        part.store(a, patch);
        __syncthreads();
        if (number + gridDim.x < tiles) {
            part.load(a, unflatten(number + gridDim.x, a.tiles()));
        }
        Sums sums = {};
#pragma unroll
        for (int line = 0; line < kSteps / kLineSteps; ++line) {
            multiplyLine(sums, a, own + line * a.dilations()[0] * kPatchWidth * kPixelBytes,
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
        Epilogue(a, rowOf, blockIdx.y * kColumns).store(sums);
    }
}
