// A host with its settings and timing cache: what a program needs to turn graphs into engines.
#pragma once

#include "tools/lib/driver/text.h"

#include <kiln/sdk/array.h>
#include <kiln/sdk/environment.h>
#include <kiln/sdk/host.h>

#include <functional>
#include <optional>

namespace kiln::driver {

/// Gives a batch of calibration data, or nothing after the last. Indices count up from 0. They start again after the
/// first batch, and after a later one only where `isReadAgain` has said so.
using BatchReader = std::function<std::optional<Arrays>(size_t index, bool isReadAgain)>;

/// What calibration must know of an engine's pictures.
struct PictureUse {
    /// As for SampleReader.
    Ints shape;
    /// The engine will get pictures that are prepared by these settings, so a cache must be from the same.
    bool feedsEngine = false;
};

class Workbench {
public:
    /// `settings` win over those of the kiln.toml that "config" names. `log` may be null.
    /// `watcher` is shown the offers that builds time; it does not make them time more kinds of offers.
    /// `batches` stand in for the setting "calibration.data".
    Workbench(Settings const& settings, VLog* log, VSelector* watcher = nullptr, BatchReader batches = {});

    Host const& host() const { return mHost; }
    Environment environment() const { return Environment(*mHost.raw().environment()); }
    void log(Severity severity, std::string const& message) const { environment().log(severity, message); }

    /// Empty when it is not set.
    std::string setting(char const* key) const { return environment().setting(key); }
    Strings listSetting(char const* key) const;

    bool hasBatches() const { return mBatches != nullptr; }
    bool hasData() const { return hasBatches() || !setting("calibration.data").empty(); }
    std::optional<Arrays> readBatch(size_t index) const;
    /// Whether a build has data to run, for its 8-bit ranges, the rounding of its weights or "max-error".
    bool calibrates() const;

    /// Builds with the timing cache that "timing-cache" names, and adds the new timings to that file.
    /// Unless `options` bring a source, it calibrates with its data and "calibration.cache".
    void build(VGraph const& graph, BuildOptions options, PictureUse const& pictures, VByteSink& plan) const;
    /// JSON; see VHost::describePlugins.
    std::string describePlugins() const;

private:
    Host mHost;
    Owned<VTimingCache> mTimings;
    VSelector* mWatcher;
    BatchReader mBatches;
};

} // namespace kiln::driver
