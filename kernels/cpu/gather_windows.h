// The rows that make a convolution a matrix product.
#pragma once

#include "kernels/cpu/window.h"

#include <cstring>

namespace kiln::cpu {

/// Whether the input's pixels are those rows already.
inline bool isPointwise(WindowShape const& window) {
    return std::ranges::all_of(window.axes, [](WindowAxis const& axis) {
        return axis.taps == 1 && axis.stride == 1 && axis.padBefore == 0 && axis.input == axis.output;
    });
}

/// Each row gets the window of an output pixel, as [tap][channel], for `groupInputs` channels. Padding is 0.
template <typename Element>
void gatherWindows(WindowShape const& window, int64_t groupInputs, Element const* input, Range pixels, Element* rows,
                   int64_t rowStride) {
    WindowAxis const& width = window.axes.back();
    int64_t const channels = window.inputChannels;
    bool const tapsAdjoin = width.dilation == 1 && groupInputs == channels;
    Range const adjoining = tapsAdjoin ? window.interior() : Range{0, 0};
    size_t const tapBytes = groupInputs * sizeof(Element);
    for (int64_t pixel = pixels.first; pixel < pixels.last;) {
        Range const columns{pixel % width.output, std::min(width.output, pixel % width.output + pixels.last - pixel)};
        Element* part = rows + (pixel - pixels.first) * rowStride;
        window.forInputLines(window.lineAt(pixel / width.output), [&](int64_t line) {
            for (int64_t column = columns.first; column < columns.last; ++column) {
                Element* const to = part + (column - columns.first) * rowStride;
                if (line != kNowhere && column >= adjoining.first && column < adjoining.last) {
                    std::memcpy(to, input + (line + window.source(width, column, 0)) * channels, width.taps * tapBytes);
                    continue;
                }
                for (int64_t tap = 0; tap < width.taps; ++tap) {
                    if (int64_t const source = window.source(width, column, tap);
                        line == kNowhere || source == kNowhere) {
                        std::memset(to + tap * groupInputs, 0, tapBytes);
                    } else {
                        std::memcpy(to + tap * groupInputs, input + (line + source) * channels, tapBytes);
                    }
                }
            }
            part += width.taps * groupInputs;
        });
        pixel += columns.size();
    }
}

} // namespace kiln::cpu
