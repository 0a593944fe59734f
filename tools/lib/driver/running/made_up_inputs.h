// Inputs for timing and verifying an engine, where the user gives none.
#pragma once

#include "tools/lib/driver/building/stated_shapes.h"

namespace kiln::driver {

/// The first profile that takes the optimum of each of `shapes`, or else the first of all.
size_t profileFor(VEngine const& engine, ShapeRanges const& shapes);

/// Seeded normal values for a floating type. Else ones, which are valid as a mask, an index and a divisor. An axis has
/// the optimum that `shapes` gives it or another axis of its name, or else that of the profile.
Arrays makeUpInputs(VEngine const& engine, size_t profile, ShapeRanges const& shapes);

} // namespace kiln::driver
