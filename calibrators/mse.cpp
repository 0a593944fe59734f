// The range with the least mean squared error of rounding and clipping.
#include "calibrators/common/distribution.h"

KILN_PLUGIN("mse");

namespace kiln::calibrators {
namespace {

constexpr int kCandidates = 1024;

double squaredError(Distribution const& distribution, double range) {
    double const step = range / kSteps;
    double sum = 0;
    for (Distribution::Bin const& bin : distribution.bins()) {
        double const middle = (bin.start + bin.end) / 2;
        // The exact error of the middle would reward a range whose steps happen to meet the middles.
        double const rounding = middle < step / 2 ? middle * middle : step * step / 12;
        sum += bin.share * (middle > range ? (middle - range) * (middle - range) + rounding : rounding);
    }
    return sum;
}

double mseRange(Statistics const& statistics, Environment /*environment*/) {
    if (statistics.target != Type::kInt8) {
        return statistics.peak;
    }
    Distribution const distribution(statistics);
    double best = statistics.peak;
    double least = INFINITY;
    for (int candidate = kCandidates; candidate > 0; --candidate) {
        double const range = statistics.peak * candidate / kCandidates;
        if (double const error = squaredError(distribution, range); error < least) {
            least = error;
            best = range;
        }
    }
    return best;
}

KILN_REGISTER(registry) { addCalibrator(registry, "mse", "MseCalibration", {}, mseRange); }

} // namespace
} // namespace kiln::calibrators
