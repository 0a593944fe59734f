// A warp's product of kSlabs x 16 rows and kColumns packed columns with mma.sync, 32 bytes deep at a time.
#pragma once

#include "corrected.cuh"
#include "gemm_epilogue.cuh"

/// The lane's row of the first 16 columns, for loadMatrices().
__device__ inline char const* ownColumn(char const* weights, int chunk) {
    return weights + swizzled<kStepBytes>(lane() % 8 + lane() / 16 * 8, chunk + lane() / 8 % 2);
}

/// `weights` is the warp's first column in a panel of swizzled() columns, and `chunk` the first of two to take.
__device__ inline void multiplyChunks(Sums& sums, Operand16 const (&rows)[kSlabs], char const* weights, int chunk) {
    char const* const own = ownColumn(weights, chunk);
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

/// Likewise in FP32, as corrected.cuh describes. The panel of the corrections lies `panelBytes` further on.
__device__ inline void multiplyCorrected(Sums& sums, Operand16 (&rows)[kSlabs], char const* weights, int panelBytes,
                                         int chunk) {
    Operand16 rowCorrections[kSlabs];
#pragma unroll
    for (int slab = 0; slab < kSlabs; ++slab) {
        splitOperand(rows[slab], rowCorrections[slab]);
    }
    char const* const own = ownColumn(weights, chunk);
#pragma unroll
    for (int sixteen = 0; sixteen < kColumns / 16; ++sixteen) {
        Operand16 columns;
        Operand16 corrections;
        loadMatrices(columns, own + sixteen * 16 * kStepBytes);
        loadMatrices(corrections, own + sixteen * 16 * kStepBytes + panelBytes);
#pragma unroll
        for (int item = 0; item < 2 * kSlabs; ++item) {
            int const slab = item / 2;
            int const first = item % 2 * 2;
            float part[4] = {};
            multiplyAdd<BFloat16>(part, rowCorrections[slab], corrections[first], corrections[first + 1]);
            multiplyAdd<Float32>(part, rows[slab], columns[first], columns[first + 1]);
#pragma unroll
            for (int index = 0; index < 4; ++index) {
                sums[slab][sixteen * 2 + item % 2][index] += part[index];
            }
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
