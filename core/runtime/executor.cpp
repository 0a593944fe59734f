#include "core/runtime/executor.h"

#include "core/graph/cancellation.h"
#include "core/runtime/step_run.h"

#include <span>

namespace kiln::core {
namespace {

/// Finding the branches of a stretch takes time and memory in proportion to the square of its steps.
constexpr size_t kMostBranchingSteps = 4096;

/// Pieces save the host about 1 us a step over direct launches, but the device idles some 50 us around and between
/// them.
constexpr size_t kMostDirectSteps = 64;
constexpr size_t kShortestPiece = 6;
constexpr size_t kLongestPiece = 16;

/// For a stretch with new shapes or addresses. The device runs one piece while the host prepares the next, so it idles
/// during the first and the host during the last, and those are short. But each piece costs both a few microseconds.
size_t stepsInPiece(size_t before, size_t left) {
    return left < kShortestPiece * 3 / 2 ? left : std::clamp(std::min(before, left) / 2, kShortestPiece, kLongestPiece);
}

template <typename Extension>
Extension* extensionOf(SiteImpl& site, char const* id) {
    return static_cast<Extension*>(site.queue()->queryInterface(id, 1));
}

} // namespace

Workplace::Workplace(Target& engineTarget, bool usesHost)
    : target(engineTarget), kernelMemory(engineTarget.memory()), sites(engineTarget, kernelMemory, usesHost),
      branches(extensionOf<VBranches>(sites[Side::kDevice], kBranchesId)),
      updates(extensionOf<VUpdates>(sites[Side::kDevice], kUpdatesId)),
      markers(extensionOf<VMarkers>(sites[Side::kDevice], kMarkersId)),
      retirement(sites[Side::kDevice], updates, target.traits().isHost) {}

Storage& Workplace::storageOf(Schedule const& schedule) {
    return storages.try_emplace(&schedule, schedule, target, retirement, schedule.graph->isSubgraph()).first->second;
}

bool bindDims(Span<Dim> dims, Span<int64_t> given, DimValues& values) {
    return std::ranges::equal(dims, given, [&](Dim dim, int64_t value) {
        Atom const* const symbol = asSymbol(dim);
        if (symbol != nullptr && !values.knows(*symbol) && value >= symbol->range.min && value <= symbol->range.max) {
            values.set(*symbol, value);
        }
        return values.knows(dim) && values(dim) == value;
    });
}

void checkRequirements(GraphImpl const& graph, DimValues& values) {
    for (Requirement const& requirement : graph.requirements()) {
        if (values.knows(requirement.condition) && values(requirement.condition) == 0) {
            std::string sizes;
            for (Atom const* symbol : symbolsOf(requirement.condition)) {
                sizes += text(sizes.empty() ? " (with " : ", ", symbol->name, " = ", values.atom(*symbol));
            }
            fail(requirement.message, sizes, sizes.empty() ? "" : ")");
        }
    }
}

/// Consecutive steps, as work for the queue.
class Executor::Stretch final : public VSteps {
public:
    Stretch(Executor& owner, size_t first, size_t end) : mOwner(owner), mFirst(first), mEnd(end) {}

    /// A kernel may allocate or wait while it is configured, so that must be over before the queue records.
    void prepare() const {
        for (size_t index = mFirst; index < mEnd; ++index) {
            mOwner.mSteps[index]->prepareEarly();
        }
    }

    bool launch(VErrorSink& error) noexcept override {
        return guard(error, [this] {
            for (size_t index = mFirst; index < mEnd; ++index) {
                mOwner.mSteps[index]->launch();
            }
            return true;
        });
    }

    bool launchStep(size_t step, VErrorSink& error) noexcept override {
        return guard(error, [&] { return mOwner.mSteps[mFirst + step]->launch(), true; });
    }

    Span<Span<size_t>> predecessors(VErrorSink& error) noexcept override {
        return guard(error,
                     [this] { return mEnd - mFirst <= kMostBranchingSteps ? findBranches() : Span<Span<size_t>>(); });
    }

private:
    Span<Span<size_t>> findBranches() {
        std::vector<Effects> effects;
        for (size_t index = mFirst; index < mEnd; ++index) {
            effects.push_back(mOwner.mSteps[index]->effects());
        }
        mPredecessors = predecessorsOf(effects);
        mLists.assign(mPredecessors.begin(), mPredecessors.end());
        for (size_t step = 1; step < mPredecessors.size(); ++step) {
            if (mPredecessors[step] != std::vector{step - 1}) {
                return mLists;
            }
        }
        return {};
    }

    Executor& mOwner;
    size_t mFirst;
    size_t mEnd;
    std::vector<std::vector<size_t>> mPredecessors;
    std::vector<Span<size_t>> mLists;
};

Executor::Executor(Schedule const& schedule, Workplace& workplace, Sizes& sizes)
    : mSchedule(schedule), mWorkplace(workplace), mStorage(workplace.storageOf(schedule)), mSizes(sizes),
      mValues(sizes.values), mIsTaken(schedule.handovers.size()) {
    for (Step const& step : schedule.steps) {
        mSteps.push_back(std::make_unique<StepRun>(step, *this));
    }
}

Executor::~Executor() = default;

void Executor::reset() {
    for (Atom const* symbol : mSchedule.ownSymbols) {
        mValues.forget(*symbol);
    }
}

bool Executor::leaveOut(std::vector<bool> const& isTaken) {
    if (isTaken == mIsTaken) {
        return false;
    }
    mIsTaken = isTaken;
    for (size_t index = 0; index < isTaken.size(); ++index) {
        for (size_t const step : mSchedule.handovers[index].steps) {
            mSteps[step]->isLeftOut = isTaken[index];
        }
    }
    return true;
}

size_t Executor::stretchEnd(size_t first) const {
    while (first < mSteps.size() && mSchedule.steps[first].isRecordable()) {
        ++first;
    }
    return first;
}

size_t Executor::findBodies(size_t first, size_t end) const {
    while (first < end && mSchedule.steps[first].bodies.empty()) {
        ++first;
    }
    return first;
}

void Executor::launchOnce(size_t first, size_t end) {
    while (first < end) {
        size_t const stop = std::max(findBodies(first, end), first + 1);
        if (stop - first > kMostDirectSteps) {
            replayInPieces(first, stop);
        } else {
            std::ranges::for_each(std::span(mSteps).subspan(first, stop - first), &StepRun::launch);
        }
        // The program may capture its next run, with the bodies that this one has not entered.
        mSteps[first]->prepareEarly();
        first = stop;
    }
}

void Executor::replay(size_t first, size_t end) {
    uint64_t const seed = mSizes.id << 24U ^ first;
    if (mWorkplace.updates != nullptr &&
        !mWorkplace.habits[&mSchedule.steps[first]].isHabit(mStorage.fingerprint(seed))) {
        return launchOnce(first, end);
    }
    Stretch stretch(*this, first, end);
    stretch.prepare();
    Checked checked;
    uint64_t key = mStorage.fingerprint(seed);
    if (findBodies(first, end) < end) {
        for (auto& [schedule, storage] : mWorkplace.storages) {
            key = storage.fingerprintBlocks(key);
        }
    }
    checked(mWorkplace.branches != nullptr ? mWorkplace.branches->replaySteps(key, stretch, checked)
                                           : mWorkplace.sites[Side::kDevice].queue()->replay(key, stretch, checked));
}

void Executor::replayInPieces(size_t first, size_t end) {
    Checked checked;
    std::vector<size_t> bases;
    for (size_t start = first; start < end;) {
        size_t const stop = start + stepsInPiece(start - first, end - start);
        Stretch piece(*this, start, stop);
        piece.prepare();
        bases.clear();
        for (size_t index = start; index < stop; ++index) {
            mSteps[index]->listBases(bases);
        }
        uint64_t const key = mStorage.fingerprint(mSizes.id, bases);
        auto const series = reinterpret_cast<uintptr_t>(&mSchedule.steps[start]);
        checked(mWorkplace.updates->replayUpdated(series, key, piece, checked));
        start = stop;
    }
}

void Executor::run() {
    bool const isStepwise = mWorkplace.profiler != nullptr || mWorkplace.observer != nullptr;
    Checked checked;
    for (size_t first = 0; first < mSteps.size();) {
        Step const& step = mSchedule.steps[first];
        VQueue& queue = *mWorkplace.sites[step.side].queue();
        size_t const end = isStepwise ? first + 1 : std::max(stretchEnd(first), first + 1);
        Stretch stretch(*this, first, end);
        if (mWorkplace.profiler != nullptr) {
            stretch.prepare();
            mWorkplace.profiler->record(step.name.c_str(), checked(queue.measure(stretch, false, checked)));
        } else if (step.isRecordable() && !isStepwise) {
            replay(first, end);
        } else {
            checked(stretch.launch(checked));
        }
        if (mWorkplace.observer != nullptr && step.conversion == nullptr) {
            mSteps[first]->showOutputs(*mWorkplace.observer);
        }
        first = end;
    }
}

int64_t Executor::countLaunches() {
    int64_t total = 0;
    Checked checked;
    for (size_t first = 0; first < mSteps.size();) {
        size_t const end = findBodies(first, stretchEnd(first));
        Stretch stretch(*this, first, end);
        stretch.prepare();
        total += end > first ? checked(mWorkplace.sites[Side::kDevice].queue()->countLaunches(stretch, checked)) : 1;
        first = std::max(end, first + 1);
    }
    return mWorkplace.target.traits().isHost ? -1 : total;
}

size_t Executor::bytes() const {
    size_t total = 0;
    for (auto const& step : mSteps) {
        total += step->bytes();
    }
    return total;
}

void Executor::retire() { std::ranges::for_each(mSteps, &StepRun::retire); }

void Executor::call(Span<Tensor> inputs, Tensor* outputs) {
    GraphImpl const& graph = *mSchedule.graph;
    if (inputs.size() != graph.inputs().size()) {
        fail("a subgraph with ", graph.inputs().size(), " inputs was given ", inputs.size());
    }
    throwIfCancelled();
    reset();
    for (size_t index = 0; index < inputs.size(); ++index) {
        ValueInfo const& formal = *graph.inputs()[index];
        TensorShape const& actual = inputs[index].shape;
        if (formal.type != actual.type ||
            !bindDims(formal.shape, {actual.dims, static_cast<size_t>(actual.rank)}, mValues)) {
            fail("the subgraph's input '", formal.name, "' is ", formal.type, " ", formal.shape, ", but was given ",
                 actual.type, " ", dimsOf(actual));
        }
        mStorage.setAddress(mSchedule.inputs[index], inputs[index].data);
    }
    checkRequirements(graph, mValues);
    for (auto const& step : mSteps) {
        step->launch();
    }
    // A loop whose sizes change would else keep the launchers of all its rounds.
    if (!mSchedule.ownSymbols.empty()) {
        mWorkplace.retirement.collect();
    }
    for (size_t index = 0; index < mSchedule.outputs.size(); ++index) {
        ValueInfo const& value = *graph.outputs()[index].value;
        outputs[index] = {mValues.shapeOf(value.type, Layout::kLinear, value.shape, denseStrides(value.shape)),
                          mStorage.address(mStorage.locate(mSchedule.outputs[index], 0, mValues))};
    }
}

} // namespace kiln::core
