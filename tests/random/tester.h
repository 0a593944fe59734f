// Runs random graphs through the whole optimiser and compares the engines with the reference.
#pragma once

#include "tests/random/weaver.h"

namespace kiln::test {

struct Failure {
    uint64_t seed;
    /// Shrunk: without any one of its patterns, it passes.
    Recipe recipe;
    /// What went wrong, and the graph.
    std::string report;
};

class Tester {
public:
    Tester(Host const& host, Settings settings) : mHost(host), mSettings(std::move(settings)) {}

    /// Tries the seeds from `first` on, and stops after `maxFailures`.
    std::vector<Failure> search(uint64_t first, uint64_t count, size_t maxFailures) const;

private:
    /// Empty when the engine agrees with the reference.
    std::string problemWith(Recipe const& recipe) const;
    Recipe shrink(Recipe recipe) const;

    Host const& mHost;
    Settings mSettings;
};

} // namespace kiln::test
