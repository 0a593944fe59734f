// From the shapes that a user states to the profile that a build needs.
#pragma once

#include "tools/driver/workbench.h"

namespace kiln::driver {

/// 1x3x224x224
Ints parseLengths(std::string const& joined);
/// Each entry is NAME=1x3x224x224 or NAME=MIN:OPT:MAX.
ShapeRanges parseShapes(Strings const& entries);
/// As parseShapes, for the elements of a shape input, which may be negative.
ShapeRanges parseValues(Strings const& entries);

/// The lengths that a range fixes, and -1 for those that vary.
Ints fixedLengths(ShapeRange const& range);

/// An input that decides shapes by its values.
inline bool isShapeInput(Value input) { return input.hasElements() && input.count() != 0; }

struct StatedRanges {
    ShapeRanges shapes;
    ShapeRanges values;
    /// A free length that nothing states is 1, with a warning, instead of an error.
    bool assumesOnes = false;
};

/// An input without a stated shape takes its free lengths from the inputs that share their names.
ShapeRanges makeProfile(Workbench const& bench, VGraph const& graph, StatedRanges const& stated);

} // namespace kiln::driver
