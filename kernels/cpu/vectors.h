// Helpers for SIMD loops. Highway includes this once for each target, so its guard toggles.
#if defined(KILN_CPU_VECTORS_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KILN_CPU_VECTORS_H
#undef KILN_CPU_VECTORS_H
#else
#define KILN_CPU_VECTORS_H
#endif

#include <hwy/highway.h>

#include <cmath>

// Arrays of vectors only stay in registers when the loops over them are unrolled.
#define KILN_UNROLL _Pragma("GCC unroll 32")
#define KILN_INLINE_LAMBDA HWY_ATTR __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Wide = hn::ScalableTag<float>;
using Single = hn::CappedTag<float, 1>;
constexpr int64_t kLanes = hn::MaxLanes(Wide());

/// Calls body(tag, index) for whole vectors, then for each element that is left.
template <typename Body>
HWY_INLINE void forVectors(int64_t first, int64_t last, Body const& body) {
    int64_t index = first;
    for (; index + kLanes <= last; index += kLanes) {
        body(Wide(), index);
    }
    for (; kLanes > 1 && index < last; ++index) {
        body(Single(), index);
    }
}

template <typename Vector>
HWY_INLINE Vector splat(float value) {
    return hn::Set(hn::DFromV<Vector>(), value);
}

/// The larger one, or `value` if that is NaN. The x86 instruction does just that.
template <typename Vector>
HWY_INLINE Vector atLeast(Vector bound, Vector value) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
    return hn::Max(bound, value);
#else
    return hn::IfThenElse(hn::Lt(value, bound), bound, value);
#endif
}

/// The larger one, or `bound` for NaN.
template <typename Vector>
HWY_INLINE Vector atLeastEvenNan(Vector bound, Vector value) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
    return hn::Max(value, bound);
#else
    return hn::IfThenElse(hn::Gt(value, bound), value, bound);
#endif
}

template <typename Vector>
HWY_INLINE Vector atMost(Vector bound, Vector value) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
    return hn::Min(bound, value);
#else
    return hn::IfThenElse(hn::Gt(value, bound), bound, value);
#endif
}

template <typename Vector>
HWY_INLINE Vector maxOrNan(Vector left, Vector right) {
    return hn::IfThenElse(hn::IsNaN(left), left, atLeast(left, right));
}

template <typename Vector>
HWY_INLINE Vector minOrNan(Vector left, Vector right) {
    return hn::IfThenElse(hn::IsNaN(left), left, atMost(left, right));
}

template <typename Tag>
HWY_INLINE float sumOfLanes(Tag tag, hn::Vec<Tag> vector) {
    return hn::GetLane(hn::SumOfLanes(tag, vector));
}

} // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
