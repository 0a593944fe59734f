// The instructions that multiply words of bytes, for each ByteMethod. Highway includes this once for each target.
#if defined(KILN_CPU_BYTE_DOTS_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KILN_CPU_BYTE_DOTS_H
#undef KILN_CPU_BYTE_DOTS_H
#else
#define KILN_CPU_BYTE_DOTS_H
#endif

#include "kernels/cpu/byte_panels.h"
#include "kernels/cpu/vectors.h"

#if HWY_ARCH_ARM_A64
#include <sys/auxv.h>
#endif

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {

using Words = hn::Rebind<int32_t, Wide>;
using WordVector = hn::Vec<Words>;

/// Adds the products of the two 16-bit integers of each word.
HWY_INLINE void addPairs(WordVector& sums, WordVector a, WordVector b) {
#if HWY_TARGET == HWY_SCALAR
    sums.raw += static_cast<int16_t>(a.raw) * static_cast<int16_t>(b.raw) + (a.raw >> 16) * (b.raw >> 16);
#else
    hn::Repartition<int16_t, Words> const halves;
    WordVector odd = hn::Zero(Words());
    WordVector const even =
        hn::ReorderWidenMulAccumulate(Words(), hn::BitCast(halves, a), hn::BitCast(halves, b), hn::Zero(Words()), odd);
    sums = sums + hn::RearrangeToOddPlusEven(even, odd);
#endif
}

// A method's accumulate(sums, a, b) adds the products of a word of a row and a vector of columns.

struct Widened {
    static constexpr int kTileRows = 6;
    HWY_INLINE static void accumulate(WordVector& sums, WordVector a, WordVector b) { addPairs(sums, a, b); }
};

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3

struct ShortSums {
    /// With more rows, twins would leave AVX2 no registers for their weights.
    static constexpr int kTileRows = HWY_TARGET == HWY_AVX2 ? 4 : 6;
    using Halves = hn::Repartition<int16_t, Words>;

    HWY_INLINE static hn::Vec<Halves> multiply(WordVector a, WordVector b) {
#if HWY_TARGET == HWY_AVX2
        return {_mm256_maddubs_epi16(a.raw, b.raw)};
#else
        return {_mm512_maddubs_epi16(a.raw, b.raw)};
#endif
    }

    HWY_INLINE static void addShorts(WordVector& sums, hn::Vec<Halves> shorts) {
        // Left to itself, the compiler puts off the additions, spills their terms and copies the sums.
        asm volatile("vpmaddwd %2, %1, %1\n vpaddd %1, %0, %0"
                     : "+v"(sums.raw), "+v"(shorts.raw)
                     : "v"(hn::Set(Halves(), 1).raw));
    }

    HWY_INLINE static void accumulate(WordVector& sums, WordVector a, WordVector b) { addShorts(sums, multiply(a, b)); }
};

#endif

#if HWY_TARGET == HWY_AVX3

struct DotProducts {
    static constexpr int kTileRows = 6;
    HWY_INLINE static void accumulate(WordVector& sums, WordVector a, WordVector b) {
        asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(a.raw), "v"(b.raw));
    }
};

HWY_INLINE ByteFormat formatOfTarget() {
    return {__builtin_cpu_supports("avx512vnni") ? ByteMethod::kDotProducts : ByteMethod::kShortSums, Type::kUInt8};
}

#elif HWY_TARGET == HWY_NEON && HWY_ARCH_ARM_A64

struct DotProducts {
    static constexpr int kTileRows = 6;
    HWY_INLINE static void accumulate(WordVector& sums, WordVector a, WordVector b) {
#ifdef __ARM_FEATURE_DOTPROD
        asm("sdot %0.4s, %1.16b, %2.16b" : "+w"(sums.raw) : "w"(a.raw), "w"(b.raw));
#else
        asm(".arch armv8.2-a+crypto+dotprod\n sdot %0.4s, %1.16b, %2.16b" : "+w"(sums.raw) : "w"(a.raw), "w"(b.raw));
#endif
    }
};

HWY_INLINE ByteFormat formatOfTarget() {
    static bool const kHasDotProducts = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
    return {kHasDotProducts ? ByteMethod::kDotProducts : ByteMethod::kWidened, Type::kInt8};
}

#else

HWY_INLINE ByteFormat formatOfTarget() {
    return {HWY_TARGET == HWY_AVX2 ? ByteMethod::kShortSums : ByteMethod::kWidened, Type::kUInt8};
}

#endif

/// Calls body(the method of this processor).
template <typename Body>
HWY_INLINE void withMethod(Body const& body) {
#if HWY_TARGET == HWY_AVX3 || (HWY_TARGET == HWY_NEON && HWY_ARCH_ARM_A64)
    if (formatOfTarget().method == ByteMethod::kDotProducts) {
        return body(DotProducts());
    }
#endif
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
    body(ShortSums());
#else
    body(Widened());
#endif
}

} // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
