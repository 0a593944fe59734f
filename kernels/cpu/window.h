// The geometry of a sliding window over a channels-last tensor, as tables of which input each tap reads.
#pragma once

#include "kernels/cpu/parallel.h"

#include <array>
#include <vector>

namespace kiln::cpu {

constexpr size_t kMaxSpatialAxes = 3;

struct WindowAxis {
    int64_t input = 1;
    int64_t output = 1;
    int64_t taps = 1;
    int64_t stride = 1;
    int64_t dilation = 1;
    int64_t padBefore = 0;
    int64_t padAfter = 0;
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
    int64_t inputPixels() const { return axes[0].input * axes[1].input * axes[2].input; }
    /// Runs of pixels along the last axis, in all images.
    int64_t outputLines() const { return images * axes[0].output * axes[1].output; }
    int64_t outputPixels() const { return outputLines() * axes[2].output; }
};

class WindowTable {
public:
    /// For a tap that falls on padding.
    static constexpr int64_t kNowhere = -1;

    /// The position of an output line.
    struct Line {
        int64_t image;
        int64_t depth;
        int64_t height;
    };

    explicit WindowTable(WindowShape const& shape);

    WindowShape const& shape() const { return mShape; }
    Line lineAt(int64_t line) const;
    /// The input position of each tap, for an output position of an axis.
    int64_t const* sources(size_t axis, int64_t position) const {
        return mSources[axis].data() + position * mShape.axes[axis].taps;
    }
    /// The positions in a line whose taps all read the input, and move with the stride.
    Range interior() const { return mInterior; }

    /// Calls visit(first pixel of the input line or kNowhere) for each line of the window, in the taps' order.
    template <typename Visit>
    void forInputLines(Line line, Visit const& visit) const {
        auto const& [depth, height, width] = mShape.axes;
        for (int64_t plane = 0; plane < depth.taps; ++plane) {
            int64_t const z = sources(0, line.depth)[plane];
            for (int64_t row = 0; row < height.taps; ++row) {
                int64_t const y = sources(1, line.height)[row];
                visit(z == kNowhere || y == kNowhere
                          ? kNowhere
                          : ((line.image * depth.input + z) * height.input + y) * width.input);
            }
        }
    }

private:
    WindowShape mShape;
    std::array<std::vector<int64_t>, kMaxSpatialAxes> mSources;
    Range mInterior{0, 0};
};

} // namespace kiln::cpu
