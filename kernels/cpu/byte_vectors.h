// Vectors of floats from bytes and back. Highway includes this once for each target.
#if defined(KILN_CPU_BYTE_VECTORS_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KILN_CPU_BYTE_VECTORS_H
#undef KILN_CPU_BYTE_VECTORS_H
#else
#define KILN_CPU_BYTE_VECTORS_H
#endif

#include "kernels/cpu/vectors.h"

#include <cstring>

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {

template <typename Tag, typename Element>
HWY_INLINE hn::Vec<Tag> loadAsFloats(Tag tag, Element const* from) {
    if constexpr (std::is_same_v<Element, float>) {
        return hn::LoadU(tag, from);
    } else {
        return hn::ConvertTo(tag,
                             hn::PromoteTo(hn::Rebind<int32_t, Tag>(), hn::LoadU(hn::Rebind<Element, Tag>(), from)));
    }
}

/// By the rule of Opcode::kCast: it truncates and saturates, and NaN gives 0.
template <typename Tag>
HWY_INLINE auto toIntegers(Tag /*tag*/, hn::Vec<Tag> value) {
    return hn::ConvertTo(hn::Rebind<int32_t, Tag>(), hn::IfThenElseZero(hn::Eq(value, value), value));
}

HWY_INLINE hn::Vec<hn::Rebind<int32_t, Wide>> toFittingIntegers(hn::Vec<Wide> value) {
#if HWY_TARGET == HWY_AVX2
    return {_mm256_cvttps_epi32(value.raw)};
#else
    return hn::ConvertTo(hn::Rebind<int32_t, Wide>(), value);
#endif
}

template <typename Tag, typename Element>
HWY_INLINE void storeFloatsAs(Tag tag, hn::Vec<Tag> value, Element* to) {
    if constexpr (std::is_same_v<Element, float>) {
        hn::StoreU(value, tag, to);
    } else {
        hn::Rebind<Element, Tag> const bytes;
        hn::StoreU(hn::DemoteTo(bytes, toIntegers(tag, value)), bytes, to);
    }
}

/// Stores round(value) + zeroPoint by that rule, for two rows.
template <typename Byte, int kVectors>
HWY_INLINE void storeRounded(hn::Vec<Wide> const (&upper)[kVectors], hn::Vec<Wide> const (&lower)[kVectors],
                             int32_t zeroPoint, Byte* upperTo, Byte* lowerTo) {
#if HWY_TARGET == HWY_AVX2
    // The conversion rounds, and the packing saturates. It gives the lowest integer for NaN and for large numbers too.
    auto const integers = [&](hn::Vec<Wide> value) KILN_INLINE_LAMBDA {
        if constexpr (std::is_signed_v<Byte>) {
            value = hn::IfThenElse(hn::Eq(value, value), value, hn::Set(Wide(), static_cast<float>(-zeroPoint)));
        }
        return _mm256_cvtps_epi32(atMost(hn::Set(Wide(), INT16_MAX), value).raw);
    };
    auto const shorts = [&](hn::Vec<Wide> const(&row)[kVectors]) KILN_INLINE_LAMBDA {
        return _mm256_adds_epi16(_mm256_packs_epi32(integers(row[0]), integers(row[kVectors - 1])),
                                 _mm256_set1_epi16(static_cast<int16_t>(zeroPoint)));
    };
    __m256i const mixed = std::is_signed_v<Byte> ? _mm256_packs_epi16(shorts(upper), shorts(lower))
                                                 : _mm256_packus_epi16(shorts(upper), shorts(lower));
    __m128i const left = _mm256_castsi256_si128(mixed);
    __m128i const right = _mm256_extracti128_si256(mixed, 1);
    __m128i const halves[] = {_mm_unpacklo_epi32(left, right), _mm_unpackhi_epi32(left, right)};
    std::memcpy(upperTo, &halves[0], kVectors * kLanes);
    std::memcpy(lowerTo, &halves[1], kVectors * kLanes);
#else
    auto const zero = hn::Set(Wide(), static_cast<float>(zeroPoint));
    KILN_UNROLL for (int vector = 0; vector < kVectors; ++vector) {
        storeFloatsAs(Wide(), hn::Round(upper[vector]) + zero, upperTo + vector * kLanes);
        storeFloatsAs(Wide(), hn::Round(lower[vector]) + zero, lowerTo + vector * kLanes);
    }
#endif
}

} // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
