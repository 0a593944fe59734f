// As "entropy", but a heap of values next to zero, as a softmax or a GELU gives, does not pull the range down.
#include "calibrators/common/distribution.h"

KILN_PLUGIN("entropy2");

namespace kiln::calibrators {
namespace {

double entropy2Range(Statistics const& statistics, Environment /*environment*/) {
    if (statistics.target != Type::kInt8) {
        return statistics.peak;
    }
    Distribution const distribution(statistics);
    Reals bins = distribution.evenBins(kEntropyBins);
    bins[0] = bins[1];
    // The divergence counts how many values are clipped, but not by how much.
    constexpr double kMostError = 1.5;
    return std::max(statistics.peak * static_cast<double>(leastDivergentLength(bins)) / kEntropyBins,
                    leastRangeWithin(distribution, statistics.peak, kMostError));
}

KILN_REGISTER(registry) { addCalibrator(registry, "entropy2", "EntropyCalibration2", {}, entropy2Range); }

} // namespace
} // namespace kiln::calibrators
