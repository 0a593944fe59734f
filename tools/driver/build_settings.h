#pragma once

#include <kiln/sdk/host.h>

namespace kiln::driver {

/// For the settings that are stated with a plan. Those of a kiln.toml are not meant: one file serves builds and runs.
inline void warnOfBuildSettings(Host const& host, Settings const& stated) {
    for (auto const& [key, value] : stated) {
        if (key == "precision" || key == "effort" || key == "keep-fp32" || key == "max-error" || key == "output" ||
            key.starts_with("calibration.")) {
            std::string const message = text("'", key, "' has no effect on a plan; build again from the model");
            host.raw().environment()->log(Severity::kWarning, message.c_str());
        }
    }
}

} // namespace kiln::driver
