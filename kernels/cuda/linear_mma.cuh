// A linear node on tensor cores, with weights of 16, 8 or 4 bits that go straight from memory into registers.
//
// The weights are the left operand of mma.sync, and the tokens its 8 columns. A block has kSlabs x 16 rows of weights
// and kTiles x 8 tokens, and its warps split the depth. A lane loads 16 adjacent bytes of a row, and the same stretch
// of x: a sum does not mind the order of its terms, so nothing is rearranged. Each lane keeps kStages such loads under
// way, and starts the first before the previous kernel has ended. Bound by memory for few tokens, else by reading x
// from L2.
#pragma once

#include "tensor_core.cuh"
#include "weight_rows.cuh"

constexpr int kWarps = kThreads / kWarpSize;
constexpr int kLaneWeights = kBits == 0 ? 8 : 128 / kBits;
constexpr int kTurnWeights = kWarps * 4 * kLaneWeights;
constexpr int kTurns = (kDepth + kTurnWeights - 1) / kTurnWeights;
/// A row's only scale multiplies its sum, in FP32.
constexpr bool kScalesEarly = kBits != 0 && kGroup != kDepth;

/// A lane's part of its two rows in each slab.
struct Stage {
    unsigned words[kSlabs * 2][4];
    Levels levels[kSlabs * 2];
};

__device__ inline int positionAt(int turn) {
    return turn * kTurnWeights + (threadIdx.x / kWarpSize * 4 + lane() % 4) * kLaneWeights;
}

__device__ inline void fetch(Stage& stage, UInt8 const* const (&rows)[kSlabs * 2], int turn) {
    int const position = positionAt(turn);
#pragma unroll
    for (int row = 0; row < kSlabs * 2; ++row) {
        unsigned(&words)[4] = stage.words[row];
        words[0] = words[1] = words[2] = words[3] = 0;
        stage.levels[row] = {};
        if (position < kDepth) {
            asm volatile("ld.global.nc.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
                         : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                         : "l"(rows[row] + position / kLaneWeights * 16));
            stage.levels[row] = levelsAt(rows[row], position);
        }
    }
}

__device__ inline unsigned pairOf(float number) { return narrowPair<Element>(number, number); }

__device__ inline unsigned multiplyAddPairs(unsigned left, unsigned right, unsigned addend) {
    unsigned result;
    if constexpr (kSame<Element, Float16>) {
        asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(left), "r"(right), "r"(addend));
    } else {
        asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(left), "r"(right), "r"(addend));
    }
    return result;
}

/// Weights 2 * pair and the next of a lane's, as Elements.
__device__ inline unsigned decode(unsigned const (&words)[4], Levels levels, int pair) {
    constexpr bool kIsHalf = kSame<Element, Float16>;
    unsigned const word = words[pair / 2 % 4];
    if constexpr (kBits == 0) {
        return words[pair];
    } else if constexpr (kIsFloat8) {
        // Moved into place, the fields are right but for the exponent's bias.
        unsigned const spread = __byte_perm(word, 0, pair % 2 == 0 ? 0x1404 : 0x3424);
        unsigned const moved = (spread & 0x80008000U) | (spread & 0x7f007f00U) >> (kIsHalf ? 1 : 4);
        return multiplyAddPairs(moved, pairOf(kIsHalf ? 0x1p8F : 0x1p120F), 0);
    } else if constexpr (kBits == 8) {
        // A code in the last bits of a power of two adds itself to that.
        auto const weightOf = [&](int byte) {
            float const level = __uint_as_float(__byte_perm(word, 0x4b000000, 0x7440 + byte)) - (0x1p23F + levels.zero);
            return kScalesEarly ? level * levels.scale : level;
        };
        return narrowPair<Element>(weightOf(pair % 2 * 2), weightOf(pair % 2 * 2 + 1));
    } else {
        unsigned const codes = __byte_perm(word >> pair / 8 * 4, 0, pair % 2 == 0 ? 0x4140 : 0x4342) & 0x000f000fU;
        unsigned const level = multiplyAddPairs(codes | (kIsHalf ? 0x64006400U : 0x43004300U), pairOf(1),
                                                pairOf((kIsHalf ? -1024 : -128) - levels.zero));
        return kScalesEarly ? multiplyAddPairs(level, pairOf(levels.scale), 0) : level;
    }
}

using Sums = float[kSlabs][kTiles][4];

__device__ inline void multiply(Sums& sums, Stage const& stage, Arguments const& a, Index firstToken, int turn) {
    int const position = positionAt(turn);
#pragma unroll
    for (int eighth = 0; eighth < kLaneWeights / 8; ++eighth) {
        uint4 x[kTiles] = {};
#pragma unroll
        for (int tile = 0; tile < kTiles; ++tile) {
            if (Index const token = firstToken + tile * 8 + lane() / 4; token < a.tokens() && position < kDepth) {
                x[tile] = *reinterpret_cast<uint4 const*>(a.x().address(token, position + eighth * 8));
            }
        }
#pragma unroll
        for (int step = 0; step < kSlabs * 2; ++step) {
            int const slab = step / 2;
            Operand16 weights;
#pragma unroll
            for (int part = 0; part < 4; ++part) {
                int const row = slab * 2 + part % 2;
                weights[part] = decode(stage.words[row], stage.levels[row], eighth * 4 + step % 2 * 2 + part / 2);
            }
#pragma unroll
            for (int tile = 0; tile < kTiles; ++tile) {
                multiplyAdd<Element>(sums[slab][tile], weights, step % 2 == 0 ? x[tile].x : x[tile].z,
                                     step % 2 == 0 ? x[tile].y : x[tile].w);
            }
        }
    }
}

/// Adds up the warps' sums, and stores them through the epilogue.
__device__ inline void finish(Sums const& sums, Arguments const& a, Index firstToken, int firstColumn) {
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
    for (int item = threadIdx.x; item < kTiles * 8 * kWidth; item += kThreads) {
        Index const token = firstToken + item / kWidth;
        int const column = firstColumn + item % kWidth;
        if (token < a.tokens() && column < kColumns) {
            float sum = 0;
#pragma unroll
            for (int warp = 0; warp < kWarps; ++warp) {
                sum += ofWarps[warp][item / kWidth][item % kWidth];
            }
            sum *= kScalesEarly ? 1 : levelsAt(weightRow(a, column), 0).scale;
            a.y().store(a.epilogue<1>(token, column)(splat<1>(sum)), token, column);
        }
    }
}

KILN_KERNEL(linear_mma) {
    // Blocks with the same weights are neighbours, and so find them in L2.
    Index const tokenBlocks = (a.tokens() + int(kTiles) * 8 - 1) / (int(kTiles) * 8);
    Index const firstToken = Index(blockIdx.x) % tokenBlocks * int(kTiles) * 8;
    int const firstColumn = int(blockIdx.x / tokenBlocks) * kSlabs * 16;
    UInt8 const* rows[kSlabs * 2];
#pragma unroll
    for (int row = 0; row < kSlabs * 2; ++row) {
        rows[row] = weightRow(a, firstColumn + row * 8 + lane() / 4);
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
    finish(sums, a, firstToken, firstColumn);
}
