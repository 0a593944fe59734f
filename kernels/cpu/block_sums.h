// The products of one token with a block of a coded panel. Highway includes this once for each target.
//
// On x86, 4-bit codes meet the inputs as integers, which takes two thirds of the instructions. A block's inputs are
// rounded to 2^-22 of their largest, about as their sum would be, and each is split into three signed bytes.
#if defined(KILN_CPU_BLOCK_SUMS_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KILN_CPU_BLOCK_SUMS_H
#undef KILN_CPU_BLOCK_SUMS_H
#else
#define KILN_CPU_BLOCK_SUMS_H
#endif

#include "kernels/cpu/coded_blocks.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {

/// What all columns need of a token's block of inputs.
struct InputBlock {
    float sum;
    /// What a 1 of the lowest digit stands for.
    float unit;
    /// The lowest first, of base 256.
    int8_t digits[3][kBlock];
};

HWY_INLINE void prepareBlock(float const* input, InputBlock& block) {
    constexpr float kSteps = 1 << 22;
    constexpr float kLeastPeak = 1e-30F;
    Wide const tag;
    Floats sum = hn::Zero(tag);
    Floats peak = hn::Set(tag, kLeastPeak);
    for (int64_t step = 0; step < kBlock; step += kLanes) {
        sum = sum + hn::LoadU(tag, input + step);
        peak = hn::Max(peak, hn::Abs(hn::LoadU(tag, input + step)));
    }
    block.sum = sumOfLanes(tag, sum);
    block.unit = std::isfinite(block.sum) ? hn::GetLane(hn::MaxOfLanes(tag, peak)) / kSteps : NAN;
    hn::Rebind<int8_t, Wide> const bytes;
    auto const middle = hn::Set(Words(), 0x8080);
    for (int64_t step = 0; step < kBlock; step += kLanes) {
        auto const steps = hn::NearestInt(hn::LoadU(tag, input + step) / hn::Set(tag, block.unit));
        // Each of the two lower bytes is now from -128 to 127, and the one above it has the carry.
        auto const digits = hn::Xor(steps + middle, middle);
        KILN_UNROLL for (int digit = 0; digit < 3; ++digit) {
            hn::StoreU(hn::DemoteTo(bytes, hn::ShiftRight<24>(hn::ShiftLeftSame(digits, 24 - 8 * digit))), bytes,
                       block.digits[digit] + step);
        }
    }
}

/// Left to itself, the compiler widens a whole block first, and spills it.
template <typename Vector>
HWY_INLINE void finishNow([[maybe_unused]] Vector& sum) {
#if HWY_TARGET == HWY_AVX2
    asm volatile("" : "+x"(sum.raw));
#endif
}

/// Of the codes as they are, without scales and zeros.
template <Coding kCoding>
HWY_INLINE void sumBlock(float const* codes, float const* input, InputBlock const& /*block*/, Floats (&sums)[2]) {
    using Coded = Block<kCoding>;
    // With two vectors, so many sums keep the FMA units from waiting for each other.
    constexpr int kChains = 4;
    Floats chains[2][kChains];
    Coded::forEach([&](int number) HWY_ATTR __attribute__((always_inline)) {
        auto const value = hn::Set(Wide(), input[Coded::stepOf(number)]);
        KILN_UNROLL for (int vector = 0; vector < 2; ++vector) {
            Floats& chain = chains[vector][number % kChains];
            Floats const levels = Coded::levels(codes + vector * kLanes, number);
            chain = number < kChains ? levels * value : hn::MulAdd(levels, value, chain);
            finishNow(chain);
        }
    });
    KILN_UNROLL for (int vector = 0; vector < 2; ++vector) {
        sums[vector] = chains[vector][0];
        KILN_UNROLL for (int chain = 1; chain < kChains; ++chain) {
            sums[vector] = hn::MulAdd(chains[vector][chain], hn::Set(Wide(), Coded::factorOf(chain)), sums[vector]);
        }
    }
}

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3

using Halves = hn::Repartition<int16_t, Wide>;

/// The products of unsigned and signed bytes, added in pairs.
HWY_INLINE hn::Vec<Halves> multiplyPairs(hn::Vec<Words> codes, hn::Vec<Words> digits) {
#if HWY_TARGET == HWY_AVX2
    return {_mm256_maddubs_epi16(codes.raw, digits.raw)};
#else
    return {_mm512_maddubs_epi16(codes.raw, digits.raw)};
#endif
}

HWY_INLINE hn::Vec<Words> addHalves(hn::Vec<Halves> halves, int16_t factor) {
    auto odd = hn::Zero(Words());
    auto const even = hn::ReorderWidenMulAccumulate(Words(), halves, hn::Set(Halves(), factor), hn::Zero(Words()), odd);
    return hn::RearrangeToOddPlusEven(even, odd);
}

/// A half sums 16 products of at most 15 * 128, and a word 32 of at most 15 * 2^22, so neither overflows.
template <>
HWY_INLINE void sumBlock<Coding::kInt4>(float const* codes, float const* /*input*/, InputBlock const& block,
                                        Floats (&sums)[2]) {
    hn::Vec<Halves> parts[2][3];
    KILN_UNROLL for (int turn = 0; turn < 8; ++turn) {
        hn::Vec<Words> nibbles[2];
        KILN_UNROLL for (int vector = 0; vector < 2; ++vector) {
            auto const word = loadWords(codes + turn / 2 * kWidth + vector * kLanes);
            nibbles[vector] = hn::And(turn % 2 == 0 ? word : hn::ShiftRight<4>(word), hn::Set(Words(), 0x0f0f0f0f));
        }
        KILN_UNROLL for (int digit = 0; digit < 3; ++digit) {
            int32_t four = 0;
            std::memcpy(&four, block.digits[digit] + turn / 2 * 4 + turn % 2 * 16, sizeof four);
            KILN_UNROLL for (int vector = 0; vector < 2; ++vector) {
                auto const pairs = multiplyPairs(nibbles[vector], hn::Set(Words(), four));
                parts[vector][digit] = turn == 0 ? pairs : parts[vector][digit] + pairs;
                finishNow(parts[vector][digit]);
            }
        }
    }
    KILN_UNROLL for (int vector = 0; vector < 2; ++vector) {
        auto const whole = addHalves(parts[vector][0], 1) + addHalves(parts[vector][1], 256) +
                           hn::ShiftLeft<16>(addHalves(parts[vector][2], 1));
        sums[vector] = hn::ConvertTo(Wide(), whole) * hn::Set(Wide(), block.unit);
    }
}

#endif

} // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
