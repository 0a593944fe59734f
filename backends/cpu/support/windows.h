// From the schemas of sliding windows to the kernels' geometry.
#pragma once

#include "kernels/cpu/window.h"

#include <kiln/ops/window.h>
#include <kiln/sdk/run.h>

namespace kiln::cpu {

inline bool hasSupportedAxes(Value input) { return input.rank() > 2 && input.rank() <= 2 + int64_t{kMaxSpatialAxes}; }

/// For ops::Conv and ops::Pool.
template <typename Schema>
WindowShape windowOf(Schema const& schema, int64_t const* taps, Shapes shapes, bool isTransposed = false) {
    TensorShape const& input = shapes.input();
    TensorShape const& output = shapes.output();
    WindowShape window{{}, input.dims[0], input.dims[1], output.dims[1], isTransposed};
    size_t const axes = schema.strides.size();
    for (size_t axis = 0; axis < axes; ++axis) {
        window.axes[kMaxSpatialAxes - axes + axis] = {input.dims[2 + axis],
                                                      output.dims[2 + axis],
                                                      taps[axis],
                                                      schema.strides[axis],
                                                      schema.dilations[axis],
                                                      shapes.evaluate(schema.padsBefore[axis]),
                                                      shapes.evaluate(schema.padsAfter[axis])};
    }
    return window;
}

} // namespace kiln::cpu
