// A calibration algorithm that clips a tensor at a multiple of its root mean square. In kiln.toml:
//
//     [calibration]
//     algorithm = "sigma"
//     options = { multiple = 6, skip-zeros = true }
#include <kiln/sdk/calibration.h>
#include <kiln/sdk/manifest.h>

#include <cmath>

using namespace kiln;

namespace {

char const* const kSkipZeros = "calibration.options.skip-zeros";

double rootMeanSquare(Span<int64_t> counts, bool skipsZeros) {
    double squares = 0;
    double total = skipsZeros ? 0 : static_cast<double>(counts[0]);
    for (uint32_t bin = 1; bin < counts.size(); ++bin) {
        if (counts[bin] != 0) {
            double const middle = (binStart(bin) + binStart(bin + 1)) / 2;
            squares += static_cast<double>(counts[bin]) * middle * middle;
            total += static_cast<double>(counts[bin]);
        }
    }
    return total > 0 ? std::sqrt(squares / total) : 0;
}

double sigmaRange(Statistics const& statistics, Environment environment) {
    double const multiple = calibrationOption(environment, "multiple", 8, 0, 1000);
    // Most of what a ReLU gives is zero, which says nothing of the spread of the rest.
    double const clip = multiple * rootMeanSquare(statistics.counts, environment.flag(kSkipZeros));
    return clip > 0 ? std::min(clip, statistics.peak) : statistics.peak;
}

} // namespace

KILN_REGISTER(registry) {
    addCalibrator(registry, "sigma", "SigmaCalibration", {"multiple", "skip-zeros"}, sigmaRange);
}

KILN_DESCRIBED_PLUGIN("sigma", manifest) { manifest.option(kSkipZeros, OptionKind::kFlag); }
