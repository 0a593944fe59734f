// Depthwise convolution of channels-last floats or bytes.
//
// Windows that are 3 or 5 wide slide through registers: a tile is 7 pixels by one vector of channels, and each input
// that it touches is loaded once for all its taps. Padding is a pixel of zeros, so the ends of a line take the same
// path. The FMA units bound it. Any other window is left to channelwise.h.
#pragma once

#include "kernels/cpu/result.h"
#include "kernels/cpu/window.h"

namespace kiln::cpu {

/// Floats hold the sums of this many products of bytes exactly.
constexpr int64_t kMaxByteTaps = (1 << 24) / (255 * 128);

/// In floats: [tap][channel], and then the pixel of zeros.
constexpr int64_t depthwiseSize(int64_t channels, int64_t taps) { return (taps + 1) * channels; }

/// `weights` is [channel][tap].
void packDepthwise(void const* weights, Type type, int64_t channels, int64_t taps, float* packed);

/// One line of float32, int8 or uint8, on the calling thread. `destination` starts at the line.
void weighLine(WindowShape const& shape, Type type, void const* input, float const* packed, int64_t line,
               Destination const& destination);

void weighWindows(WindowShape const& shape, float const* input, float const* packed, Result const& result, int threads);

} // namespace kiln::cpu
