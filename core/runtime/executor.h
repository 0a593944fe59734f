// Runs one schedule for one set of input shapes.
#pragma once

#include "core/runtime/storage.h"

#include <kiln/abi/branches.h>
#include <kiln/abi/host.h>

namespace kiln::core {

/// What the executors of a context share.
struct Workplace {
    Workplace(Target& engineTarget, bool usesHost) : target(engineTarget), sites(engineTarget, usesHost) {}

    Storage& storageOf(Schedule const& schedule);

    Target const& target;
    Sites sites;
    std::map<Schedule const*, Storage> storages;
    VProfiler* profiler = nullptr;
    /// Sets the address of an output of the top graph whose shape has just become known.
    std::function<void(size_t output)> placeLateOutput;
};

/// Gives the symbols among `dims` their values, and checks the rest. False when they do not fit.
bool bindDims(Span<Dim> dims, Span<int64_t> given, DimValues& values);

/// Checks those of the graph's requirements whose symbols have values.
void checkRequirements(GraphImpl const& graph, DimValues& values);

class Executor {
public:
    /// Configures the steps whose shapes `values` already tells. `id` tells executors of a context apart.
    Executor(Schedule const& schedule, Workplace& workplace, DimValues& values, uint64_t id);
    Executor(Executor const&) = delete;
    Executor& operator=(Executor const&) = delete;
    ~Executor();

    /// Forgets the sizes that the last run found.
    void reset();
    void run();
    int64_t countLaunches();

private:
    class StepRun;
    class Stretch;

    void call(Span<Tensor> inputs, Tensor* outputs);
    /// The end of the steps from `first` on that can be recorded together.
    size_t stretchEnd(size_t first) const;

    Schedule const& mSchedule;
    Workplace& mWorkplace;
    Storage& mStorage;
    DimValues& mValues;
    uint64_t mId;
    VBranches* mBranches;
    std::vector<std::unique_ptr<StepRun>> mSteps;
};

} // namespace kiln::core
