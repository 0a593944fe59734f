// Device time of inferences whose inputs are on the device already.
#pragma once

#include "tools/lib/driver/running/inference.h"

namespace kiln::driver {

struct TimingLimits {
    int64_t warmupRuns = 10;
    /// Timing ends once it has had both this many runs and this long.
    int64_t runs = 10;
    double seconds = 1;
};

/// Milliseconds, one for each run.
class Samples {
public:
    void add(double milliseconds) { mTimes.push_back(milliseconds); }

    size_t count() const { return mTimes.size(); }
    double mean() const;
    /// `fraction` is from 0 to 1. It interpolates between neighbours.
    double quantile(double fraction) const;
    double median() const { return quantile(0.5); }

private:
    std::vector<double> mTimes;
};

Samples timeInferences(Runner& runner, TimingLimits const& limits);

struct StepTime {
    std::string name;
    Samples samples;
};

/// In running order. Steps are waited for one by one, so on a GPU they add up to more than an inference.
std::vector<StepTime> timeSteps(Runner& runner, int64_t runs);

/// Kernels and copies in one inference; -1 on the host.
int64_t countLaunches(Runner& runner);

} // namespace kiln::driver
