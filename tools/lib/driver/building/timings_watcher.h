#pragma once

#include <kiln/sdk/host.h>

namespace kiln::driver {

struct TimedOffer {
    std::string tactic;
    std::string variant;
    double milliseconds;
};

/// Notes the offers that a build times, and restricts none.
class TimingsWatcher final : public VSelector {
public:
    void select(ChoicePoint const& point, Span<Candidate> candidates, bool* /*allowed*/) noexcept override {
        std::vector<TimedOffer>& timed = offers[point.name] = {};
        for (Candidate const& candidate : candidates) {
            if (candidate.milliseconds >= 0) {
                timed.push_back({candidate.tactic, candidate.variant, candidate.milliseconds});
            }
        }
    }
    void report(ChoicePoint const& /*point*/, Candidate const& /*winner*/) noexcept override {}

    /// By step.
    std::map<std::string, std::vector<TimedOffer>> offers;
};

} // namespace kiln::driver
