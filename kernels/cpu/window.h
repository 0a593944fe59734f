// The geometry of a sliding window over a channels-last tensor: which input each tap reads.
#pragma once

#include "kernels/cpu/parallel.h"

#include <array>

namespace kiln::cpu {

constexpr size_t kMaxSpatialAxes = 3;
/// The source of a tap that falls on padding.
constexpr int64_t kNowhere = -1;

struct WindowAxis {
    int64_t input = 1;
    int64_t output = 1;
    int64_t taps = 1;
    int64_t stride = 1;
    int64_t dilation = 1;
    int64_t padBefore = 0;
    int64_t padAfter = 0;
};

/// The position of a run of output pixels along the last axis.
struct WindowLine {
    int64_t image;
    int64_t depth;
    int64_t height;
};

/// Missing spatial axes are leading ones of length 1.
struct WindowShape {
    std::array<WindowAxis, kMaxSpatialAxes> axes;
    int64_t images;
    int64_t inputChannels;
    int64_t outputChannels;
    /// The window slides over the output, as in a deconvolution.
    bool isTransposed;

    int64_t taps() const { return axes[0].taps * axes[1].taps * axes[2].taps; }
    int64_t outputLines() const { return images * axes[0].output * axes[1].output; }
    int64_t outputPixels() const { return outputLines() * axes[2].output; }

    WindowLine lineAt(int64_t line) const {
        int64_t const planes = line / axes[1].output;
        return {planes / axes[0].output, planes % axes[0].output, line % axes[1].output};
    }

    /// The input position that a tap reads for an output position of an axis.
    int64_t source(WindowAxis const& axis, int64_t position, int64_t tap) const {
        int64_t const shift = tap * axis.dilation - axis.padBefore;
        if (isTransposed && (position - shift) % axis.stride != 0) {
            return kNowhere;
        }
        int64_t const found = isTransposed ? (position - shift) / axis.stride : position * axis.stride + shift;
        return found >= 0 && found < axis.input ? found : kNowhere;
    }

    /// The positions in a line whose taps all read the input, and move with the stride.
    Range interior() const {
        WindowAxis const& width = axes.back();
        int64_t const room = width.padBefore + width.input - (width.taps - 1) * width.dilation;
        Range const positions{divideUp(std::max<int64_t>(width.padBefore, 0), width.stride),
                              std::min(width.output, divideUp(std::max<int64_t>(room, 0), width.stride))};
        return !isTransposed && positions.size() > 0 ? positions : Range{0, 0};
    }

    /// Calls visit(first pixel of the input line or kNowhere) for each line of the window, in the taps' order.
    template <typename Visit>
    void forInputLines(WindowLine line, Visit const& visit) const {
        auto const& [depth, height, width] = axes;
        for (int64_t plane = 0; plane < depth.taps; ++plane) {
            int64_t const z = source(depth, line.depth, plane);
            for (int64_t row = 0; row < height.taps; ++row) {
                int64_t const y = source(height, line.height, row);
                visit(z == kNowhere || y == kNowhere
                          ? kNowhere
                          : ((line.image * depth.input + z) * height.input + y) * width.input);
            }
        }
    }
};

} // namespace kiln::cpu
