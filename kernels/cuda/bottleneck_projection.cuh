// The last product of inverted_bottleneck.cuh. The block holds all the wide channels, so its warps lay a row of the
// depthwise results out in shared memory, and then share out tiles of 16 pixels by 8 columns. The weights lie there as
// [8 columns][step][column][32 bytes].
#pragma once

#include "bottleneck_strip.cuh"

class Projection {
public:
    __device__ Projection(char* shared, char const* weights) : mWeights(shared), mRows(shared + kWeightBytes) {
        for (int offset = threadIdx.x * 16; offset < kWeightBytes; offset += kThreads * 16) {
            copyChunk(mWeights + offset, weights + offset);
        }
        commitCopies();
    }

    /// A lane's outputs. Channels that only fill up a warp must give zeros.
    __device__ void put(Index row, int channel, Pack<Middle, 2 * kGiven> const& outputs) const {
#pragma unroll
        for (int place = 0; place < kGiven; ++place) {
            char* const pixel = placeOf(row) + (lane() % 4 * kGiven + place) * kMiddleBytes;
            storePack(reinterpret_cast<Middle*>(pixel) + channel, pairAt(outputs, place));
        }
    }

    /// All threads call it, once they have put the row.
    __device__ void finish(Arguments const& a, Strip const& strip, Index row) const {
        awaitCopies<kStages - 1>();
        __syncthreads();
#pragma unroll 1
        for (unsigned tile = warpNumber(); tile < kRowPixels / 16 * kEights; tile += kThreads / kWarpSize) {
            finishTile(a, strip, row, tile / kEights * 16, tile % kEights);
        }
    }

private:
    static constexpr unsigned kEights = (kColumns + 7) / 8;
    static constexpr int kWeightBytes = kEights * kProjectionSteps * 256;
    static constexpr int kMiddleBytes = kProjectionSteps * 32 + 16;
    static constexpr int kRowPixels = kGiven < 4 ? 16 : 4 * kGiven;

    /// Two rows take turns, so that one barrier for each is enough.
    __device__ char* placeOf(Index row) const { return mRows + unsigned(row) % 2 * (kRowPixels * kMiddleBytes); }

    __device__ void finishTile(Arguments const& a, Strip const& strip, Index row, int firstPixel, int eight) const {
        Index const column = eight * 8 + lane() % 4 * 2;
        Pixel pixels[2];
        decltype(a.projection<2>(0, 0, 0, 0)) epilogues[2] = {};
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            unsigned const slot = firstPixel + half * 8 + lane() / 4;
            Pixel& pixel = pixels[half] = strip.output(a, slot / kGiven, slot % kGiven);
            pixel.exists = pixel.exists && slot < 4 * kGiven && column < kColumns;
            if (pixel.exists) {
                epilogues[half] = a.projection<2>(pixel.image, row, pixel.column, column);
            }
        }
        char const* const inputs = placeOf(row) + (firstPixel + lane() % 16) * kMiddleBytes + lane() / 16 * 16;
        char const* const weights =
            mWeights + eight * int(kProjectionSteps * 256) + swizzled<32>(lane() % 8, lane() / 8 % 2);
        ProjectionSum sums[4] = {};
#pragma unroll
        for (int step = 0; step < kProjectionSteps; ++step) {
            Operand16 left;
            unsigned right[2];
            loadMatrices(left, inputs + step * 32);
            loadMatrices(right, weights + step * 256);
            multiplyAdd<Middle>(sums, left, right[0], right[1]);
        }
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            if (Pixel const& pixel = pixels[half]; pixel.exists) {
                Pack<float, 2> const reals{{float(sums[2 * half]), float(sums[2 * half + 1])}};
                a.y().store(epilogues[half](reals), pixel.image, row, pixel.column, column);
            }
        }
    }

    char* mWeights;
    char* mRows;
};
