// Windows that keep channels apart: depthwise convolution and pooling, of channels-last tensors.
//
// Vectors run along the channels. Inside a line of the image, pixels share one list of taps, and 4 pixels by
// 2 vectors are summed in registers; at its ends each pixel has its own list. Loads from the L1 and L2 caches
// bound the speed.
#pragma once

#include "kernels/cpu/result.h"
#include "kernels/cpu/window.h"

namespace kiln::cpu {

/// The list of taps lies on the stack.
constexpr int64_t kMaxChannelwiseTaps = 4096;

enum class Blend { kWeighted, kMax, kAverage, kAverageWithPadding };

/// `weights` is [tap][channel], for Blend::kWeighted.
void blendWindows(WindowShape const& shape, Blend blend, float const* input, float const* weights, Result const& result,
                  int threads);

/// Floats hold the sums of this many products of bytes exactly.
constexpr int64_t kMaxByteTaps = (1 << 24) / (255 * 128);

/// One line of a depthwise convolution of int8 or uint8, on the calling thread. `destination` starts at the line.
void weighByteLine(WindowShape const& shape, Type type, void const* input, float const* weights, int64_t line,
                   Destination const& destination);

} // namespace kiln::cpu
