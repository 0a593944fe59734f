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

/// Copies `count` runs of `bytes`. A call of memcpy would take longer than a window over a picture's three channels.
inline void copyRuns(void* to, int64_t toStride, void const* from, int64_t fromStride, int64_t count, size_t bytes) {
    auto const inPieces = [=](size_t piece) __attribute__((always_inline)) {
        for (size_t next = 0; next < bytes; next += piece) {
            size_t const start = std::min(next, bytes - piece);
            for (int64_t run = 0; run < count; ++run) {
                std::memcpy(static_cast<char*>(to) + run * toStride + start,
                            static_cast<char const*>(from) + run * fromStride + start, piece);
            }
        }
    };
    if (bytes >= 16 && bytes <= 96) {
        inPieces(16);
    } else if (bytes >= 8 && bytes < 16) {
        inPieces(8);
    } else {
        inPieces(bytes);
    }
}

/// Each row gets the window of an output pixel, as [tap][channel], for `groupInputs` channels. Padding is 0.
template <typename Element>
void gatherWindows(WindowShape const& window, int64_t groupInputs, Element const* input, Range pixels, Element* rows,
                   int64_t rowStride) {
    WindowAxis const& width = window.axes.back();
    int64_t const channels = window.inputChannels;
    bool const tapsAdjoin = width.dilation == 1 && groupInputs == channels;
    Range const adjoining = tapsAdjoin ? window.interior() : Range{0, 0};
    constexpr int64_t kBytes = sizeof(Element);
    size_t const tapBytes = groupInputs * kBytes;
    for (int64_t pixel = pixels.first; pixel < pixels.last;) {
        Range const columns{pixel % width.output, std::min(width.output, pixel % width.output + pixels.last - pixel)};
        Element* part = rows + (pixel - pixels.first) * rowStride;
        window.forInputLines(window.lineAt(pixel / width.output), [&](int64_t line) {
            for (int64_t column = columns.first; column < columns.last; ++column) {
                Element* const to = part + (column - columns.first) * rowStride;
                if (line != kNowhere && column >= adjoining.first && column < adjoining.last) {
                    int64_t const count = std::min(columns.last, adjoining.last) - column;
                    copyRuns(to, rowStride * kBytes, input + (line + window.source(width, column, 0)) * channels,
                             width.stride * channels * kBytes, count, width.taps * tapBytes);
                    column += count - 1;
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
