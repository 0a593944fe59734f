// The range that loses the least information (Migacz, "8-bit inference with TensorRT", 2017).
#include "calibrators/common/distribution.h"

KILN_PLUGIN("entropy");

namespace kiln::calibrators {
namespace {

double entropyRange(Statistics const& statistics, Environment /*environment*/) {
    if (statistics.target != Type::kInt8) {
        return statistics.peak;
    }
    size_t const length = leastDivergentLength(Distribution(statistics).evenBins(kEntropyBins));
    return statistics.peak * static_cast<double>(length) / kEntropyBins;
}

KILN_REGISTER(registry) { addCalibrator(registry, "entropy", "EntropyCalibration", {}, entropyRange); }

} // namespace
} // namespace kiln::calibrators
