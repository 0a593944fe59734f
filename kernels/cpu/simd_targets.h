// Comes before Highway's headers. Each target compiles every kernel again, so only the common ones are kept.
#pragma once

#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_NEON | HWY_EMU128 | HWY_SCALAR))
