// Warnings for settings that have no effect.
#pragma once

#include <kiln/sdk/host.h>

namespace kiln::driver {

/// For the settings that are stated with a plan. Those of a kiln.toml are not meant: one file serves builds and runs.
void warnOfBuildSettings(Host const& host, Settings const& stated);
/// For the host's settings, before a build.
void warnOfIdleCalibration(Host const& host, bool hasBatches);
bool isEightBit(Host const& host);
/// Whether calibration data would serve the rounding of weights.
bool learnsRounding(Host const& host);
/// Whether it would serve "max-error" in a 16-bit build.
bool boundsSixteenBits(Host const& host);

} // namespace kiln::driver
