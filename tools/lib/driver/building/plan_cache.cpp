#include "tools/lib/driver/building/plan_cache.h"

#include "tools/lib/driver/files.h"
#include "tools/lib/driver/text.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <kiln/abi/parser.h>
#include <kiln/sdk/environment.h>
#include <xxhash.h>

#include <algorithm>
#include <filesystem>
#include <set>

namespace kiln::driver {
namespace {

namespace fs = std::filesystem;

constexpr uintmax_t kCacheBytes = uintmax_t{8} << 30;

std::string variable(char const* name) {
    char const* const value = std::getenv(name);
    return value != nullptr ? value : "";
}

template <typename Function>
fs::path libraryOf(Function* function) {
    Dl_info library{};
    dladdr(reinterpret_cast<void*>(function), &library);
    return fs::canonical(library.dli_fname);
}

/// Tells one installation of Kiln and its plugins from any other.
std::string stampOfBinaries(Environment const& environment) {
    std::set<fs::path> binaries = {libraryOf(kilnCreateHost), libraryOf(kilnParseModel)};
    Strings folders = split(environment.setting("plugin-dirs"), "\n");
    std::ranges::copy(split(variable("KILN_PLUGIN_PATH"), ":"), std::back_inserter(folders));
    folders.push_back(libraryOf(kilnCreateHost).parent_path() / "kiln");
    std::error_code absent;
    for (std::string const& folder : folders) {
        for (fs::path const& file : fs::recursive_directory_iterator(folder, absent)) {
            if (file.extension() == ".so") {
                binaries.insert(file);
            }
        }
    }
    std::string stamp;
    for (fs::path const& binary : binaries) {
        stamp += text(binary.string(), '\0', fs::last_write_time(binary, absent).time_since_epoch().count(), '\0');
    }
    return stamp;
}

void removeOldPlans(fs::path const& folder) {
    std::multimap<fs::file_time_type, fs::path, std::greater<>> newestFirst;
    std::error_code removedMeanwhile;
    for (fs::path const& file : fs::directory_iterator(folder)) {
        if (file.extension() == ".plan") {
            newestFirst.emplace(fs::last_write_time(file, removedMeanwhile), file);
        }
    }
    uintmax_t keptBytes = 0;
    for (auto const& [time, plan] : newestFirst) {
        uintmax_t const bytes = fs::file_size(plan, removedMeanwhile);
        keptBytes += removedMeanwhile ? 0 : bytes;
        if (keptBytes > kCacheBytes) {
            fs::remove(plan, removedMeanwhile);
        }
    }
}

} // namespace

std::string digestOf(std::string_view bytes) {
    XXH128_hash_t const hash = XXH3_128bits(bytes.data(), bytes.size());
    return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

std::string cachedPlanPath(Host const& host, Settings const& stated, Span<char> model) {
    Environment const environment(*host.raw().environment());
    std::string const caches = variable("XDG_CACHE_HOME");
    std::string const home = variable("HOME");
    auto const isSet = [&](char const* key) { return !environment.setting(key).empty(); };
    if (std::ranges::any_of(std::array{"calibration.cache", "calibration.data", "timing-cache"}, isSet) ||
        (caches.empty() && home.empty())) {
        return {};
    }
    std::string const config = stated.contains("config") ? stated.at("config") : variable("KILN_CONFIG");
    std::string key = text(digestOf({model.data(), model.size()}), digestOf(config.empty() ? "" : readFile(config)),
                           host.device().traits().identity, '\0', stampOfBinaries(environment));
    for (auto const& [name, value] : stated) {
        key += text(name, '\0', value, '\0');
    }
    return (caches.empty() ? fs::path(home) / ".cache" : fs::path(caches)) / "kiln/plans" / (digestOf(key) + ".plan");
}

Owned<VEngine> loadCachedPlan(Host const& host, std::string const& path) {
    std::error_code absentOrReadOnly;
    fs::last_write_time(path, fs::file_time_type::clock::now(), absentOrReadOnly);
    try {
        return fs::exists(path, absentOrReadOnly) ? host.loadFile(path) : nullptr;
    } catch (Error const&) {
        return nullptr;
    }
}

void keepPlan(Span<char> plan, std::string const& path, VLog& log) {
    fs::path const folder = fs::path(path).parent_path();
    try {
        if (fs::create_directories(folder)) {
            // A plan holds compiled code, so nobody else may put one here.
            fs::permissions(folder, fs::perms::owner_all);
        }
        writeFile(path, plan);
        removeOldPlans(folder);
    } catch (std::runtime_error const& error) {
        log.write(Severity::kWarning, text("a plan cannot be kept in ", folder.string(),
                                           ", so the next process will build it again: ", error.what())
                                          .c_str());
    }
}

Owned<VEngine> cachedEngine(Host const& host, Settings const& stated, Span<char> model, VLog& log,
                            std::function<Owned<VEngine>()> const& build) {
    std::string const path = cachedPlanPath(host, stated, model);
    Owned<VEngine> engine = loadCachedPlan(host, path);
    if (!engine) {
        engine = build();
        if (!path.empty()) {
            keepPlan(engine->plan(), path, log);
        }
    }
    return engine;
}

} // namespace kiln::driver
