// A linear node without tensor cores, for any types and depth. A warp sums one row of weights against kTokens tokens,
// and each lane takes kWidth neighbouring weights at a time. Bound by memory for few tokens, else by reading x from L1.
#pragma once

#include "weight_rows.cuh"

__device__ inline Pack<float, kWidth> weightsAt(UInt8 const* row, int position) {
    if constexpr (kBits == 0) {
        return convertPack<float>(loadPack<kWidth>(reinterpret_cast<Weight const*>(row) + position));
    } else {
        Levels const levels = levelsAt(row, position);
        auto const codes = loadPack<kWidth>(row + (kBits == 8 ? position : position / 32 * 16 + position % 16));
        Pack<float, kWidth> weights;
#pragma unroll
        for (int index = 0; index < kWidth; ++index) {
            UInt8 const code = kBits == 8 ? codes[index] : codes[index] >> position % 32 / 16 * 4 & 15;
            weights[index] = (kIsFloat8 ? widen(Float8{code}) : convert<float>(code) - levels.zero) * levels.scale;
        }
        return weights;
    }
}

KILN_KERNEL(linear_direct) {
    beginKernel();
    Index const tokenBlocks = (a.tokens() + int(kTokens) - 1) / int(kTokens);
    Index const firstToken = Index(blockIdx.x) % tokenBlocks * int(kTokens);
    int const column = int(blockIdx.x / tokenBlocks) * (kThreads / kWarpSize) + threadIdx.x / kWarpSize;
    int const lane = threadIdx.x % kWarpSize;
    UInt8 const* const row = weightRow(a, column);
    float sums[kTokens] = {};
#pragma unroll 4
    for (int position = lane * kWidth; position < kDepth; position += kWarpSize * kWidth) {
        Pack<float, kWidth> const weights = weightsAt(row, position);
#pragma unroll
        for (int token = 0; token < kTokens; ++token) {
            auto const x = convertPack<float>(a.x().load<kWidth>(min(firstToken + token, a.tokens() - 1), position));
#pragma unroll
            for (int index = 0; index < kWidth; ++index) {
                sums[token] = fmaf(weights[index], x[index], sums[token]);
            }
        }
    }
    float own = 0;
#pragma unroll
    for (int token = 0; token < kTokens; ++token) {
#pragma unroll
        for (int distance = 1; distance < kWarpSize; distance *= 2) {
            sums[token] += __shfl_xor_sync(kWholeWarp, sums[token], distance);
        }
        own = lane == token ? sums[token] : own;
    }
    if (Index const token = firstToken + lane; lane < kTokens && token < a.tokens() && column < kColumns) {
        a.y().store(a.epilogue<1>(token, column)(splat<1>(own)), token, column);
    }
}
