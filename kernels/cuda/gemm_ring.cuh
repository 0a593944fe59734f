// The barriers of a ring in shared memory, which one thread has the TMA fill for all of kWarpGroups warpgroups.
#pragma once

#include "tma.cuh"

constexpr int kConsumerWarps = 4 * kWarpGroups;

/// Position n of a ring is its stage n % kCount.
template <int kCount>
struct RingBarriers {
    Barrier filled[kCount];
    Barrier emptied[kCount];

    __device__ void initialize() {
        if (threadIdx.x < kCount) {
            filled[threadIdx.x].initialize(1);
            emptied[threadIdx.x].initialize(kConsumerWarps);
        }
    }
    /// Waits for room, and gives the barrier that `bytes` must then arrive at.
    __device__ Barrier& reserve(unsigned position, int bytes) {
        emptied[position % kCount].await(position / kCount - 1);
        filled[position % kCount].arriveExpecting(bytes);
        return filled[position % kCount];
    }
    __device__ void await(unsigned position) { filled[position % kCount].await(position / kCount); }
    __device__ void release(unsigned position) {
        if (lane() == 0) {
            emptied[position % kCount].arrive();
        }
    }
};
