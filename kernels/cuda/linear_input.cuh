// Reads whole rows of a linear node's x, and normalises them where the node asks for that.
#pragma once

#include "tensor_core.cuh"

/// Among the block's first kCount threads.
template <int kCount>
__device__ void syncFirstThreads() {
    asm volatile("bar.sync 1, %0;" ::"n"(kCount) : "memory");
}

/// The block's first kWarps warps await the previous kernel, and call put(token, position, elements) for each eight
/// elements of kTokens rows. Past kDepth and up to kLength, those are zeros. `squares` is shared memory.
template <int kWarps, int kTokens, int kLength, typename Fused, typename Put>
__device__ void readRows(Fused const& a, Index firstToken, float (&squares)[kTokens][kWarps], Put put) {
    constexpr int kStride = kWarps * kWarpSize * 8;
    constexpr int kOwn = (kLength + kStride - 1) / kStride;
    auto const positionOf = [](int own) { return own * kStride + int(threadIdx.x) * 8; };
    [[maybe_unused]] Pack<float, 8> gains[kOwn] = {};
    if constexpr (kNormalizes) {
#pragma unroll
        for (int own = 0; own < kOwn; ++own) {
            if (positionOf(own) < kDepth) {
                gains[own] = convertPack<float>(a.gains().template load<8>(positionOf(own)));
            }
        }
    }
    awaitInputs();
    Pack<typename decltype(a.x())::Stored, 8> rows[kTokens][kOwn] = {};
#pragma unroll
    for (int item = 0; item < kTokens * kOwn; ++item) {
        if (positionOf(item % kOwn) < kDepth) {
            Index const token = min(firstToken + item / kOwn, a.tokens() - 1);
            rows[item / kOwn][item % kOwn] = a.x().template load<8>(token, positionOf(item % kOwn));
        }
    }
    if constexpr (kNormalizes) {
#pragma unroll
        for (int token = 0; token < kTokens; ++token) {
            float sum = 0;
#pragma unroll
            for (int item = 0; item < kOwn * 8; ++item) {
                float const element = widen(rows[token][item / 8][item % 8]);
                sum = fmaf(element, element, sum);
            }
#pragma unroll
            for (int distance = 1; distance < kWarpSize; distance *= 2) {
                sum += __shfl_xor_sync(kWholeWarp, sum, distance);
            }
            if (lane() == 0) {
                squares[token][threadIdx.x / kWarpSize] = sum;
            }
        }
        syncFirstThreads<kWarps * kWarpSize>();
    }
#pragma unroll
    for (int item = 0; item < kTokens * kOwn; ++item) {
        int const token = item / kOwn;
        int const own = item % kOwn;
        if (positionOf(own) >= kLength) {
            continue;
        }
        if constexpr (kNormalizes) {
            float sum = 0;
#pragma unroll
            for (float const part : squares[token]) {
                sum += part;
            }
            float const factor = rsqrtf(sum * (1.0F / kDepth) + float(kEpsilon));
            Pack<float, 8> wide = widen(rows[token][own]);
#pragma unroll
            for (int index = 0; index < 8; ++index) {
                wide[index] = wide[index] * factor * gains[own][index];
            }
            put(token, positionOf(own), a.normalized().narrow(wide));
        } else {
            put(token, positionOf(own), rows[token][own]);
        }
    }
}
