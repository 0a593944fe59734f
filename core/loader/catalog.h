// What the accepted plugins offer. It only grows, so what it hands out lasts as long as it does.
#pragma once

#include "core/loader/keys.h"

#include <kiln/abi/calibration.h>
#include <kiln/abi/plugin.h>
#include <kiln/sdk/error.h>

#include <deque>
#include <functional>
#include <map>
#include <mutex>

namespace kiln::core {

struct Plugin {
    std::string name;
    /// Empty for one that is part of the program.
    std::string path;
    Options options;
    std::vector<Owned<VOp>> ops;
    std::vector<Owned<VRewrite>> rewrites;
    std::vector<Owned<VTactic>> tactics;
    std::vector<Owned<VBackend>> backends;
    std::vector<Owned<VCalibrationAlgorithm>> calibrators;
};

struct SkippedPlugin {
    std::string path;
    std::string reason;
    /// From its descriptor where that could be read, else the file's.
    std::string name;
};

/// Checks the version, and gives the options that the plugin declares.
Options optionsOf(PluginDescriptor const& descriptor);

/// Safe to use from any thread. Lists are in order of name.
class Catalog {
public:
    /// Checks the version and registers all of the plugin, or throws and registers nothing.
    void add(PluginDescriptor const& descriptor, std::string const& path);
    /// Likewise for what has no descriptor. `plugin` has registered nothing yet.
    void add(Plugin plugin, std::function<bool(VRegistrar&, VErrorSink&)> const& registerAll);
    void noteSkipped(SkippedPlugin plugin);

    VOp const* findOp(std::string const& name) const;
    /// The name of the plugin that defines the op.
    std::string providerOf(VOp const& op) const;
    std::vector<VRewrite const*> rewrites() const;
    std::vector<VTactic const*> tactics() const;
    std::vector<VBackend const*> backends() const;
    std::vector<VCalibrationAlgorithm const*> calibrators() const;
    std::vector<Plugin const*> plugins() const;
    std::vector<SkippedPlugin> skipped() const;

private:
    template <typename Item>
    using Index = std::map<std::string, std::pair<Item const*, Plugin const*>>;

    template <typename Item>
    std::vector<Item const*> listOf(Index<Item> const& index) const;

    mutable std::mutex mMutex;
    std::deque<Plugin> mPlugins;
    std::vector<SkippedPlugin> mSkipped;
    Index<VOp> mOps;
    Index<VRewrite> mRewrites;
    Index<VTactic> mTactics;
    Index<VBackend> mBackends;
    Index<VCalibrationAlgorithm> mCalibrators;
};

} // namespace kiln::core
