// Vectors of floats from bytes and back. Highway includes this once for each target.
#if defined(KILN_CPU_BYTE_VECTORS_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KILN_CPU_BYTE_VECTORS_H
#undef KILN_CPU_BYTE_VECTORS_H
#else
#define KILN_CPU_BYTE_VECTORS_H
#endif

#include "kernels/cpu/vectors.h"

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

template <typename Tag, typename Element>
HWY_INLINE void storeFloatsAs(Tag tag, hn::Vec<Tag> value, Element* to) {
    if constexpr (std::is_same_v<Element, float>) {
        hn::StoreU(value, tag, to);
    } else {
        hn::Rebind<Element, Tag> const bytes;
        hn::StoreU(hn::DemoteTo(bytes, toIntegers(tag, value)), bytes, to);
    }
}

} // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
