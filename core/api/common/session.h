// What a builder or a runtime shares with everything that it makes. The last of them to go frees it.
#pragma once

#include "core/api/common/creation.h"
#include "core/api/plugins/registry.h"

#include <kiln/sdk/host.h>

#include <atomic>
#include <functional>

namespace kiln::api {

class CombinationTuner;

using Plugins = std::vector<PluginPtr>;

/// Gets a stage's name, and how many of how many parts are done.
using ProgressWatcher = std::function<void(char const*, size_t, size_t)>;

class Session final : private VLog {
public:
    explicit Session(ILogger& logger);
    Session(Session const&) = delete;
    Session& operator=(Session const&) = delete;
    ~Session();

    ILogger& logger() const { return mLogger; }
    Host const& host() const { return mHost; }
    PluginRegistry& registry() { return mRegistry; }

    /// `plugins` are those that the graph's plugin calls name by number. `tuner` may be null. Builds take turns.
    std::string build(VGraph const& graph, BuildOptions const& options, Plugins const& plugins,
                      CombinationTuner const* tuner, ProgressWatcher const& watcher = {});
    IPluginV2& pluginOfBuild(size_t number) const { return *mPluginsOfBuild->at(number); }
    CombinationTuner const* tunerOfBuild() const { return mTunerOfBuild; }

private:
    void write(Severity severity, char const* message) noexcept override;
    void progress(char const* stage, size_t done, size_t total) noexcept override;

    ILogger& mLogger;
    PluginRegistry mRegistry;
    std::mutex mBuilding;
    Plugins const* mPluginsOfBuild = nullptr;
    CombinationTuner const* mTunerOfBuild = nullptr;
    std::atomic<ProgressWatcher const*> mWatcher = nullptr;
    Host mHost;
};

/// Of the newest session that still exists, or null.
ILogger* newestLogger();

} // namespace kiln::api
