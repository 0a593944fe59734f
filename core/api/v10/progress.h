// The stages of one build, as the phases of an IProgressMonitor.
#pragma once

#include "core/api/common/convert.h"

#include <kiln/sdk/cancellation.h>

#include <atomic>

namespace kiln::api {

class MonitoredBuild final : private Cancellation {
public:
    explicit MonitoredBuild(IProgressMonitor& monitor) : mMonitor(monitor) { monitor.phaseStart(kWhole, nullptr, 1); }
    ~MonitoredBuild() override {
        endPhase();
        mMonitor.phaseFinish(kWhole);
    }

    void note(char const* stage, size_t done, size_t total) {
        if (mIsCancelled) {
            return;
        }
        // A stage comes again for each profile, and one whose length is not known outgrows its phase.
        if (mPhase != stage || done <= mDone || done > mTotal) {
            endPhase();
            mPhase = stage;
            mTotal = std::max<size_t>({total, done, 1});
            mMonitor.phaseStart(stage, kWhole, static_cast<int32_t>(mTotal));
        }
        mDone = done;
        mIsCancelled = done > 0 && !mMonitor.stepComplete(stage, static_cast<int32_t>(done - 1));
    }

    /// Fails when the monitor has cancelled, even at the last step.
    void finish() {
        endPhase();
        if (mIsCancelled || !mMonitor.stepComplete(kWhole, 0)) {
            fail("the progress monitor cancelled the build");
        }
    }

private:
    static constexpr char const* kWhole = "Building engine";

    bool shouldStop() noexcept override { return mIsCancelled; }
    void endPhase() {
        if (!mPhase.empty()) {
            mMonitor.phaseFinish(std::exchange(mPhase, "").c_str());
        }
    }

    IProgressMonitor& mMonitor;
    std::string mPhase;
    size_t mDone = 0;
    size_t mTotal = 0;
    std::atomic<bool> mIsCancelled = false;
};

} // namespace kiln::api
