// The range with the least mean squared error of rounding and clipping.
#include "calibrators/common/distribution.h"

KILN_PLUGIN("mse");

namespace kiln::calibrators {
namespace {

double mseRange(Statistics const& statistics, Environment /*environment*/) {
    return statistics.target == Type::kInt8 ? leastRangeWithin(Distribution(statistics), statistics.peak, 1)
                                            : statistics.peak;
}

KILN_REGISTER(registry) { addCalibrator(registry, "mse", "MseCalibration", {}, mseRange); }

} // namespace
} // namespace kiln::calibrators
