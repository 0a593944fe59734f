// Reading an axis between its elements.
#pragma once

#include <kiln/ops/sampling.h>

namespace kiln::layers {

struct Sample {
    int64_t index;
    double weight;
};

using Samples = std::vector<Sample>;

/// The neighbours of `coordinate` on an endless axis, under a filter that is widened by `stretch`.
Samples neighbours(double coordinate, ops::Interpolation interpolation, double cubicCoefficient, double stretch = 1);

/// Far outside any tensor, but still an exact integer; NaN goes to the low end.
inline double bounded(double coordinate) { return std::fmin(std::fmax(coordinate, -1e15), 1e15); }

} // namespace kiln::layers
