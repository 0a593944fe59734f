// From weights of 8 or 4 bits to the 16-bit operands of tensor cores, two at a time.
#pragma once

#include "weight_rows.cuh"

/// In 16 bytes of a row.
constexpr int kChunkWeights = kBits == 0 ? 8 : 128 / kBits;

__device__ inline unsigned pairOf(float number) { return narrowPair<Element>(number, number); }

__device__ inline unsigned multiplyAddPairs(unsigned left, unsigned right, unsigned addend) {
    unsigned result;
    if constexpr (kSame<Element, Float16>) {
        asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(left), "r"(right), "r"(addend));
    } else {
        asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(left), "r"(right), "r"(addend));
    }
    return result;
}

/// (word & mask) | others, for which the compiler would take two instructions, as each can hold only one literal.
__device__ inline unsigned maskedInto(unsigned word, unsigned mask, unsigned others) {
    unsigned result;
    asm("lop3.b32 %0, %1, %2, %3, 0xea;" : "=r"(result) : "r"(word), "r"(mask), "r"(others));
    return result;
}

/// The weights of bytes `first` and `first` + 2 of `word`, which are the cheapest to take together. With 4 bits, `half`
/// chooses within the bytes. Without kScales, the caller multiplies their sum by the scale.
template <bool kScales>
__device__ unsigned decodePair(unsigned word, int first, int half, Levels levels) {
    constexpr bool kIsHalf = kSame<Element, Float16>;
    if constexpr (kIsFloat8) {
        // With their signs extended and moved into place, the fields are right but for the exponent's bias.
        unsigned extended;
        asm("prmt.b32 %0, %1, 0, %2;" : "=r"(extended) : "r"(word), "r"(0xa280 + first * 0x1111));
        unsigned const moved = kIsHalf ? extended << 7 & 0xbf80bf80U : extended << 4 & 0x87f087f0U;
        return multiplyAddPairs(moved, pairOf(kIsHalf ? 0x1p8F : 0x1p120F), 0);
    } else if constexpr (kBits == 8) {
        // A code in the last bits of a power of two adds itself to that.
        auto const weightOf = [&](int byte) {
            float const level = __uint_as_float(__byte_perm(word, 0x4b000000, 0x7440 + byte)) - (0x1p23F + levels.zero);
            return kScales ? level * levels.scale : level;
        };
        return narrowPair<Element>(weightOf(first), weightOf(first + 2));
    } else {
        unsigned const raised = maskedInto(word >> (first * 8 + half * 4), 0x000f000fU, pairOf(kIsHalf ? 1024 : 128));
        unsigned const level = multiplyAddPairs(raised, pairOf(1), pairOf((kIsHalf ? -1024 : -128) - levels.zero));
        return kScales ? multiplyAddPairs(level, pairOf(levels.scale), 0) : level;
    }
}

/// Pair `number` of the weights in 16 bytes of a row. Of each four codes, one pair has the first and the third, and
/// the next the others, so x must pass through inOrderOfPairs().
template <bool kScales>
__device__ unsigned pairOfChunk(Pack<unsigned, 4> const& chunk, int number, Levels levels) {
    if constexpr (kBits == 0) {
        return chunk[number];
    } else {
        return decodePair<kScales>(chunk[number / 2 % 4], number % 2, number / 8, levels);
    }
}

__device__ inline Pack<unsigned, 4> inOrderOfPairs(Pack<Element, 8> const& elements) {
    Pack<unsigned, 4> x;
    memcpy(&x, &elements, sizeof x);
    if constexpr (kBits == 0) {
        return x;
    } else {
        return {{__byte_perm(x[0], x[1], 0x5410), __byte_perm(x[0], x[1], 0x7632), __byte_perm(x[2], x[3], 0x5410),
                 __byte_perm(x[2], x[3], 0x7632)}};
    }
}
