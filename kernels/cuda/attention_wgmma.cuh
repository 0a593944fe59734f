// Attention's two products on sm_90a: four warps multiply 64 queries by 64 keys or value columns at a time, and so
// read shared memory a quarter as often as with mma.sync. The softmax between the products then bounds the speed.
#pragma once

#include "attention_mma.cuh"
#include "warpgroup.cuh"

/// Starts a 64 x 64 x 16 product. `kTransposed` says that the panel's rows run along the sum.
template <int kTransposed>
__device__ inline void startProduct(float (*sum)[4], Operand16 const& left, char const* right, bool adds) {
    asm volatile("{ .reg .pred adds; setp.ne.b32 adds, %37, 0;\n"
                 "wgmma.mma_async.sync.aligned.m64n64k16.f32." PTX_ELEMENT "." PTX_ELEMENT
                 " {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21,"
                 " %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, {%32, %33, %34, %35}, %36, adds, 1, 1, %38; }"
                 : KILN_FOUR_SUMS("+f", 0), KILN_FOUR_SUMS("+f", 1), KILN_FOUR_SUMS("+f", 2), KILN_FOUR_SUMS("+f", 3),
                   KILN_FOUR_SUMS("+f", 4), KILN_FOUR_SUMS("+f", 5), KILN_FOUR_SUMS("+f", 6), KILN_FOUR_SUMS("+f", 7)
                 : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "l"(Panel<128>(right).descriptor()),
                   "r"(int{adds}), "n"(kTransposed));
}

template <int kColumns>
__device__ inline void beginProducts(Fragment<kColumns>& sum) {
    pin(sum);
    fenceProducts();
}

template <int kColumns>
__device__ inline void finishProducts(Fragment<kColumns>& sum) {
    commitProducts();
    awaitProducts<0>();
    pin(sum);
}

struct WgmmaProducts : MmaProducts {
    static constexpr int kTeamQueries = 64;

    /// wgmma reads shared memory by another path than the one that the copies wrote it by.
    __device__ static void publishCopies() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

    template <int kKeys>
    __device__ void score(KeyTile keys, Fragment<kKeys>& scores) const {
        if constexpr (kKeys < 64) {
            MmaProducts::score<kKeys>(keys, scores);
        } else {
            beginProducts<kKeys>(scores);
#pragma unroll
            for (int step = 0; step < kHeadColumns / 16; ++step) {
#pragma unroll
                for (int key = 0; key < kKeys; key += 64) {
                    startProduct<0>(scores + key / 8, queries[step], keys.at(key, step * 2), step > 0);
                }
            }
            finishProducts<kKeys>(scores);
        }
    }

    template <int kKeys>
    __device__ void accumulate(Fragment<kKeys> const& weights, ValueTile values, Fragment<kValueColumns>& sums) const {
        Operand16 narrowed[kKeys / 16];
        narrow<kKeys>(weights, narrowed);
        pin(narrowed);
        beginProducts<kValueColumns>(sums);
#pragma unroll
        for (int step = 0; step < kKeys / 16; ++step) {
#pragma unroll
            for (int panel = 0; panel < ValueTile::kPanels; ++panel) {
                startProduct<1>(sums + panel * 8, narrowed[step], values.at(step * 16, panel * 8), true);
            }
        }
        finishProducts<kValueColumns>(sums);
    }
};
