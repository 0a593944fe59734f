// Resize by scales or a region that only the run tells, which the resize op takes as attributes.
#pragma once

#include "parsers/common/rules.h"

#include <kiln/ops/sampling.h>

namespace kiln::parsers::onnx {

/// Float32 scalars. A null scale is the ratio of the lengths; null bounds are the whole axis.
struct AxisMapping {
    Value scale;
    Value start;
    Value end;
};

/// The elements of a list as float32 scalars. Those that a concat takes from a constant are constants.
Values scalarsOf(Call const& call, Value list);

/// As ops::Resize, with `axes` in place of the schema's scales and region. With `roundsUpToShrink`, nearest rounds
/// up along an axis whose scale is below 1.
Value resample(Call const& call, Value input, ops::Resize const& schema, std::vector<AxisMapping> const& axes,
               bool roundsUpToShrink);

} // namespace kiln::parsers::onnx
