// As "entropy", but a heap of values next to zero, as a softmax or a GELU gives, does not pull the range down.
#include "calibrators/common/distribution.h"

KILN_PLUGIN("entropy2");

namespace kiln::calibrators {
namespace {

double entropy2Range(Statistics const& statistics, Environment /*environment*/) {
    if (statistics.target != Type::kInt8) {
        return statistics.peak;
    }
    Reals bins = Distribution(statistics).evenBins(kEntropyBins);
    bins[0] = bins[1];
    return statistics.peak * static_cast<double>(leastDivergentLength(bins)) / kEntropyBins;
}

KILN_REGISTER(registry) { addCalibrator(registry, "entropy2", "EntropyCalibration2", {}, entropy2Range); }

} // namespace
} // namespace kiln::calibrators
