// Looks for infinities in a dense FP16 result that a vendor's kernel wrote, which neither saturates nor tells of an
// overflow. A thread has kPacks loads of 16 bytes in flight. Bound by L2, in which that kernel has left the result.
#pragma once

constexpr int kWidth = 8;

__device__ inline bool isInfinite(Float16 number) {
    return (kExcusesNegative ? number.bits : number.bits & 0x7fff) == 0x7c00;
}

KILN_KERNEL(overflow_watch) {
    beginKernel();
    bool isFound = false;
    Index const packs = a.count() / kWidth;
#pragma unroll
    for (int round = 0; round < kPacks; ++round) {
        if (Index const pack = (Index(blockIdx.x) * kPacks + round) * kThreads + threadIdx.x; pack < packs) {
            for (Float16 const number : a.y().load<kWidth>(pack * kWidth).lanes) {
                isFound |= isInfinite(number);
            }
        }
    }
    if (globalThread() < a.count() % kWidth) {
        isFound |= isInfinite(*a.y().address(packs * kWidth + globalThread()));
    }
    if (isFound) {
        raiseFault(a.fault());
    }
}
