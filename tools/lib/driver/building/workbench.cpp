#include "tools/lib/driver/building/workbench.h"

#include "tools/lib/driver/building/calibration.h"
#include "tools/lib/driver/building/idle_settings.h"
#include "tools/lib/driver/building/timing_file.h"

namespace kiln::driver {

Workbench::Workbench(Settings const& settings, VLog* log, VSelector* watcher, BatchReader batches)
    : mHost(settings, log), mTimings(mHost.raw().createTimingCache()), mWatcher(watcher), mBatches(std::move(batches)) {
}

Strings Workbench::listSetting(char const* key) const {
    Strings items = split(setting(key), "\n");
    std::erase(items, "");
    return items;
}

std::optional<Arrays> Workbench::readBatch(size_t index) const {
    return mBatches(index,
                    !setting("max-error").empty() || !setting("calibration.cache").empty() || learnsRounding(mHost));
}

bool Workbench::calibrates() const {
    return (isEightBit(mHost) || learnsRounding(mHost) || boundsSixteenBits(mHost)) && hasData();
}

void Workbench::build(VGraph const& graph, BuildOptions options, PictureUse const& pictures, VByteSink& plan) const {
    options.timingCache = mTimings.get();
    if (mWatcher != nullptr) {
        options.selector = mWatcher;
        options.settings["selector-watches"] = "true";
    }
    warnOfIdleCalibration(mHost, hasBatches());
    CalibrationFiles calibration(*this, pictures);
    if (options.calibration == nullptr) {
        options.calibration = &calibration;
    }
    if (hasData() && learnsRounding(mHost) && setting("quantize.rounding").empty()) {
        options.settings["quantize.rounding"] = "gptq";
    }
    Timings const timings{[&](std::string const& bytes) {
                              Checked checked;
                              checked(mTimings->merge(bytes, checked));
                          },
                          [&](VByteSink& bytes) { mTimings->serialize(bytes); }};
    try {
        buildWithTimingFile(
            setting("timing-cache"), timings, [&](std::string const& message) { log(Severity::kWarning, message); },
            [&] { mHost.build(graph, options, plan); });
    } catch (Error const& error) {
        calibration.nameCacheIn(error);
        throw;
    }
}

std::string Workbench::describePlugins() const {
    StringSink json;
    mHost.raw().describePlugins(json);
    return std::move(json.bytes);
}

} // namespace kiln::driver
