// Runs one schedule for one set of input shapes at a time.
#pragma once

#include "core/runtime/habits.h"
#include "core/runtime/sites.h"
#include "core/runtime/storage.h"

#include <kiln/abi/branches.h>
#include <kiln/abi/context_options.h>
#include <kiln/abi/host.h>
#include <kiln/abi/markers.h>

namespace kiln::core {

/// What the executors of a context share.
struct Workplace {
    Workplace(Target& engineTarget, bool usesHost);

    Storage& storageOf(Schedule const& schedule);

    Target const& target;
    /// What kernels allocate for themselves.
    CountedMemory kernelMemory;
    Sites sites;
    /// Extensions of the device's queue; each may be null.
    VBranches* branches;
    VUpdates* updates;
    VMarkers* markers;
    Retirement retirement;
    /// By the first step of a stretch.
    std::unordered_map<Step const*, Habits> habits;
    std::map<Schedule const*, Storage> storages;
    VProfiler* profiler = nullptr;
    VTensorObserver* observer = nullptr;
    bool usesMarkers = true;
    /// See VContextOptions::setTemporaryMemory.
    VMemory* temporaryMemory = nullptr;
    /// Sets the address of an output of the top graph whose shape has just become known.
    std::function<void(size_t output)> placeLateOutput;
};

/// Gives the symbols among `dims` their values, and checks the rest. False when they do not fit.
bool bindDims(Span<Dim> dims, Span<int64_t> given, DimValues& values);

/// Checks those of the graph's requirements whose symbols have values.
void checkRequirements(GraphImpl const& graph, DimValues& values);

/// The values of the symbols for one set of input shapes.
struct Sizes {
    DimValues values;
    /// Differs for each set that a context has had. Never 0.
    uint64_t id = 0;
};

class Executor {
public:
    /// It follows `sizes` when they change, and configures each step just before its next launch.
    Executor(Schedule const& schedule, Workplace& workplace, Sizes& sizes);
    Executor(Executor const&) = delete;
    Executor& operator=(Executor const&) = delete;
    ~Executor();

    /// Forgets the sizes that the last run found.
    void reset();
    /// Runs without the steps of those of the schedule's handovers that are taken. True if these have changed.
    bool leaveOut(std::vector<bool> const& isTaken);
    void run();
    int64_t countLaunches();
    /// About what it holds on to, on the host and through the kernels' allocations.
    size_t bytes() const;
    /// Before it is destroyed while its work may still be queued.
    void retire();

private:
    class StepRun;
    class Stretch;

    void call(Span<Tensor> inputs, Tensor* outputs);
    /// The end of the steps from `first` on that can be recorded together.
    size_t stretchEnd(size_t first) const;
    /// The first of these steps that has subgraphs, or else `end`.
    size_t findBodies(size_t first, size_t end) const;
    void replay(size_t first, size_t end);
    /// For shapes or addresses that are no habit.
    void launchOnce(size_t first, size_t end);
    void replayInPieces(size_t first, size_t end);

    Schedule const& mSchedule;
    Workplace& mWorkplace;
    Storage& mStorage;
    Sizes& mSizes;
    DimValues& mValues;
    std::vector<std::unique_ptr<StepRun>> mSteps;
    std::vector<bool> mIsTaken;
};

} // namespace kiln::core
