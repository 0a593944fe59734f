// A quantile of the magnitudes. With a regression cutoff below 1, the magnitudes above that share of the peak are
// not trusted, and the quantile is read off an exponential tail that is fitted to those below.
#include "calibrators/common/distribution.h"

KILN_PLUGIN("legacy");

namespace kiln::calibrators {
namespace {

constexpr int kPoints = 64;

/// Fits log(share above x) = intercept + slope * x by least squares. Not above zero when the share does not fall.
double extrapolated(Distribution const& distribution, double limit, double quantile) {
    Reals logarithms;
    double mean = 0;
    for (int point = 0; point < kPoints; ++point) {
        logarithms.push_back(std::log(distribution.shareAbove(limit * (point + 0.5) / kPoints)));
        mean += logarithms.back() / kPoints;
    }
    double covariance = 0;
    double variance = 0;
    for (int point = 0; point < kPoints; ++point) {
        double const offset = limit * ((point + 0.5) / kPoints - 0.5);
        covariance += offset * (logarithms[point] - mean);
        variance += offset * offset;
    }
    return covariance < 0 ? limit / 2 + (std::log(1 - quantile) - mean) * variance / covariance : 0;
}

double legacyRange(Statistics const& statistics, Environment environment) {
    double const quantile = calibrationOption(environment, "quantile", 0.99999, 0, 1);
    double const cutoff = calibrationOption(environment, "regression-cutoff", 1, 0, 1);
    Distribution const distribution(statistics);
    double const fitted = cutoff < 1 ? extrapolated(distribution, cutoff * statistics.peak, quantile) : 0;
    return fitted > 0 ? std::min(fitted, statistics.peak) : distribution.quantile(quantile);
}

KILN_REGISTER(registry) {
    addCalibrator(registry, "legacy", "LegacyCalibration", {"quantile", "regression-cutoff"}, legacyRange);
}

} // namespace
} // namespace kiln::calibrators
