// The width of a panel of packed weights. Highway includes this once for each target.
#if defined(KILN_CPU_PANEL_WIDTH_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KILN_CPU_PANEL_WIDTH_H
#undef KILN_CPU_PANEL_WIDTH_H
#else
#define KILN_CPU_PANEL_WIDTH_H
#endif

#include "kernels/cpu/vectors.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {

constexpr int64_t kWidth = 2 * kLanes;

} // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
