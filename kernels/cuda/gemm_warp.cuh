// A warp's product of kSlabs x 16 rows and kColumns packed columns with mma.sync, 32 bytes deep at a time.
#pragma once

#include "gemm_epilogue.cuh"

/// `weights` is the warp's first column in a panel of swizzled() columns, and `chunk` the first of two to take.
__device__ inline void multiplyChunks(Sums& sums, Operand16 const (&rows)[kSlabs], char const* weights, int chunk) {
    char const* const own = weights + swizzled<kStepBytes>(lane() % 8 + lane() / 16 * 8, chunk + lane() / 8 % 2);
#pragma unroll
    for (int sixteen = 0; sixteen < kColumns / 16; ++sixteen) {
        Operand16 columns;
        loadMatrices(columns, own + sixteen * 16 * kStepBytes);
#pragma unroll
        for (int slab = 0; slab < kSlabs; ++slab) {
            multiplyAdd<Element>(sums[slab][sixteen * 2], rows[slab], columns[0], columns[1]);
            multiplyAdd<Element>(sums[slab][sixteen * 2 + 1], rows[slab], columns[2], columns[3]);
        }
    }
}

/// The whole block starts to copy kBytes of packed weights.
template <int kBytes>
__device__ void copyWeights(char* to, char const* from) {
#pragma unroll
    for (int first = 0; first < kBytes; first += kThreads * 16) {
        if (int const offset = first + threadIdx.x * 16; first + kThreads * 16 <= kBytes || offset < kBytes) {
            copyChunk(to + offset, from + offset);
        }
    }
}
