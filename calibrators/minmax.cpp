// The largest magnitude: nothing that was seen is clipped.
#include <kiln/sdk/calibration.h>

KILN_PLUGIN("minmax");

namespace kiln::calibrators {
namespace {

double minmaxRange(Statistics const& statistics, Environment /*environment*/) { return statistics.peak; }

KILN_REGISTER(registry) { addCalibrator(registry, "minmax", "MinMaxCalibration", {}, minmaxRange); }

} // namespace
} // namespace kiln::calibrators
