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

// A method's accumulate(sums, a, b) adds the products of `kWords` words of a row and of a vector of columns.

struct Widened {
    static constexpr int kWords = 1;
    HWY_INLINE static void accumulate(WordVector& sums, WordVector const* a, WordVector const* b) {
        addPairs(sums, *a, *b);
    }
};

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3

template <int kCount>
struct ShortSums {
    static constexpr int kWords = kCount;
    using Halves = hn::Repartition<int16_t, Words>;

    HWY_INLINE static hn::Vec<Halves> multiply(WordVector a, WordVector b) {
#if HWY_TARGET == HWY_AVX2
        return {_mm256_maddubs_epi16(a.raw, b.raw)};
#else
        return {_mm512_maddubs_epi16(a.raw, b.raw)};
#endif
    }

    HWY_INLINE static void accumulate(WordVector& sums, WordVector const* a, WordVector const* b) {
        auto const shorts = kWords == 1 ? multiply(*a, *b) : multiply(*a, *b) + multiply(a[kWords - 1], b[kWords - 1]);
        addPairs(sums, hn::BitCast(Words(), shorts), hn::BitCast(Words(), hn::Set(Halves(), 1)));
        // Left to itself, the compiler puts off the additions and spills their terms.
        asm volatile("" : "+v"(sums.raw));
    }
};

#endif

#if HWY_TARGET == HWY_AVX3

struct DotProducts {
    static constexpr int kWords = 1;
    HWY_INLINE static void accumulate(WordVector& sums, WordVector const* a, WordVector const* b) {
        asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(a->raw), "v"(b->raw));
    }
};

HWY_INLINE ByteFormat formatOfTarget() {
    return {__builtin_cpu_supports("avx512vnni") ? ByteMethod::kDotProducts : ByteMethod::kShortSums, Type::kUInt8};
}

#elif HWY_TARGET == HWY_NEON && HWY_ARCH_ARM_A64

struct DotProducts {
    static constexpr int kWords = 1;
    HWY_INLINE static void accumulate(WordVector& sums, WordVector const* a, WordVector const* b) {
#ifdef __ARM_FEATURE_DOTPROD
        asm("sdot %0.4s, %1.16b, %2.16b" : "+w"(sums.raw) : "w"(a->raw), "w"(b->raw));
#else
        asm(".arch armv8.2-a+crypto+dotprod\n sdot %0.4s, %1.16b, %2.16b" : "+w"(sums.raw) : "w"(a->raw), "w"(b->raw));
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

/// Calls body(a method, the method of its single words) for one that this target has.
template <typename Body>
HWY_INLINE auto withMethod([[maybe_unused]] ByteMethod method, Body const& body) {
#if HWY_TARGET == HWY_AVX3 || (HWY_TARGET == HWY_NEON && HWY_ARCH_ARM_A64)
    if (method == ByteMethod::kDotProducts) {
        return body(DotProducts(), DotProducts());
    }
#endif
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
    return method == ByteMethod::kShortSums ? body(ShortSums<1>(), ShortSums<1>())
                                            : body(ShortSums<2>(), ShortSums<1>());
#else
    return body(Widened(), Widened());
#endif
}

} // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
