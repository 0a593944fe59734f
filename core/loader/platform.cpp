#include "core/loader/platform.h"

#include "core/loader/config.h"
#include "core/loader/config_schema.h"
#include "core/loader/discovery.h"

#include <algorithm>
#include <optional>

namespace kiln::core {
namespace {

std::optional<ConfigFile> configFileOf(Settings const& given) {
    char const* const variable = std::getenv("KILN_CONFIG");
    std::string const path = given.contains("config") ? given.at("config") : variable != nullptr ? variable : "";
    return path.empty() ? std::nullopt : std::optional<ConfigFile>(path);
}

Settings merged(Settings given, Settings const& fromFile) {
    for (auto const& [key, value] : fromFile) {
        if (!given.try_emplace(key, value).second && key == "plugin-dirs") {
            given[key] += "\n" + value;
        }
    }
    return given;
}

} // namespace

Platform::Platform(Settings const& settings, VLog* log) : mEnvironment(settings, std::make_shared<Log>(log)) {
    std::optional<ConfigFile> const config = configFileOf(settings);
    if (config) {
        mEnvironment = mEnvironment.with(merged(settings, config->skim()));
    }
    mFolders = pluginFolders(mEnvironment);
    for (std::string const& folder : mFolders) {
        loadPluginsIn(folder, mCatalog, mEnvironment);
    }
    if (config) {
        ConfigSchema const schema =
            schemaFor(config->tableNames(), config->skim()["calibration.algorithm"], mCatalog, mFolders);
        mEnvironment = mEnvironment.with(merged(settings, config->read(schema)));
    }
    warnOfUnknownKeys(settings, mCatalog, mFolders, mEnvironment);
}

void Platform::loadPluginsFor(std::string const& backend) {
    std::scoped_lock const lock(mMutex);
    if (mServedBackends.insert(backend).second) {
        for (std::string const& folder : mFolders) {
            loadPluginsIn(text(folder, "/", backend), mCatalog, mEnvironment);
        }
    }
}

OpenDevice const& Platform::open(std::string const& backend, EnvironmentImpl const& environment) {
    std::vector<VBackend const*> const backends = mCatalog.backends();
    auto const found = std::ranges::find(backends, backend, &VBackend::name);
    if (found == backends.end()) {
        std::vector<std::string> names;
        std::ranges::transform(backends, std::back_inserter(names), &VBackend::name);
        fail("there is no back end '", backend, "'; the plugins in ", mFolders, " offer ", names);
    }
    // Builds share a device unless they differ in a setting that concerns it.
    Settings key{{"backend", backend}, {"threads", environment.value("threads")}};
    for (auto const& setting : environment.all()) {
        if (setting.first.starts_with(backend + ".")) {
            key.insert(setting);
        }
    }
    std::scoped_lock const lock(mMutex);
    if (!mDevices.contains(key)) {
        auto opened = std::make_unique<OpenDevice>(OpenDevice{backend, environment, nullptr});
        try {
            Checked checked;
            opened->device.reset(checked((*found)->open(opened->environment, checked)));
        } catch (Error const& error) {
            fail("the back end '", backend, "' cannot be used: ", error.what());
        }
        loadPluginsFor(backend);
        mDevices[key] = std::move(opened);
    }
    return *mDevices.at(key);
}

OpenDevice const& Platform::choose(EnvironmentImpl const& environment, std::string const& preferred) {
    std::string const named = environment.flag("reference") ? kHostBackend : environment.value("backend");
    if (!named.empty()) {
        return open(named, environment);
    }
    std::vector<std::string> order = environment.list("backend-order");
    if (order.empty()) {
        std::vector<VBackend const*> backends = mCatalog.backends();
        std::ranges::stable_sort(backends, std::greater(), &VBackend::priority);
        std::ranges::transform(backends, std::back_inserter(order), &VBackend::name);
    }
    if (!preferred.empty()) {
        order.insert(order.begin(), preferred);
    }
    std::string reasons;
    for (std::string const& backend : order) {
        try {
            return open(backend, environment);
        } catch (Error const& error) {
            environment.say(Severity::kVerbose, error.what());
            reasons += text("; ", error.what());
        }
    }
    fail("no back end in ", mFolders, " can be used", reasons);
}

} // namespace kiln::core
