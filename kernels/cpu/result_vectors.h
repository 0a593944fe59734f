// Stores vectors of sums to a Destination. Highway includes this once for each target.
#if defined(KILN_CPU_RESULT_VECTORS_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KILN_CPU_RESULT_VECTORS_H
#undef KILN_CPU_RESULT_VECTORS_H
#else
#define KILN_CPU_RESULT_VECTORS_H
#endif

#include "kernels/cpu/result.h"
#include "kernels/cpu/vectors.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {

/// Stores a tile of sums that starts at `row` and `column`.
template <typename Tag, int kRows, int kVectors>
HWY_INLINE void storeTile(Tag tag, hn::Vec<Tag> (&sums)[kRows][kVectors], Destination const& to, int64_t row,
                          int64_t column) {
    constexpr int64_t kWidth = hn::MaxLanes(Tag());
    int64_t const stride = to.rowStride;
    auto const forEach = [&](auto const& body) HWY_ATTR __attribute__((always_inline)) {
        KILN_UNROLL for (int line = 0; line < kRows; ++line) {
            KILN_UNROLL for (int vector = 0; vector < kVectors; ++vector) {
                body(sums[line][vector], line * stride, vector * kWidth);
            }
        }
    };
    if (to.bias != nullptr) {
        float const* const bias = to.bias + column;
        forEach([&](auto& sum, int64_t, int64_t across) HWY_ATTR { sum = sum + hn::LoadU(tag, bias + across); });
    }
    if (to.residual != nullptr) {
        float const* const residual = to.residual + row * stride + column;
        forEach([&](auto& sum, int64_t down, int64_t across)
                    HWY_ATTR { sum = sum + hn::LoadU(tag, residual + down + across); });
    }
    if (to.low != -INFINITY) {
        forEach([&](auto& sum, int64_t, int64_t) HWY_ATTR { sum = atLeast(hn::Set(tag, to.low), sum); });
    }
    if (to.high != INFINITY) {
        forEach([&](auto& sum, int64_t, int64_t) HWY_ATTR { sum = atMost(hn::Set(tag, to.high), sum); });
    }
    float* const data = to.data + row * stride + column;
    forEach([&](auto& sum, int64_t down, int64_t across) HWY_ATTR { hn::StoreU(sum, tag, data + down + across); });
}

} // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
