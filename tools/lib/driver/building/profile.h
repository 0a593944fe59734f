// From the shapes that a user states, and those that are seen in data, to the profile that a build needs.
#pragma once

#include "tools/lib/driver/building/stated_shapes.h"
#include "tools/lib/driver/building/workbench.h"

namespace kiln::driver {

/// An input that decides shapes by its values.
inline bool isShapeInput(Value input) { return input.hasElements() && input.count() != 0; }

/// The shapes and small integer values of `arrays`: as all that a profile takes, or only as what it is tuned for.
StatedProfile profileOf(Arrays const& arrays, bool isHint);

/// Axes of one name share their range. Where `stated` gives an axis no range, or no optimum, the first of `seen` that
/// has one does. What none of them gives is left to the builder.
ShapeRanges makeProfile(Workbench const& bench, VGraph const& graph, StatedProfile const& stated,
                        StatedProfiles const& seen);

} // namespace kiln::driver
