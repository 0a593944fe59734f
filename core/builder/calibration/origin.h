// What a calibration is made from, and whether a cache is from the same.
#pragma once

#include "core/builder/calibration/probe.h"
#include "core/calibration_cache/cache.h"

#include <kiln/abi/calibration_origin.h>

namespace kiln::core {

/// Null for a source that cannot describe its data.
VCalibrationOrigin* describerOf(VCalibrationSource& source);

Origin originOf(Bench const& bench);

/// Why ranges from `recorded` would be wrong for `current`, to follow "the calibration cache". Empty when there is no
/// sign of that: other shapes, types or outputs of one network are none.
std::string conflictBetween(Origin const& recorded, Origin const& current);

} // namespace kiln::core
