#include "core/runtime/fault_watch.h"

namespace kiln::core {

FaultWatch::FaultWatch(VQueue& queue, EnvironmentImpl const& environment, GivenWarnings& warnings)
    : mQueue(queue), mFaults(static_cast<VFaults*>(queue.queryInterface(kFaultsId, 1))), mEnvironment(environment),
      mWarnings(warnings) {}

FaultWatch::~FaultWatch() {
    if (std::optional<std::string> const fault = takeFault(true)) {
        mEnvironment.say(Severity::kError, "in the context's last run, ", *fault);
    }
}

void FaultWatch::report(Severity severity, char const* message) noexcept {
    if (severity == Severity::kError) {
        mFault = message;
    } else if (mWarnings.isNew(message)) {
        mEnvironment.log(severity, message);
    }
}

std::optional<std::string> FaultWatch::takeFault(bool isIdle) noexcept {
    if (mFaults != nullptr) {
        mFaults->collect(*this, isIdle);
    }
    return std::exchange(mFault, std::nullopt);
}

bool FaultWatch::isSound(VErrorSink& error, bool isIdle) noexcept {
    std::optional<std::string> const fault = takeFault(isIdle);
    if (fault) {
        error.fail(text(isIdle ? "" : "in work that was queued earlier, ", *fault).c_str());
    }
    return !fault;
}

} // namespace kiln::core
