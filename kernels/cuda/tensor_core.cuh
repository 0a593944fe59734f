// The instructions that feed and drive the tensor cores of sm_80 and newer, a warp at a time.
#pragma once

#include "prelude.cuh"

__device__ inline int lane() { return threadIdx.x % kWarpSize; }
/// The shuffle tells the compiler that branches on it are taken by whole warps.
__device__ inline int warpNumber() { return __shfl_sync(kWholeWarp, threadIdx.x / kWarpSize, 0); }
__device__ inline unsigned sharedAddress(void const* pointer) { return __cvta_generic_to_shared(pointer); }

/// The offset of a row's 16-byte chunk in a panel whose rows are kRowBytes long: 32, 64 or 128. The permutation
/// spreads any eight rows over all banks, and is the one that wgmma reads and the TMA writes.
template <int kRowBytes>
__device__ int swizzled(int row, int chunk) {
    return row * kRowBytes + ((chunk ^ row / (128 / kRowBytes)) & (kRowBytes / 16 - 1)) * 16;
}

/// Starts to copy one aligned chunk, or to fill it with zeros.
__device__ inline void copyChunk(char* to, void const* from, bool exists = true) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(sharedAddress(to)), "l"(from),
                 "r"(exists ? 16 : 0));
}

__device__ inline void commitCopies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/// Waits for all of this thread's groups of copies but the last `kPending`.
template <int kPending>
__device__ inline void awaitCopies() {
    asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

/// A warp's 16 x kColumns matrix in the tensor cores' layout. Lane l holds, of each 8 columns, columns 2 * (l % 4)
/// and the next: in [0] and [1] for row l / 4, and in [2] and [3] for the row 8 below it.
template <int kColumns, typename Sum = float>
using Fragment = Sum[kColumns / 8][4];

/// An operand of 16 rows by 32 bytes, or two of 8 rows.
using Operand16 = unsigned[4];

__device__ inline void loadMatrices(Operand16& to, char const* row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(sharedAddress(row)));
}

/// Half of that, from the rows that the first 16 lanes give.
__device__ inline void loadMatrices(unsigned (&to)[2], char const* row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
                 : "=r"(to[0]), "=r"(to[1])
                 : "r"(sharedAddress(row)));
}

__device__ inline void loadTransposed(Operand16& to, char const* row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(sharedAddress(row)));
}

#define KILN_MMA(form, constraint)                                                                                     \
    asm("mma.sync.aligned." form " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                    \
        : constraint(sum[0]), constraint(sum[1]), constraint(sum[2]), constraint(sum[3])                               \
        : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right0), "r"(right1))

/// Both operands are of type Left, but that the right one is signed where Left is UInt8. Float32 stands for TF32.
template <typename Left, typename Sum>
__device__ void multiplyAdd(Sum (&sum)[4], Operand16 const& left, unsigned right0, unsigned right1) {
    if constexpr (kSame<Left, Float16>) {
        KILN_MMA("m16n8k16.row.col.f32.f16.f16.f32", "+f");
    } else if constexpr (kSame<Left, BFloat16>) {
        KILN_MMA("m16n8k16.row.col.f32.bf16.bf16.f32", "+f");
    } else if constexpr (kSame<Left, Float32>) {
        KILN_MMA("m16n8k8.row.col.f32.tf32.tf32.f32", "+f");
    } else if constexpr (kSame<Left, Float8>) {
        KILN_MMA("m16n8k32.row.col.f32.e4m3.e4m3.f32", "+f");
    } else if constexpr (kSame<Left, Int8>) {
        KILN_MMA("m16n8k32.row.col.s32.s8.s8.s32", "+r");
    } else {
        KILN_MMA("m16n8k32.row.col.s32.u8.s8.s32", "+r");
    }
}
