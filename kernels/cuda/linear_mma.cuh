// A linear node on tensor cores, with weights of 16, 8 or 4 bits that go straight from memory into registers.
//
// The weights are the left operand of mma.sync, and the tokens its 8 columns. A block has kSlabs x 16 rows of weights
// and kTiles x 8 tokens, and its warps split the depth. A lane loads 16 adjacent bytes of a row, and the same stretch
// of x: a sum does not mind the order of its terms, so no weight is moved. Each lane keeps kStages such loads under
// way, and starts the first before the previous kernel has ended. Bound by memory for few tokens, else by reading x
// from L2.
#pragma once

#include "linear_tile.cuh"
#include "tensor_core.cuh"
#include "weight_codes.cuh"

constexpr int kWarps = kThreads / kWarpSize;
constexpr int kTurnWeights = kWarps * 4 * kChunkWeights;
constexpr int kTurns = (kDepth + kTurnWeights - 1) / kTurnWeights;
/// A row's only scale multiplies its sum, in FP32.
constexpr bool kScalesEarly = kBits != 0 && kGroup != kDepth;

/// A lane's part of its two rows in each slab.
struct Stage {
    Pack<unsigned, 4> words[kSlabs * 2];
    Levels levels[kSlabs * 2];
};

__device__ inline int positionAt(int turn) {
    return turn * kTurnWeights + (threadIdx.x / kWarpSize * 4 + lane() % 4) * kChunkWeights;
}

__device__ inline void fetch(Stage& stage, UInt8 const* const (&rows)[kSlabs * 2], int turn) {
    int const position = positionAt(turn);
#pragma unroll
    for (int row = 0; row < kSlabs * 2; ++row) {
        Pack<unsigned, 4>& words = stage.words[row];
        words = {};
        stage.levels[row] = {};
        if (position < kDepth) {
            asm volatile("ld.global.nc.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
                         : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                         : "l"(rows[row] + position / kChunkWeights * 16));
            stage.levels[row] = levelsAt(rows[row], position);
        }
    }
}

using Sums = float[kSlabs][kTiles][4];
using Tile = WeightTile<kSlabs * 16>;

__device__ inline UInt8 const* rowOf(Arguments const& a, Tile tile, int place) {
    return weightRow(a, tile.rowAt(place), tile.matrixAt(place));
}

__device__ inline void multiply(Sums& sums, Stage const& stage, Arguments const& a, Index firstToken, int turn) {
    int const position = positionAt(turn);
#pragma unroll
    for (int eighth = 0; eighth < kChunkWeights / 8; ++eighth) {
        Pack<unsigned, 4> x[kTiles] = {};
#pragma unroll
        for (int tile = 0; tile < kTiles; ++tile) {
            if (Index const token = firstToken + tile * 8 + lane() / 4; token < a.tokens() && position < kDepth) {
                x[tile] = inOrderOfPairs(loadPack<8>(a.x().address(token, position + eighth * 8)));
            }
        }
#pragma unroll
        for (int step = 0; step < kSlabs * 2; ++step) {
            int const slab = step / 2;
            Operand16 weights;
#pragma unroll
            for (int part = 0; part < 4; ++part) {
                int const row = slab * 2 + part % 2;
                weights[part] = pairOfChunk<kScalesEarly>(stage.words[row], eighth * 4 + step % 2 * 2 + part / 2,
                                                          stage.levels[row]);
            }
#pragma unroll
            for (int tile = 0; tile < kTiles; ++tile) {
                multiplyAdd<Element>(sums[slab][tile], weights, x[tile][step % 2 * 2], x[tile][step % 2 * 2 + 1]);
            }
        }
    }
}

/// Adds up the warps' sums, and stores them through the epilogue.
__device__ inline void finish(Sums const& sums, Arguments const& a, Index firstToken, Tile weights) {
    constexpr int kWidth = kSlabs * 16;
    __shared__ float ofWarps[kWarps][kTiles * 8][kWidth + 4];
#pragma unroll
    for (int item = 0; item < kSlabs * kTiles * 4; ++item) {
        int const slab = item / 4 / kTiles;
        int const tile = item / 4 % kTiles;
        ofWarps[threadIdx.x / kWarpSize][tile * 8 + lane() % 4 * 2 + item % 2]
               [slab * 16 + item / 2 % 2 * 8 + lane() / 4] = sums[slab][tile][item % 4];
    }
    __syncthreads();
    for (int item = threadIdx.x; item < kTiles * 8 * kWidth / 2; item += kThreads) {
        int const token = item / (kWidth / 2);
        auto const sumAt = [&](int place) {
            float sum = 0;
#pragma unroll
            for (int warp = 0; warp < kWarps; ++warp) {
                sum += ofWarps[warp][token][place];
            }
            return splat<1>(kScalesEarly ? sum : sum * levelsAt(rowOf(a, weights, place), 0).scale);
        };
        int const place = item % (kWidth / 2);
        finisherFor<1>(a, firstToken + token, weights, place)(sumAt(place), sumAt(place + kWidth / 2));
    }
}

KILN_KERNEL(linear_mma) {
    // Blocks with the same weights are neighbours, and so find them in L2.
    Index const tokenBlocks = (a.tokens() + int(kTiles) * 8 - 1) / (int(kTiles) * 8);
    Index const firstToken = Index(blockIdx.x) % tokenBlocks * int(kTiles) * 8;
    Tile const weights{int(blockIdx.x / tokenBlocks)};
    UInt8 const* rows[kSlabs * 2];
#pragma unroll
    for (int row = 0; row < kSlabs * 2; ++row) {
        rows[row] = rowOf(a, weights, row * 8 + lane() / 4);
    }
    Stage stages[kStages];
#pragma unroll
    for (int stage = 0; stage < kStages; ++stage) {
        fetch(stages[stage], rows, stage);
    }
    beginKernel();

    Sums sums = {};
#pragma unroll 1
    for (int first = 0; first < kTurns; first += kStages) {
#pragma unroll
        for (int stage = 0; stage < kStages; ++stage) {
            if (kTurns % kStages == 0 || first + stage < kTurns) {
                multiply(sums, stages[stage], a, firstToken, first + stage);
                fetch(stages[stage], rows, first + stage + kStages);
            }
        }
    }
    finish(sums, a, firstToken, weights);
}
