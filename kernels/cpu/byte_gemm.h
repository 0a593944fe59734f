// The matrix product of bytes, with exact sums.
//
// It is laid out as gemm.h's, over 32-bit words that each hold several steps of the depth. With VNNI or Arm's
// dot products a word is four bytes, and one instruction multiplies and adds them. Elsewhere it is two 16-bit integers:
// the instruction that takes bytes would saturate, and needs a second multiplication anyway. The integer multipliers
// bound it, at twice the rate of floats, or four times with whole bytes.
#pragma once

#include "kernels/cpu/chain.h"

namespace kiln::cpu {

/// Beyond this, a sum could leave int32.
constexpr int64_t kDeepestByteProduct = INT32_MAX / (255 * 128);

/// The words in a row of A.
int64_t wordsFor(int64_t depth);

/// The words that packed B takes. A panel is panelWidth() wide, and starts with a row of what its sums start from.
int64_t packedByteWords(int64_t depth, int64_t columns);

/// Packs one panel. The weight of a step and a column is `from[steps[step] + column * columnStride]`.
void packBytePanel(int8_t const* from, Span<int64_t> steps, int64_t columnStride, int64_t columns, Type inputType,
                   int32_t* to);

/// Turns rows of `depth` bytes into rows of A.
void prepareBytes(void const* from, int64_t fromStride, Type type, int64_t rows, int64_t depth, int32_t* to,
                  int64_t toStride);

struct ByteProduct {
    int32_t const* a;
    int64_t aRowStride;
    int32_t const* panels;
    /// Of a row of A.
    int64_t words;
};

/// Fills a block with the sums as floats, in whole vectors. On the calling thread.
void multiplyBytes(ByteProduct const& product, SumBlock const& block);

} // namespace kiln::cpu
