// A warp's product of kSlabs x 16 rows and kColumns packed columns with mma.sync, 32 bytes deep at a time.
#pragma once

#include "corrected.cuh"
#include "gemm_epilogue.cuh"

/// `weights` is the warp's first column in a panel of swizzled() columns, and `chunk` the first of two to take. In
/// FP32, the panel of the corrections lies `panelBytes` further on.
__device__ inline void multiplyChunks(Sums& sums, Operand16 (&rows)[kSlabs], char const* weights, int panelBytes,
                                      int chunk) {
    Operand16 rowCorrections[kSlabs];
    if constexpr (kSame<Element, Float32>) {
#pragma unroll
        for (int slab = 0; slab < kSlabs; ++slab) {
            splitOperand(rows[slab], rowCorrections[slab]);
        }
    }
    char const* const own = weights + swizzled<kStepBytes>(lane() % 8 + lane() / 16 * 8, chunk + lane() / 8 % 2);
#pragma unroll
    for (int sixteen = 0; sixteen < kColumns / 16; ++sixteen) {
        Operand16 columns[kPanels];
#pragma unroll
        for (int panel = 0; panel < kPanels; ++panel) {
            loadMatrices(columns[panel], own + sixteen * 16 * kStepBytes + panel * panelBytes);
        }
#pragma unroll
        for (int item = 0; item < 2 * kSlabs; ++item) {
            int const slab = item / 2;
            int const first = item % 2 * 2;
            if constexpr (auto& sum = sums[slab][sixteen * 2 + item % 2]; kPanels > 1) {
                addCorrected(sum, rows[slab], rowCorrections[slab], columns[0] + first, columns[kPanels - 1] + first);
            } else {
                multiplyAdd<Element>(sum, rows[slab], columns[0][first], columns[0][first + 1]);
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
