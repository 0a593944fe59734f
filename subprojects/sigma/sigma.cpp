// A calibration algorithm that clips a tensor at a multiple of its root mean square. In kiln.toml:
//
//     [calibration]
//     algorithm = "sigma"
//     options = { multiple = 6, skip-zeros = true }
#include <kiln/abi/calibration.h>
#include <kiln/sdk/manifest.h>

#include <cmath>

using namespace kiln;

namespace {

char const* const kMultiple = "calibration.options.multiple";
char const* const kSkipZeros = "calibration.options.skip-zeros";

double rootMeanSquare(Span<int64_t> counts, bool skipsZeros) {
    double squares = 0;
    double total = skipsZeros ? 0 : static_cast<double>(counts[0]);
    for (uint32_t bin = 1; bin < counts.size(); ++bin) {
        if (counts[bin] != 0) {
            double const middle = bitCast<float>((2 * bin + 1) << (kHistogramShift - 1));
            squares += static_cast<double>(counts[bin]) * middle * middle;
            total += static_cast<double>(counts[bin]);
        }
    }
    return total > 0 ? std::sqrt(squares / total) : 0;
}

class Sigma final : public Implements<VCalibrationAlgorithm> {
    char const* name() const noexcept override { return "sigma"; }
    char const* title() const noexcept override { return "SigmaCalibration"; }
    Span<char const*> options() const noexcept override {
        static char const* const kOptions[] = {"multiple", "skip-zeros"};
        return {kOptions, std::size(kOptions)};
    }

    double range(Statistics const& statistics, VEnvironment const& environment,
                 VErrorSink& error) const noexcept override {
        return guard(error, [&] {
            Environment const settings(environment);
            double const multiple = std::strtod(settings.setting(kMultiple, "8").c_str(), nullptr);
            if (!(multiple > 0)) {
                fail("the option 'multiple' is '", settings.setting(kMultiple), "'; it must be above 0");
            }
            // Most of what a ReLU gives is zero, which says nothing of the spread of the rest.
            double const clip = multiple * rootMeanSquare(statistics.counts, settings.setting(kSkipZeros) == "true");
            return clip > 0 ? std::min(clip, statistics.peak) : statistics.peak;
        });
    }
};

} // namespace

KILN_REGISTER(registry) { registry.raw().addCalibrator(new Sigma); }

KILN_DESCRIBED_PLUGIN("sigma", manifest) {
    manifest.option(kMultiple, OptionKind::kNumber);
    manifest.option(kSkipZeros, OptionKind::kFlag);
}
