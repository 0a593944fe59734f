// Build routes: options in one text, each of which stands for settings of Kiln's.
#pragma once

#include <kiln/sdk/host.h>

namespace kiln::api {

struct BuildRoute {
    /// As the program gave it.
    std::string spelling;
    /// They win over the builder's flags.
    Settings settings;
    std::vector<std::string> disabledTactics;
};

/// Fails for an option or a value that Kiln lacks. Of an option that comes twice, the last value counts.
BuildRoute parseBuildRoute(std::string const& spelling);
/// JSON that lasts as long as the process.
char const* describeBuildRoutes();

} // namespace kiln::api
