// Shapes and their ranges, as users write them.
#pragma once

#include "tools/lib/driver/text.h"

#include <kiln/sdk/binding.h>
#include <kiln/sdk/host.h>

namespace kiln::driver {

/// A minimum or an optimum that was left open. For a maximum, that is kNoLimit.
constexpr int64_t kOpen = INT64_MIN;

/// Either may leave out any input.
struct StatedProfile {
    ShapeRanges shapes;
    /// Of the inputs that decide shapes by their elements.
    ShapeRanges values;
};

using StatedProfiles = std::vector<StatedProfile>;

/// 1x3x224x224
Ints parseLengths(std::string const& joined);
/// Each entry is NAME=1x3x224x224 or NAME=MIN:OPT:MAX, where a length may be "any". One that ends in @LABEL belongs to
/// the profile of that label, and the others to all. There is at least one profile. Values may be negative.
StatedProfiles parseProfiles(Strings const& shapes, Strings const& values);
/// Fails for an entry that parseProfiles() would refuse.
void checkEntry(std::string const& entry, bool isShape);

/// The lengths that all profiles fix alike, and -1 for the others, of each input that one of them names.
std::map<std::string, Ints> fixedLengths(StatedProfiles const& profiles);

} // namespace kiln::driver
