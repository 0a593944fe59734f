#include "layers/window/geometry.h"

#include "layers/common/rules.h"

#include <kiln/sdk/plugin.h>

KILN_PLUGIN("window");

namespace kiln::layers {

void Geometry::check(Value input, Inference result) const {
    expectAtLeastRank(input, 3, "the input");
    size_t const axes = input.rank() - 2;
    expectEntries(window.size(), axes, "the window");
    expectEntries(strides.size(), axes, "'strides'");
    expectEntries(dilations.size(), axes, "'dilations'");
    expectEntries(padsBefore.size(), axes, "'padsBefore'");
    expectEntries(padsAfter.size(), axes, "'padsAfter'");
    for (size_t axis = 0; axis < axes; ++axis) {
        expectWithin(strides[axis], 1, INT32_MAX, "a stride");
        expectWithin(dilations[axis], 1, INT32_MAX, "a dilation");
        result.require(minOf(isLess(0, window[axis]), isAtMost(window[axis], INT32_MAX)), "the window ", window,
                       " has a length that is out of range");
        for (Dim const pad : {padsBefore[axis], padsAfter[axis]}) {
            if (pad.isConstant()) {
                expectWithin(pad.value, INT32_MIN, INT32_MAX, "a pad");
            }
        }
    }
}

Shape Geometry::positions(Shape const& input, Inference result, bool roundsUp) const {
    Shape counts;
    for (size_t axis = 0; axis < window.size(); ++axis) {
        result.require(isAtMost(0, minOf(padsBefore[axis], padsAfter[axis])), "the pads ", padsBefore, " and ",
                       padsAfter, " must not be negative");
        Dim const dataEnd = input[axis + 2] + padsBefore[axis];
        Dim const room = dataEnd + padsAfter[axis] - extent(axis);
        Dim last = roundsUp ? ceilDiv(room, strides[axis]) : floorDiv(room, strides[axis]);
        if (roundsUp) {
            last = last - narrowed(isAtMost(dataEnd, last * strides[axis]));
        }
        result.require(isAtMost(0, last), "the window ", window, " with dilations ", dilations,
                       " does not fit in the padded input ", input);
        counts.push_back(last + 1);
    }
    return counts;
}

Taps::Taps(Geometry const& geometry, Shapes shapes, TensorShape const& windows, TensorShape const& image) {
    for (size_t axis = 0; axis < geometry.window.size(); ++axis) {
        mAxes.push_back({shapes.evaluate(geometry.window[axis]), geometry.strides[axis], geometry.dilations[axis],
                         shapes.evaluate(geometry.padsBefore[axis]), shapes.evaluate(geometry.padsAfter[axis]),
                         windows.dims[axis + 2], image.dims[axis + 2]});
        mCount *= mAxes.back().taps;
    }
}

Ints Taps::offsets(int64_t tap) const {
    Ints offsets{0};
    int64_t innerTaps = mCount;
    for (Axis const& axis : mAxes) {
        innerTaps /= axis.taps;
        int64_t const shift = tap / innerTaps % axis.taps * axis.dilation - axis.padBefore;
        Ints next;
        for (int64_t const outer : offsets) {
            for (int64_t window = 0; window < axis.windows; ++window) {
                int64_t const position = window * axis.stride + shift;
                if (outer == kPastPadding || position >= axis.length + std::max<int64_t>(axis.padAfter, 0)) {
                    next.push_back(kPastPadding);
                } else if (outer == kInPadding || position < 0 || position >= axis.length) {
                    next.push_back(kInPadding);
                } else {
                    next.push_back(outer * axis.length + position);
                }
            }
        }
        offsets = std::move(next);
    }
    return offsets;
}

} // namespace kiln::layers
