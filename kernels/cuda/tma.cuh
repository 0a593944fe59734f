// sm_90's bulk copies into shared memory, the barriers that they complete, and clusters of blocks.
#pragma once

#include "tensor_core.cuh"

/// Made by backends/cuda/tensor_map.h.
struct alignas(64) TensorMap {
    char opaque[128];
};

/// True in one lane of the warp. Unlike a test of the lane's number, it lets the compiler use uniform registers.
__device__ inline bool isElected() {
    int elected;
    asm volatile("{ .reg .pred one; elect.sync _|one, 0xffffffff; selp.b32 %0, 1, 0, one; }" : "=r"(elected));
    return elected != 0;
}

__device__ inline int clusterRank() {
    int rank;
    asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
    return rank;
}

__device__ inline int clusterSize() {
    int size;
    asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(size));
    return size;
}

__device__ inline int dynamicSharedBytes() {
    int bytes;
    asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(bytes));
    return bytes;
}

/// Like clusterAddress(), but for ordinary loads.
template <typename T>
__device__ T const* inBlock(int rank, T const* own) {
    T const* other;
    asm("mapa.u64 %0, %1, %2;" : "=l"(other) : "l"(own), "r"(rank));
    return other;
}

/// Where the block `rank` of the cluster keeps what this one keeps at `own`.
__device__ inline unsigned clusterAddress(void const* own, int rank) {
    unsigned address;
    asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(sharedAddress(own)), "r"(rank));
    return address;
}

/// All threads of the cluster call it. It orders no memory but the barriers that were published before it.
__device__ inline void syncCluster() {
    asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
}

/// Likewise, but what any thread wrote before it, all can read after it.
__device__ inline void shareWithCluster() {
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

/// Lives in shared memory. A phase ends when all arrivals and all expected bytes have come.
struct Barrier {
    UInt64 state;

    __device__ void initialize(int arrivals) {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(sharedAddress(this)), "r"(arrivals) : "memory");
    }
    /// Shows this thread's initialised barriers to the TMA and the cluster.
    __device__ static void publish() {
        asm volatile("fence.mbarrier_init.release.cluster; fence.proxy.async.shared::cta;" ::: "memory");
    }

    __device__ void arrive() {
        asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(sharedAddress(this)) : "memory");
    }
    __device__ void arriveExpecting(int bytes) {
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(sharedAddress(this)), "r"(bytes)
                     : "memory");
    }

    /// Waits for the end of `phase`, which is the current one or the one before. Phase -1 has always ended.
    __device__ void await(unsigned phase) {
        asm volatile("{ .reg .pred ended; again:\n"
                     "mbarrier.try_wait.parity.shared::cta.b64 ended, [%0], %1;\n"
                     "@!ended bra again; }" ::"r"(sharedAddress(this)),
                     "r"(phase & 1)
                     : "memory");
    }
};

__device__ inline void prefetchMap(TensorMap const& map) { asm volatile("prefetch.tensormap [%0];" ::"l"(&map)); }

__device__ inline void prefetchToL2(void const* from, int bytes) {
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "r"(bytes));
}

/// Just the line of the cache that holds it.
__device__ inline void prefetchToL2(void const* address) { asm volatile("prefetch.global.L2 [%0];" ::"l"(address)); }

__device__ inline void copyBytes(char* to, void const* from, int bytes, Barrier& barrier) {
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(
                     sharedAddress(to)),
                 "l"(from), "r"(bytes), "r"(sharedAddress(&barrier))
                 : "memory");
}

/// What lies outside the matrix becomes zero. With kEvictsFirst, L2 gives up the box before anything else; without,
/// no policy is named, as even evict_normal slows a product down.
template <bool kEvictsFirst>
__device__ void copyBox(char* to, TensorMap const& map, int row, int column, Barrier& barrier) {
    if constexpr (kEvictsFirst) {
        UInt64 policy;
        asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
        asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
                     " [%0], [%1, {%2, %3}], [%4], %5;" ::"r"(sharedAddress(to)),
                     "l"(&map), "r"(column), "r"(row), "r"(sharedAddress(&barrier)), "l"(policy)
                     : "memory");
    } else {
        asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
                     " [%0], [%1, {%2, %3}], [%4];" ::"r"(sharedAddress(to)),
                     "l"(&map), "r"(column), "r"(row), "r"(sharedAddress(&barrier))
                     : "memory");
    }
}

/// A row for each window from the one whose first pixel is `corner` on, which may lie in the padding: the channels of
/// the window's pixel at `offset`. The outermost axis comes first.
template <int kRank>
__device__ void copyPixels(char* to, TensorMap const& map, int image, Pack<int, kRank> corner,
                           Pack<short, kRank> offset, int channel, Barrier& barrier) {
    if constexpr (kRank == 2) {
        asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes"
                     " [%0], [%1, {%2, %3, %4, %5}], [%6], {%7, %8};" ::"r"(sharedAddress(to)),
                     "l"(&map), "r"(channel), "r"(corner[1]), "r"(corner[0]), "r"(image), "r"(sharedAddress(&barrier)),
                     "h"(offset[1]), "h"(offset[0])
                     : "memory");
    } else if constexpr (kRank == 3) {
        asm volatile("cp.async.bulk.tensor.5d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes"
                     " [%0], [%1, {%2, %3, %4, %5, %6}], [%7], {%8, %9, %10};" ::"r"(sharedAddress(to)),
                     "l"(&map), "r"(channel), "r"(corner[2]), "r"(corner[1]), "r"(corner[0]), "r"(image),
                     "r"(sharedAddress(&barrier)), "h"(offset[2]), "h"(offset[1]), "h"(offset[0])
                     : "memory");
    }
}

/// 128 bytes of each token of one head, from `token` on. What lies outside the tensor becomes zero.
__device__ inline void copyTokens(char* to, TensorMap const& map, int batch, int head, int token, int column,
                                  Barrier& barrier) {
    asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
                 " [%0], [%1, {%2, %3, %4, %5}], [%6];" ::"r"(sharedAddress(to)),
                 "l"(&map), "r"(column), "r"(token), "r"(head), "r"(batch), "r"(sharedAddress(&barrier))
                 : "memory");
}

/// A box of one matrix of a batch. What lies outside that matrix becomes zero.
__device__ inline void copyItemBox(char* to, TensorMap const& map, Pack<int, 3> item, int row, int column,
                                   Barrier& barrier) {
    asm volatile("cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes"
                 " [%0], [%1, {%2, %3, %4, %5, %6}], [%7];" ::"r"(sharedAddress(to)),
                 "l"(&map), "r"(column), "r"(row), "r"(item[2]), "r"(item[1]), "r"(item[0]),
                 "r"(sharedAddress(&barrier))
                 : "memory");
}

/// A box of a map of PermutedColumns.
__device__ inline void copyColumns(char* to, TensorMap const& map, int band, int depth, Barrier& barrier) {
    asm volatile("cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes"
                 " [%0], [%1, {%2, %3, %3, %3, %4}], [%5];" ::"r"(sharedAddress(to)),
                 "l"(&map), "r"(depth), "r"(0), "r"(band), "r"(sharedAddress(&barrier))
                 : "memory");
}

/// It reads nothing into the kernel, so it may come before awaitInputs().
__device__ inline void prefetchColumns(TensorMap const& map, int band, int depth) {
    asm volatile("cp.async.bulk.prefetch.tensor.5d.L2.global [%0, {%1, %2, %2, %2, %3}];" ::"l"(&map), "r"(depth),
                 "r"(0), "r"(band));
}

/// Writes to `to` in the block `rank`, and counts the 16 bytes on that block's `barrier`.
__device__ inline void sendToBlock(int rank, void* to, uint4 word, Barrier& barrier) {
    asm volatile(
        "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%1, %2, %3, %4}, [%5];" ::"r"(
            clusterAddress(to, rank)),
        "r"(word.x), "r"(word.y), "r"(word.z), "r"(word.w), "r"(clusterAddress(&barrier, rank))
        : "memory");
}
