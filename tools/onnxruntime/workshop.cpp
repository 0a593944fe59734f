#include "tools/onnxruntime/workshop.h"

#include "tools/lib/driver/building/plan_cache.h"

#include <algorithm>

namespace kiln::ort {

Workshop::Workshop(Settings settings, Logger const* logger)
    : mSettings(std::move(settings)), mLogger(logger), mBench(mSettings, this),
      mStated(driver::modelFromSettings(mBench, "")) {
    for (char const* const key : {"output", "weights"}) {
        if (!mBench.setting(key).empty()) {
            fail("the setting '", key, "' has no meaning for a model that ONNX Runtime reads");
        }
    }
}

void Workshop::write(Severity severity, char const* message) noexcept {
    constexpr Level kLevels[] = {Level::kError, Level::kWarning, Level::kInfo, Level::kVerbose};
    hold<releaseStatus>(loggerLogMessage(mLogger, kLevels[static_cast<int>(severity)], message, "kiln", 0, "provider"));
}

driver::Model Workshop::optionsFor(driver::Strings const& inputs) const {
    auto const isOfAnotherPiece = [&](auto const& range) { return std::ranges::count(inputs, range.first) == 0; };
    driver::Model model = mStated;
    for (driver::StatedProfile& profile : model.profiles) {
        std::erase_if(profile.shapes, isOfAnotherPiece);
        std::erase_if(profile.values, isOfAnotherPiece);
    }
    return model;
}

Owned<VEngine> Workshop::engineFor(driver::Model const& model) {
    return driver::cachedEngine(mBench.host(), mSettings, model.bytes, *this,
                                [&] { return buildEngine(mBench, model, parse(mBench, model)); });
}

} // namespace kiln::ort
