// Reads the panels of linear.h. Highway includes this once for each target.
#if defined(KILN_CPU_CODED_BLOCKS_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KILN_CPU_CODED_BLOCKS_H
#undef KILN_CPU_CODED_BLOCKS_H
#else
#define KILN_CPU_CODED_BLOCKS_H
#endif

#include "kernels/cpu/gemm_slices.h"
#include "kernels/cpu/panel_width.h"

#include <kiln/sdk/weight_rows.h>

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {

using Floats = hn::Vec<Wide>;
using Words = hn::Rebind<int32_t, Wide>;

constexpr int64_t kBlock = WeightRows::kBlock;

enum class Coding { kFloat32, kFloat16, kBFloat16, kFloat8, kInt8, kInt4 };

HWY_INLINE hn::Vec<Words> loadWords(float const* from) { return hn::BitCast(Words(), hn::LoadU(Wide(), from)); }

/// A block of a panel. Its weights are numbered as they lie in their words.
template <Coding kCoding>
struct Block {
    static constexpr bool kHasScales = kCoding >= Coding::kFloat8;
    static constexpr bool kHasZeros = kCoding >= Coding::kInt8;
    static constexpr int kBits = kCoding == Coding::kInt4 ? 4 : kHasScales ? 8 : kCoding == Coding::kFloat32 ? 32 : 16;
    static constexpr int kPerWord = 32 / kBits;
    static constexpr int64_t kFloats = kBlock / kPerWord * kWidth;

    static constexpr int stepOf(int number) { return kBits == 4 ? number / 2 + number % 2 * 16 : number; }
    /// Integers are left where they lie in their half of the word, which spares a shift.
    static constexpr int shiftOf(int number) { return kHasZeros ? number * kBits % 16 : 0; }
    static constexpr float factorOf(int number) { return 1.0F / static_cast<float>(1 << shiftOf(number)); }

    /// The codes as numbers, over factorOf(number).
    HWY_INLINE static Floats levels(float const* block, int number) {
        Words const words;
        int const bit = number % kPerWord * kBits;
        auto const word = loadWords(block + number / kPerWord * kWidth);
        auto const half = bit < 16 ? word : hn::ShiftRight<16>(word);
        if constexpr (kHasZeros) {
            return hn::ConvertTo(Wide(), hn::And(half, hn::Set(words, ((1 << kBits) - 1) << shiftOf(number))));
        } else if constexpr (kCoding == Coding::kFloat8) {
            // Moved into a float, the fields are right but for the exponent's bias.
            auto const moved = hn::ShiftRight<4>(hn::ShiftLeftSame(word, 24 - bit));
            auto const fields = hn::And(moved, hn::Set(words, INT32_MIN | 0x07f00000));
            return hn::BitCast(Wide(), fields) * hn::Set(Wide(), 0x1p120F);
        } else if constexpr (kCoding == Coding::kFloat16) {
            auto const narrow = hn::DemoteTo(hn::Rebind<uint16_t, Wide>(), hn::And(half, hn::Set(words, 0xffff)));
            return hn::PromoteTo(Wide(), hn::BitCast(hn::Rebind<hwy::float16_t, Wide>(), narrow));
        } else if constexpr (kCoding == Coding::kBFloat16) {
            return hn::BitCast(Wide(), bit == 0 ? hn::ShiftLeft<16>(word) : hn::And(word, hn::Set(words, ~0xffff)));
        } else {
            return hn::BitCast(Wide(), word);
        }
    }

    /// Calls body(number) for each weight, with numbers that the compiler knows.
    template <typename Body>
    HWY_INLINE static void forEach(Body const& body) {
        KILN_UNROLL for (int first = 0; first < kBlock; first += 8) {
            KILN_UNROLL for (int number = 0; number < 8; ++number) { body(first + number); }
        }
    }
};

/// `lanes` is the top of a panel's vector of columns.
HWY_INLINE Floats scalesOf(WeightRows const& rows, float const* lanes, int64_t group) {
    return hn::LoadU(Wide(), lanes + (rows.scalesOffset() / 4 + group) * kWidth);
}

HWY_INLINE Floats zerosOf(int64_t firstWord, float const* lanes, int64_t group) {
    auto const word = loadWords(lanes + (firstWord + group / 4) * kWidth);
    auto const moved = hn::ShiftRightSame(word, static_cast<int>(group % 4 * 8));
    return hn::ConvertTo(Wide(), hn::And(moved, hn::Set(Words(), 255)));
}

} // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
