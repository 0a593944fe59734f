#include "tools/driver/workbench.h"

#include "tools/driver/calibration.h"
#include "tools/driver/files.h"

namespace kiln::driver {
namespace {

/// It may be another program's, or named by mistake. Gives what to tell the user.
std::string keepIfForeign(std::string const& path) {
    std::string const bytes = readFile(path);
    if (startsAsTimingCache(bytes)) {
        return "";
    }
    std::string const copy = path + ".old";
    if (fileExists(copy) && readFile(copy) != bytes) {
        fail("'", path, "' is no timing cache of Kiln's, and '", copy, "' is taken; remove one, or name another file");
    }
    writeFile(copy, bytes);
    return text("; its contents are kept in '", copy, "'");
}

} // namespace

bool startsAsTimingCache(std::string_view file) { return std::string_view("KLNT").starts_with(file.substr(0, 4)); }

Workbench::Workbench(Settings const& settings, VLog* log, VSelector* watcher)
    : mHost(settings, log), mTimings(mHost.raw().createTimingCache()), mWatcher(watcher) {}

void Workbench::log(Severity severity, std::string const& message) const {
    mHost.raw().environment()->log(severity, message.c_str());
}

std::string Workbench::setting(char const* key) const {
    char const* const value = mHost.raw().environment()->setting(key);
    return value != nullptr ? value : "";
}

Strings Workbench::listSetting(char const* key) const {
    Strings items = split(setting(key), "\n");
    std::erase(items, "");
    return items;
}

std::string Workbench::mergeTimings(std::string const& path) const {
    std::string const bytes = fileExists(path) ? readFile(path) : "";
    try {
        Checked checked;
        checked(bytes.empty() || mTimings->merge(bytes, checked));
        return "";
    } catch (Error const& damage) {
        return damage.what();
    }
}

void Workbench::warnOfIdleCalibration() const {
    bool const isEightBit = setting("precision") == "int8" || setting("precision") == "fp8";
    for (char const* key : {"calibration.data", "calibration.cache", "calibration.algorithm", "max-error"}) {
        if (!isEightBit && !setting(key).empty()) {
            log(Severity::kWarning, text("'", key, "' has no effect, as the precision is neither int8 nor fp8"));
        }
    }
}

void Workbench::build(VGraph const& graph, BuildOptions options, VByteSink& plan) const {
    options.timingCache = mTimings.get();
    if (mWatcher != nullptr) {
        options.selector = mWatcher;
        options.settings["selector-watches"] = "true";
    }
    warnOfIdleCalibration();
    CalibrationFiles calibration(*this);
    options.calibration = options.calibration != nullptr ? options.calibration : &calibration;
    std::string const path = setting("timing-cache");
    if (path.empty()) {
        mHost.build(graph, options, plan);
        return;
    }
    FileWriter cache(path);
    if (std::string const damage = mergeTimings(path); !damage.empty()) {
        log(Severity::kWarning, text("rebuilding the timing cache '", path, "': ", damage, keepIfForeign(path)));
    }
    mHost.build(graph, options, plan);
    FolderLock const lock(path);
    mergeTimings(path); // Another build may have added to it meanwhile.
    mTimings->serialize(cache);
    cache.commit();
}

std::string Workbench::describePlugins() const {
    StringSink json;
    mHost.raw().describePlugins(json);
    return std::move(json.bytes);
}

} // namespace kiln::driver
