// The plugins and open devices of one host. Graphs, engines and contexts share it.
#pragma once

#include "core/loader/catalog.h"
#include "core/loader/environment.h"

#include <set>

namespace kiln::core {

/// The back end that takes the nodes which another device cannot run.
constexpr char const* kHostBackend = "cpu";

struct OpenDevice {
    std::string backend;
    EnvironmentImpl environment;
    Owned<VDevice> device;
};

/// Safe to use from any thread.
class Platform {
public:
    Platform(Settings const& settings, VLog* log);

    EnvironmentImpl const& environment() const { return mEnvironment; }
    Catalog& catalog() { return mCatalog; }
    std::vector<std::string> const& folders() const { return mFolders; }

    OpenDevice const& open(std::string const& backend, EnvironmentImpl const& environment);
    /// The back end that the settings name; else `preferred` if it opens; else the best that does.
    OpenDevice const& choose(EnvironmentImpl const& environment, std::string const& preferred = "");
    /// Loads the plugins that only serve one back end.
    void loadPluginsFor(std::string const& backend);

private:
    EnvironmentImpl mEnvironment;
    std::vector<std::string> mFolders;
    Catalog mCatalog;
    std::recursive_mutex mMutex;
    std::set<std::string> mServedBackends;
    std::map<Settings, std::unique_ptr<OpenDevice>> mDevices;
};

} // namespace kiln::core
