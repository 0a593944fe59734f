// A host with its settings and timing cache: what a program needs to turn graphs into engines.
#pragma once

#include "tools/driver/text.h"

#include <kiln/sdk/environment.h>
#include <kiln/sdk/host.h>

namespace kiln::driver {

class Workbench {
public:
    /// `settings` win over those of the kiln.toml that "config" names. `log` may be null.
    /// `watcher` is shown the offers that builds time; it does not make them time more kinds of offers.
    Workbench(Settings const& settings, VLog* log, VSelector* watcher = nullptr);

    Host const& host() const { return mHost; }
    Environment environment() const { return Environment(*mHost.raw().environment()); }
    void log(Severity severity, std::string const& message) const { environment().log(severity, message); }

    /// Empty when it is not set.
    std::string setting(char const* key) const { return environment().setting(key); }
    Strings listSetting(char const* key) const;

    /// Builds with the timing cache that "timing-cache" names, and adds the new timings to that file.
    /// Unless `options` has a source, it calibrates with "calibration.data" and "calibration.cache".
    void build(VGraph const& graph, BuildOptions options, VByteSink& plan) const;
    /// JSON; see VHost::describePlugins.
    std::string describePlugins() const;

private:
    Host mHost;
    Owned<VTimingCache> mTimings;
    VSelector* mWatcher;
};

} // namespace kiln::driver
