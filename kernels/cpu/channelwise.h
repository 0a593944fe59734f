// Windows that keep channels apart: pooling and any depthwise convolution, of channels-last tensors.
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

/// One line, on the calling thread. For Blend::kWeighted, `weights` is [tap][channel], and the input may be int8 or
/// uint8 too. `destination` starts at the line.
void blendLine(WindowShape const& shape, Blend blend, Type type, void const* input, float const* weights, int64_t line,
               Destination const& destination);

/// One line of a maximum pooling of int8 or uint8. `output` starts at the line.
void maxOfByteLine(WindowShape const& shape, Type type, void const* input, int64_t line, void* output);

/// Calls body(line) for each line of the output, on all threads.
template <typename Body>
void forOutputLines(WindowShape const& shape, int threads, Body const& body) {
    int64_t const elements = shape.axes.back().output * shape.outputChannels * shape.taps() / 2;
    parallelRanges(threads, shape.outputLines(), elements, [&](Range lines) {
        for (int64_t line = lines.first; line < lines.last; ++line) {
            body(line);
        }
    });
}

} // namespace kiln::cpu
