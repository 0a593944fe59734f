// Runs random graphs through the whole optimiser and compares the engines with the reference.
#pragma once

#include "tests/random/leeway.h"

#include <optional>

namespace kiln::test {

struct Failure {
    uint64_t seed;
    /// Shrunk: without any one of its patterns, it passes.
    Recipe recipe;
    /// What went wrong, the tactics and the graph.
    std::string report;
};

class Tester {
public:
    /// With 16 or 8 bits, results get the Leeway of their graph. With 8, the inputs are the calibration data too.
    Tester(Host const& host, Settings settings) : mHost(host), mSettings(std::move(settings)) {}

    /// Tries the seeds from `first` up to `end`.
    std::optional<Failure> firstFailure(uint64_t first, uint64_t end);
    /// Of all such engines so far.
    Tally const& tally() const { return mTally; }

private:
    /// Empty when the engine agrees with the reference.
    std::string problemWith(Recipe const& recipe, uint64_t seed, Tally* tally = nullptr) const;
    Recipe shrink(uint64_t seed) const;

    Host const& mHost;
    Settings mSettings;
    Tally mTally;
};

} // namespace kiln::test
