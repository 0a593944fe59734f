// What surrounds wgmma, sm_90a's asynchronous product, which a group of four warps issues together.
#pragma once

#include "tensor_core.cuh"

/// A place in a panel of swizzled() rows, kept as wgmma reads it, so that moving it takes one addition.
template <int kRowBytes>
class Panel {
public:
    /// An operand whose rows run along the depth goes on `nextPanel` bytes later, once it is wider than a row.
    __device__ explicit Panel(char const* start, unsigned nextPanel = 16 * kEightRows)
        : mLowWord((sharedAddress(start) & 0x3ffffU) / 16 | nextPanel / 16 << 16) {}

    /// `count` times `bytes`, which is a multiple of 16, further on.
    __device__ Panel moved(int bytes, int count = 1) const {
        Panel panel = *this;
        panel.mLowWord += bytes / 16 * count;
        return panel;
    }
    __device__ UInt64 descriptor() const { return mLowWord | UInt64(kEightRows | kSwizzle << 30) << 32; }

private:
    static constexpr unsigned kEightRows = 8 * kRowBytes / 16;
    static constexpr unsigned kSwizzle = kRowBytes == 128 ? 1 : kRowBytes == 64 ? 2 : 3;

    unsigned mLowWord;
};

#define KILN_FOUR_SUMS(constraint, eight)                                                                              \
    constraint(sum[eight][0]), constraint(sum[eight][1]), constraint(sum[eight][2]), constraint(sum[eight][3])

/// Keeps the compiler from moving any use of `sum` across this point.
template <typename Sum, int kEights>
__device__ void pin(Sum (&sum)[kEights][4]) {
#pragma unroll
    for (int eight = 0; eight < kEights; ++eight) {
        if constexpr (kSame<Sum, float>) {
            asm volatile("" : KILN_FOUR_SUMS("+f", eight));
        } else {
            asm volatile("" : KILN_FOUR_SUMS("+r", eight));
        }
    }
}

/// Shows what this thread has written to shared memory to the products that start after the next barrier.
__device__ inline void publishToProducts() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

/// Goes between other uses of the registers and the first product into them.
__device__ inline void fenceProducts() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ inline void commitProducts() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

/// Waits for all of this warp's groups of products but the last `kPending`.
template <int kPending>
__device__ void awaitProducts() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}
