// The loop over the depth of a tile. Highway includes this once for each target.
#if defined(KILN_CPU_GEMM_STEPS_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KILN_CPU_GEMM_STEPS_H
#undef KILN_CPU_GEMM_STEPS_H
#else
#define KILN_CPU_GEMM_STEPS_H
#endif

#include "kernels/cpu/gemm_slices.h"
#include "kernels/cpu/vectors.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {

/// Of a panel.
constexpr int64_t kWidth = 2 * kLanes;

/// Calls accumulate(row of the panel, step) for each step of a slice, and fetches a part of the next slice meanwhile.
template <typename Word, typename Accumulate>
HWY_INLINE void forSteps(Word const* b, int64_t steps, Prefetch prefetch, Accumulate const& accumulate) {
    int64_t const paired = steps / 2 * 2;
    for (int64_t step = 0; step < paired; step += 2, b += 2 * kWidth, prefetch.upcoming += prefetch.step) {
        __builtin_prefetch(prefetch.upcoming, 0, 2);
        accumulate(b, step);
        accumulate(b + kWidth, step + 1);
    }
    if (paired < steps) {
        accumulate(b, paired);
    }
}

} // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
