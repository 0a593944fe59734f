// A calibration algorithm: a tensor's range is a fraction of its largest magnitude. In kiln.toml:
//
//     [calibration]
//     algorithm = "my_plugin"
//     options = { fraction = 0.8 }
#include <kiln/abi/calibration.h>
#include <kiln/sdk/plugin.h>

using namespace kiln;

namespace {

class Algorithm final : public Implements<VCalibrationAlgorithm> {
    char const* name() const noexcept override { return "my_plugin"; }
    char const* title() const noexcept override { return "my_plugin"; }
    Span<char const*> options() const noexcept override {
        static char const* const kOptions[] = {"fraction"};
        return {kOptions, 1};
    }

    double range(Statistics const& statistics, VEnvironment const& environment,
                 VErrorSink& error) const noexcept override {
        return guard(error, [&] {
            std::string const given = Environment(environment).setting("calibration.options.fraction", "1");
            double const fraction = std::strtod(given.c_str(), nullptr);
            if (!(fraction > 0 && fraction <= 1)) {
                fail("the option 'fraction' is '", given, "'; it must be above 0 and at most 1");
            }
            return fraction * statistics.peak;
        });
    }
};

} // namespace

KILN_REGISTER(registry) { registry.raw().addCalibrator(new Algorithm); }

KILN_PLUGIN("my_plugin");
