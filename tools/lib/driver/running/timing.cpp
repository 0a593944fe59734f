#include "tools/lib/driver/running/timing.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <numeric>

namespace kiln::driver {
namespace {

/// Bounds the memory for samples when an inference takes next to no time.
constexpr int64_t kEnoughRuns = 100'000;

class Inference final : public VWork {
public:
    explicit Inference(Runner& runner) : mRunner(runner) {}

    bool launch(VErrorSink& error) noexcept override {
        return guard(error, [&] { return mRunner.enqueue(), true; });
    }

private:
    Runner& mRunner;
};

/// Profiles a context for as long as it lives.
class StepRecorder final : public VProfiler {
public:
    explicit StepRecorder(VContext& context) : mContext(context) { mContext.setProfiler(this); }
    StepRecorder(StepRecorder const&) = delete;
    StepRecorder& operator=(StepRecorder const&) = delete;
    ~StepRecorder() { mContext.setProfiler(nullptr); }

    void record(char const* step, double milliseconds) noexcept override {
        auto const [entry, isNew] = mSteps.try_emplace(step);
        if (isNew) {
            mOrder.emplace_back(step);
        }
        entry->second.thisRun += milliseconds; // A step within a loop comes more than once.
    }
    void endRun() {
        for (auto& [name, step] : mSteps) {
            step.samples.add(std::exchange(step.thisRun, 0));
        }
    }
    std::vector<StepTime> times() const {
        std::vector<StepTime> inOrder;
        for (std::string const& name : mOrder) {
            inOrder.push_back({name, mSteps.at(name).samples});
        }
        return inOrder;
    }

private:
    struct Record {
        double thisRun = 0;
        Samples samples;
    };

    VContext& mContext;
    std::vector<std::string> mOrder;
    std::map<std::string, Record> mSteps;
};

} // namespace

double Samples::mean() const {
    return std::accumulate(mTimes.begin(), mTimes.end(), 0.0) / static_cast<double>(mTimes.size());
}

double Samples::quantile(double fraction) const {
    std::vector<double> sorted = mTimes;
    std::ranges::sort(sorted);
    double const position = fraction * static_cast<double>(sorted.size() - 1);
    auto const below = static_cast<size_t>(position);
    return std::lerp(sorted.at(below), sorted[std::min(below + 1, sorted.size() - 1)], position - std::floor(position));
}

Samples timeInferences(Runner& runner, TimingLimits const& limits) {
    for (int64_t run = 0; run < limits.warmupRuns; ++run) {
        runner.enqueue();
    }
    runner.synchronize();

    using Clock = std::chrono::steady_clock;
    auto const deadline = Clock::now() + std::chrono::duration<double>(limits.seconds);
    bool const isHost = runner.engine().device()->traits().isHost;
    Inference inference(runner);
    Samples samples;
    for (int64_t run = 0; run < limits.runs || (run < kEnoughRuns && Clock::now() < deadline); ++run) {
        if (!isHost) {
            // An untimed inference keeps the device busy while the timed one is submitted, as under load.
            runner.enqueue();
        }
        Checked checked;
        samples.add(checked(runner.context().queue()->measure(inference, false, checked)));
    }
    return samples;
}

std::vector<StepTime> timeSteps(Runner& runner, int64_t runs) {
    StepRecorder recorder(runner.context());
    for (int64_t run = 0; run < runs; ++run) {
        runner.enqueue();
        recorder.endRun();
    }
    return recorder.times();
}

int64_t countLaunches(Runner& runner) {
    Checked checked;
    return checked(runner.context().countLaunches(checked));
}

} // namespace kiln::driver
