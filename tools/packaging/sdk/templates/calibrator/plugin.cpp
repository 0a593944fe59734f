// A calibration algorithm: a tensor's range is a fraction of its largest magnitude. In kiln.toml:
//
//     [calibration]
//     algorithm = "my_plugin"
//     options = { fraction = 0.8 }
#include <kiln/sdk/calibration.h>

using namespace kiln;

namespace {

double range(Statistics const& statistics, Environment environment) {
    return calibrationOption(environment, "fraction", 1, 0, 1) * statistics.peak;
}

} // namespace

KILN_REGISTER(registry) { addCalibrator(registry, "my_plugin", "my_plugin", {"fraction"}, range); }

KILN_PLUGIN("my_plugin");
