// Threads that share a row. A team has kTeam members, and kAbreast teams interleave, so that neighbouring
// threads read neighbouring rows where those are adjacent in memory. Up to a warp, a block holds several
// such groups; a larger group is the whole block.
#pragma once

constexpr int kGroupThreads = kTeam * kAbreast;

__device__ inline int teamMember() { return threadIdx.x / kAbreast % kTeam; }

/// In the last block it may lie past the last row. Such a team still takes part in teamReduce().
__device__ inline Index teamRow() {
    Index const group = Index(blockIdx.x) * (kThreads / kGroupThreads) + Index(threadIdx.x / kGroupThreads);
    return group * kAbreast + Index(threadIdx.x % kAbreast);
}

/// Gives every member the combination of all their values. Each call in a kernel needs its own kCall.
template <int kCall, typename T, typename Combine>
__device__ T teamReduce(T value, Combine combine) {
#pragma unroll
    for (int distance = kAbreast; distance < kGroupThreads && distance < kWarpSize; distance *= 2) {
        value = combine(value, shuffleFrom(value, threadIdx.x ^ distance));
    }
    if constexpr (kGroupThreads > kWarpSize) {
        __shared__ T ofWarps[kThreads / kWarpSize][kAbreast];
        if (threadIdx.x % kWarpSize < kAbreast) {
            ofWarps[threadIdx.x / kWarpSize][threadIdx.x % kAbreast] = value;
        }
        __syncthreads();
        value = ofWarps[0][threadIdx.x % kAbreast];
#pragma unroll 8
        for (int warp = 1; warp < kThreads / kWarpSize; ++warp) {
            value = combine(value, ofWarps[warp][threadIdx.x % kAbreast]);
        }
    }
    return value;
}

template <int kCall, typename T>
__device__ T teamSum(T value) {
    return teamReduce<kCall>(value, [](T left, T right) { return left + right; });
}
