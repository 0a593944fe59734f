// Paged attention without tensor cores, for any types and sizes. A warp takes one head, a key at a time, with the
// features across its lanes. Bound by the latency of its loads and shuffles.
#pragma once

#include "paged.cuh"

constexpr int kOwnFeatures = (kFeatures + kWarpSize - 1) / kWarpSize;

KILN_KERNEL(paged_direct) {
    beginKernel();
    int const lane = threadIdx.x % kWarpSize;
    Pack<Index, 3> const at =
        unflatten(Index(blockIdx.x) * (kThreads / kWarpSize) + threadIdx.x / kWarpSize, a.warps());
    Index const token = at[0];
    Index const head = at[1];
    if (token >= a.warps()[0]) {
        return;
    }
    int const sequence = a.sequences().get(token);
    int const position = a.positions().get(token);
    Stretch const keys = checkedKeys(a, sequence, position, position);
    Stretch const pages = pagesOfSplit(keys, at[2], a.warps()[2]);
    auto const featureOf = [&](Element const* row, int own) {
        return own * kWarpSize + lane < kFeatures ? widen(row[own * kWarpSize + lane]) : 0.0F;
    };
    float query[kOwnFeatures];
    float mixed[kOwnFeatures] = {};
#pragma unroll
    for (int own = 0; own < kOwnFeatures; ++own) {
        query[own] = own * kWarpSize + lane < kFeatures ? a.q().get(token, head, own * kWarpSize + lane) : 0.0F;
    }
    float greatest = -infinity();
    float total = 0;
    for (int number = pages.first; number < pages.end; ++number) {
        Element const* const page = keysOf(a, sequence, number, head / int(kGroupHeads));
        int const start = number * kPageTokens;
        for (int key = max(keys.first - start, 0); page != nullptr && key < min(keys.end - start, int(kPageTokens));
             ++key) {
            float score = 0;
            float value[kOwnFeatures];
#pragma unroll
            for (int own = 0; own < kOwnFeatures; ++own) {
                score = fmaf(query[own], featureOf(page + key * kFeatures, own), score);
                value[own] = featureOf(page + kValuesOffset + key * kFeatures, own);
            }
#pragma unroll
            for (int distance = 1; distance < kWarpSize; distance *= 2) {
                score += __shfl_xor_sync(kWholeWarp, score, distance);
            }
            score *= float(kScoreScale * kLog2E);
            float const earlier = greatest;
            greatest = fmaxf(greatest, score);
            float const kept = exp2f(earlier - shiftFor(greatest));
            float const weight = exp2f(score - shiftFor(greatest));
            total = total * kept + weight;
#pragma unroll
            for (int own = 0; own < kOwnFeatures; ++own) {
                mixed[own] = mixed[own] * kept + weight * value[own];
            }
        }
    }
    if (lane == 0) {
        storePack(a.totals().address(token, head, at[2], 0), Pack<float, 2>{{greatest, total}});
    }
#pragma unroll
    for (int own = 0; own < kOwnFeatures; ++own) {
        if (own * kWarpSize + lane < kFeatures) {
            *a.parts().address(token, head, at[2], own * kWarpSize + lane) = mixed[own];
        }
    }
}
