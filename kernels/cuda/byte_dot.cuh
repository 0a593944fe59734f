#pragma once

#include "prelude.cuh"

/// Adds the products of four Bytes with four signed weights.
template <typename Byte>
__device__ int addDot(int sum, unsigned bytes, int weights) {
    if constexpr (kSame<Byte, Int8>) {
        asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(bytes), "r"(weights));
    } else {
        asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(bytes), "r"(weights));
    }
    return sum;
}
