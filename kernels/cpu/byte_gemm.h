// The matrix product of bytes, with exact sums.
//
// It is tiled as gemm.h's, over the words of byte_panels.h, but with 4 rows on AVX2. The integer multipliers bound it,
// at a little over twice the rate of floats there, or four times with dot products.
#pragma once

#include "kernels/cpu/byte_panels.h"
#include "kernels/cpu/chain.h"

namespace kiln::cpu {

/// Beyond this, a sum could leave int32.
constexpr int64_t kDeepestByteProduct = INT32_MAX / (255 * 128);

/// Turns rows of `depth` bytes that the ByteFormat does not take into rows of A. Strides are in bytes.
void prepareBytes(void const* from, int64_t fromStride, Type type, int64_t rows, int64_t depth, uint8_t* to,
                  int64_t toStride);

struct ByteProduct {
    uint8_t const* a;
    int64_t aRowStride;
    /// Those of the block's columns.
    BytePanel const* panels;
    /// Only for prefetching: where the block's results will go in the end, their size, and the bytes from row to row.
    char const* results;
    int64_t resultBytes;
    int64_t resultStride;
};

/// Fills a block with the sums as floats, in whole vectors. On the calling thread.
void multiplyBytes(ByteProduct const& product, SumBlock const& block);

} // namespace kiln::cpu
