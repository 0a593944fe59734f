#include "tools/lib/driver/building/idle_settings.h"

#include "core/loader/built_in_keys.h"

#include <kiln/sdk/environment.h>

#include <algorithm>

namespace kiln::driver {

using core::BuiltInKey;
using core::kBuiltInKeys;
using core::KeyUse;

void warnOfBuildSettings(Host const& host, Settings const& stated) {
    Environment const environment(*host.raw().environment());
    for (auto const& [name, value] : stated) {
        auto const* const key = std::ranges::find(kBuiltInKeys, name, &BuiltInKey::name);
        if (key != std::end(kBuiltInKeys) ? key->use != KeyUse::kAlways : name.starts_with("calibration.options.")) {
            environment.log(Severity::kWarning, "'", name, "' has no effect on a plan; build again from the model");
        }
    }
}

bool isEightBit(Host const& host) {
    std::string const precision = Environment(*host.raw().environment()).setting("precision");
    return precision == "int8" || precision == "fp8";
}

bool learnsRounding(Host const& host) {
    Environment const environment(*host.raw().environment());
    std::string const rounding = environment.setting("quantize.rounding");
    return !environment.setting("quantize.weights").empty() &&
           (rounding.empty() ? !isEightBit(host) : rounding != "nearest");
}

bool boundsSixteenBits(Host const& host) {
    Environment const environment(*host.raw().environment());
    std::string const precision = environment.setting("precision");
    return (precision == "fp16" || precision == "bf16") && !environment.setting("max-error").empty() &&
           environment.setting("quantize.weights").empty();
}

void warnOfIdleCalibration(Host const& host, bool hasBatches) {
    Environment const environment(*host.raw().environment());
    bool const isBounded = boundsSixteenBits(host);
    if (isBounded && !hasBatches && environment.setting("calibration.data").empty()) {
        environment.log(Severity::kWarning, "'max-error' has no effect without calibration data");
    }
    for (BuiltInKey const& key : kBuiltInKeys) {
        bool const isData = std::string_view(key.name) == "calibration.data";
        bool const isGiven = !environment.setting(key.name).empty() || (hasBatches && isData);
        bool const isUsed =
            isData ? isBounded || learnsRounding(host) : isBounded && std::string_view(key.name) == "max-error";
        if (!isEightBit(host) && key.use == KeyUse::kEightBitBuild && isGiven && !isUsed) {
            environment.log(Severity::kWarning, "'", key.name,
                            "' has no effect, as the precision is neither int8 nor fp8");
        }
    }
}

} // namespace kiln::driver
