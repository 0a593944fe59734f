// Sums along a row, whose error does not grow with its length. Highway includes this once for each target.
#if defined(KILN_CPU_ROW_SUMS_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KILN_CPU_ROW_SUMS_H
#undef KILN_CPU_ROW_SUMS_H
#else
#define KILN_CPU_ROW_SUMS_H
#endif

#include "kernels/cpu/rows.h"
#include "kernels/cpu/vectors.h"

#include <algorithm>

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {

/// The sum of term(tag, index) over a row.
template <typename Term>
HWY_INLINE double sumOfRow(int64_t length, Term const& term) {
    double total = 0;
    int64_t index = 0;
    while (index + kLanes <= length) {
        auto even = hn::Zero(Wide());
        auto odd = even;
        for (int64_t const end = std::min(length, index + kStretch * kLanes); index + kLanes <= end; index += kLanes) {
            auto const sum = even + term(Wide(), index);
            even = odd;
            odd = sum;
        }
        total += sumOfLanes(Wide(), even + odd);
    }
    for (; index < length; ++index) {
        total += hn::GetLane(term(Single(), index));
    }
    return total;
}

} // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
