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
    /// A word is four bytes, whose products are first added two by two in 16 bits, where they would saturate.
    kShortSums,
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

/// The part of a panel that stays in the L1 cache while the rows of A pass it.
///
/// Its rows are panelWidth() wide. The first is added to the sums, and the words' weights follow, in three groups.
/// For short sums the words are sorted into those by what their weights allow with any input. Otherwise they are in
/// order, and all but a lone last one are twins.
struct ByteSlice {
    static constexpr int64_t kMaxWords = 256;

    /// In a row of A.
    int32_t firstWord;
    /// These go two at a time. Their weights are so small that they can share their short sums.
    int32_t twinWords;
    int32_t plainWords;
    /// A pair of large weights with one sign would overflow. So one is negated and meets 255 - input, and the first
    /// row makes up for that. A second row after the weights has the bits to flip.
    int32_t flippedWords;
    /// In words, from this header.
    int32_t rowsOffset;
    int32_t size;
    bool isLast;

    /// Each word's place after `firstWord`.
    uint8_t const* places() const { return reinterpret_cast<uint8_t const*>(this + 1); }
    int32_t const* rows() const { return reinterpret_cast<int32_t const*>(this) + rowsOffset; }
    ByteSlice const* next() const {
        return reinterpret_cast<ByteSlice const*>(reinterpret_cast<int32_t const*>(this) + size);
    }
};

struct BytePanel {
    /// In bytes, from this header.
    int64_t offset;

    ByteSlice const* slices() const {
        return reinterpret_cast<ByteSlice const*>(reinterpret_cast<char const*>(this) + offset);
    }
};

/// The weight of a step and a column is `from[steps[step] + column * columnStride]`.
struct ByteColumns {
    int8_t const* from;
    Span<int64_t> steps;
    int64_t columnStride;
    int64_t count;
};

/// Gives a BytePanel for each of `panels`, and then their slices.
std::vector<int32_t> packBytePanels(Span<ByteColumns> panels, Type inputType, int threads);

} // namespace kiln::cpu
