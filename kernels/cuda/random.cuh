// Counter-based noise: a thread hashes the seed, the run's number and its own. The run's number is in device
// memory, where the last block to finish raises it, so that a recorded launch gives new values too.
// Bound by memory.
#pragma once

struct Counters {
    UInt64 runs;
    unsigned finishedBlocks;
};

/// The finaliser of SplitMix64.
__device__ inline UInt64 mix(UInt64 bits) {
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9ULL;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebULL;
    return bits ^ bits >> 31;
}

KILN_KERNEL(random, UInt64 seed, Counters* counters) {
    beginKernel();
    constexpr UInt64 kGolden = 0x9e3779b97f4a7c15ULL;
    UInt64 const run = counters->runs;
    UInt64 const bits = mix(mix(mix(seed + kGolden) + run) + kGolden * UInt64(globalThread()));
    float const uniform = float(bits >> 40) * 0x1p-24F;
    float const angle = float(bits & 0xffffff) * 0x1p-23F;
    if (globalThread() < a.count()) {
        a.y().set(kNormal ? sqrtf(-2 * logf(1 - uniform)) * cospif(angle) : uniform, globalThread());
    }
    __syncthreads();
    if (threadIdx.x == 0 && atomicInc(&counters->finishedBlocks, gridDim.x - 1) == gridDim.x - 1) {
        counters->runs = run + 1;
    }
}
