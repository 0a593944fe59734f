#include "core/api/common/session.h"

#include "core/api/plugins/v2_ops.h"

#include <cstdlib>

namespace kiln::api {
namespace {

struct LiveSessions {
    std::mutex mutex;
    std::vector<Session const*> sessions;
};

/// Never destroyed: a program's static objects may hold sessions.
LiveSessions& live() {
    static auto* const sessions = new LiveSessions;
    return *sessions;
}

/// The API has no way to name these, so they come from the environment.
Settings settingsFromEnvironment() {
    Settings settings;
    for (auto const& [variable, key] : {std::pair{"KILN_BACKEND", "backend"}, {"KILN_CONFIG", "config"}}) {
        if (char const* const value = std::getenv(variable); value != nullptr && *value != '\0') {
            settings[key] = value;
        }
    }
    return settings;
}

} // namespace

Session::Session(ILogger& logger)
    : mLogger(logger), mRegistry(&logger, ::getPluginRegistry()), mHost(settingsFromEnvironment(), this) {
    installPluginOps(*this);
    std::scoped_lock const lock(live().mutex);
    live().sessions.push_back(this);
}

Session::~Session() {
    std::scoped_lock const lock(live().mutex);
    std::erase(live().sessions, this);
}

std::string Session::build(VGraph const& graph, BuildOptions const& options, Plugins const& plugins,
                           CombinationTuner const* tuner, ProgressWatcher const& watcher) {
    std::scoped_lock const lock(mBuilding);
    mPluginsOfBuild = &plugins;
    mTunerOfBuild = tuner;
    mWatcher = watcher ? &watcher : nullptr;
    auto const unwatch = [](Session* session) { session->mWatcher = nullptr; };
    std::unique_ptr<Session, decltype(unwatch)> const watching(this);
    return mHost.build(graph, options);
}

void Session::write(Severity severity, char const* message) noexcept {
    using Level = ILogger::Severity;
    constexpr Level kLevels[] = {Level::kERROR, Level::kWARNING, Level::kINFO, Level::kVERBOSE};
    mLogger.log(kLevels[static_cast<int>(severity)], message);
}

void Session::progress(char const* stage, size_t done, size_t total) noexcept {
    if (ProgressWatcher const* const watcher = mWatcher) {
        (*watcher)(stage, done, total);
    }
    if (done == total) {
        write(Severity::kVerbose, text(stage, ": done").c_str());
    }
}

ILogger* newestLogger() {
    std::scoped_lock const lock(live().mutex);
    return live().sessions.empty() ? nullptr : &live().sessions.back()->logger();
}

} // namespace kiln::api
