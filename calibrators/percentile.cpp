// Clips a fixed share of the magnitudes.
#include "calibrators/common/distribution.h"

KILN_PLUGIN("percentile");

namespace kiln::calibrators {
namespace {

double percentileRange(Statistics const& statistics, Environment environment) {
    return Distribution(statistics).quantile(calibrationOption(environment, "percentile", 99.99, 0, 100) / 100);
}

KILN_REGISTER(registry) {
    addCalibrator(registry, "percentile", "PercentileCalibration", {"percentile"}, percentileRange);
}

} // namespace
} // namespace kiln::calibrators
