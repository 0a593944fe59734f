// The packed weights of a product of bytes.
//
// They lie as gemm.h's panels do, over 32-bit words that each hold several steps of the depth. How many, and what else
// a panel holds, depends on how the processor multiplies bytes.
#pragma once

#include <kiln/abi/base.h>

#include <vector>

namespace kiln::cpu {

enum class ByteMethod : int32_t {
    /// A word is two 16-bit integers.
    kWidened,
    /// A word is four bytes, which one instruction multiplies and adds: VNNI, or Arm's dot products.
    kDotProducts,
    /// A word is four bytes, whose products are first added two by two in 16 bits. Weights that could overflow those
    /// are cut down, and what was cut off is multiplied in extra steps. Trained weights need few.
    kShortSums,
    /// The same, with the short sums of two words added in 16 bits too. A panel with small weights takes this.
    kDoubleShortSums,
};

/// What this processor's kernels read.
struct ByteFormat {
    ByteMethod method;
    /// Of the bytes in A, unless they are widened.
    Type rowType;

    bool isWidened() const { return method == ByteMethod::kWidened; }
    int64_t stepsOfAWord() const { return isWidened() ? 2 : 4; }
    /// The words in a row of A.
    int64_t wordsFor(int64_t depth) const { return (depth + stepsOfAWord() - 1) / stepsOfAWord(); }
    /// Whether bytes of this type are rows of A as they lie.
    bool takes(Type type) const { return !isWidened() && type == rowType; }
};

ByteFormat byteFormat();

/// Its rows are panelWidth() wide. The first is what the sums start from, and one for each word follows. Then come the
/// extra steps of the left half and those of the right: for each, the number of its word and half a row.
struct BytePanel {
    ByteMethod method;
    int32_t extraSteps[2];
    /// In words, from this header.
    int64_t offset;

    int32_t const* rows() const { return reinterpret_cast<int32_t const*>(this) + offset; }
};

/// The weight of a step and a column is `from[steps[step] + column * columnStride]`.
struct ByteColumns {
    int8_t const* from;
    Span<int64_t> steps;
    int64_t columnStride;
    int64_t count;
};

/// Gives a BytePanel for each of `panels`, and then their rows.
std::vector<int32_t> packBytePanels(Span<ByteColumns> panels, Type inputType, int threads);

} // namespace kiln::cpu
