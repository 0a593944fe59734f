// What the shapes of the calibration data mean for a build. Data that cannot be read says nothing here: the
// calibration itself reports it.
#pragma once

#include "tools/lib/driver/building/profile.h"

namespace kiln::driver {

/// What one picture fills, with -1 where `profile` gives a free axis no optimum.
Ints pictureShapeFor(VGraph const& graph, ShapeRanges const& profile);

/// The first sample's lengths as optimums, apart from the batch.
StatedProfile hintsFromSamples(Workbench const& bench, VGraph const& graph, Ints const& pictureShape);

/// Whether a sample has other lengths than a graph of fixed shapes takes.
bool hasOtherSamples(Workbench const& bench, VGraph const& graph);

} // namespace kiln::driver
