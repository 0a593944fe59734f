#include "core/runtime/executor.h"

#include <kiln/abi/markers.h>

namespace kiln::core {
namespace {

/// Names a step's launches for the device's profiler, if it has one.
class MarkedRange {
public:
    MarkedRange(VMarkers* markers, char const* name) : mMarkers(markers) {
        if (mMarkers != nullptr) {
            mMarkers->beginRange(name);
        }
    }
    MarkedRange(MarkedRange const&) = delete;
    MarkedRange& operator=(MarkedRange const&) = delete;
    ~MarkedRange() {
        if (mMarkers != nullptr) {
            mMarkers->endRange();
        }
    }

private:
    VMarkers* mMarkers;
};

} // namespace

Storage& Workplace::storageOf(Schedule const& schedule) {
    return storages.try_emplace(&schedule, schedule, target, sites, schedule.graph->isSubgraph()).first->second;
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

class Executor::StepRun final : public BasicRun {
public:
    StepRun(Step const& step, Executor& owner)
        : BasicRun(owner.mValues, owner.mWorkplace.sites[step.side]), mStep(step), mOwner(owner),
          mStorage(owner.mStorage), mInputs(step.inputs.size()), mOutputs(step.outputs.size()),
          mLateValues(step.lateSymbols.size()), mBodies(step.bodies.size()),
          mMarkers(static_cast<VMarkers*>(site()->queue()->queryInterface(kMarkersId, 1))) {
        inputs.resize(step.inputs.size());
        outputs.resize(step.outputs.size());
        if (!step.isLate()) {
            naming([this] { configure(); });
        }
    }

    /// Not while the queue records, unless the step is recordable.
    void launch() {
        MarkedRange const range(mMarkers, mStep.name.c_str());
        naming([this] {
            if (mStep.isLate()) {
                prepareLate();
            }
            if (mLauncher != nullptr) {
                updateAddresses();
                Checked checked;
                if (!checked(mLauncher->run(*this, checked)) || !isResolved(*mStep.node)) {
                    fail("it did not finish its work");
                }
            }
        });
    }

    void* workspace(size_t bytes, VErrorSink& error) noexcept override {
        bool const isPlanned = mStep.workspace != kNoBuffer && bytes <= mStep.option.offer.workspaceBytes;
        return isPlanned ? mStorage.address(mWorkspace)
                         : guard(error, [&] { return mStorage.spareWorkspace(mStep.side, bytes); });
    }

    bool resolve(Dim symbol, int64_t value, VErrorSink& error) noexcept override {
        return guard(error, [&] {
            if (setSymbol(*mStep.node, symbol, value)) {
                checkRequirements(*mOwner.mSchedule.graph, values());
                placeOutputs();
                updateAddresses();
            }
            return true;
        });
    }

    bool call(VGraph const* subgraph, Span<Tensor> arguments, Tensor* results, VErrorSink& error) noexcept override {
        return guard(error, [&] {
            for (size_t index = 0; index < mBodies.size(); ++index) {
                if (mStep.bodies[index]->graph == subgraph) {
                    if (mBodies[index] == nullptr) {
                        mBodies[index] =
                            std::make_unique<Executor>(*mStep.bodies[index], mOwner.mWorkplace, values(), 0);
                    }
                    mBodies[index]->call(arguments, results);
                    return true;
                }
            }
            fail("it called a graph that is not its own");
        });
    }

private:
    template <typename Action>
    void naming(Action const& action) const {
        try {
            action();
        } catch (Error const& error) {
            fail("step '", mStep.name, "' (", mStep.option.tactic->name(), "): ", error.what());
        }
    }

    void place(std::vector<Placement> const& operands, std::vector<Tensor>& tensors, std::vector<Location>& locations) {
        for (size_t index = 0; index < operands.size(); ++index) {
            Placement const& operand = operands[index];
            tensors[index].shape = operand.shapeAt(values());
            locations[index] = mStorage.locate(operand.buffer, operand.offset * operand.elementBytes(), values());
        }
    }

    void placeOutputs() {
        place(mStep.outputs, outputs, mOutputs);
        Schedule const& schedule = mOwner.mSchedule;
        for (Placement const& output : mStep.outputs) {
            size_t const root = schedule.rootOf(output.buffer).first;
            Buffer const& buffer = schedule.buffers[root];
            if (buffer.kind == Buffer::Kind::kGrowing ||
                (buffer.kind == Buffer::Kind::kOutput && schedule.graph->isSubgraph())) {
                mStorage.reserve(root, static_cast<size_t>(values()(buffer.bytes)));
            }
        }
    }

    void configure() {
        place(mStep.inputs, inputs, mInputs);
        mWorkspace = mStorage.locate(mStep.workspace, 0, values());
        if (mStep.node->symbols.empty()) {
            placeOutputs();
        }
        if (!mStep.node->symbols.empty() || !hasNothingToWrite()) {
            Checked checked;
            mLauncher.reset(checked(mStep.kernel->configure(*this, *site(), checked)));
        }
        mIsConfigured = true;
    }

    /// Configures again when a size that depends on data has changed.
    void prepareLate() {
        for (size_t index = 0; index < mLateValues.size(); ++index) {
            int64_t const value = values().atom(*mStep.lateSymbols[index]);
            mIsConfigured = std::exchange(mLateValues[index], value) == value && mIsConfigured;
        }
        if (!mIsConfigured) {
            if (mLauncher != nullptr) {
                mOwner.mWorkplace.sites[Side::kDevice].synchronize();
                mLauncher.reset();
            }
            configure();
        }
        Buffer const& buffer = mOwner.mSchedule.buffers[mStep.outputs[0].buffer];
        if (buffer.kind == Buffer::Kind::kOutput && !mOwner.mSchedule.graph->isSubgraph()) {
            mOwner.mWorkplace.placeLateOutput(buffer.index);
        }
    }

    void updateAddresses() {
        for (size_t index = 0; index < inputs.size(); ++index) {
            inputs[index].data = mStorage.address(mInputs[index]);
        }
        for (size_t index = 0; index < outputs.size(); ++index) {
            outputs[index].data = mStorage.address(mOutputs[index]);
        }
    }

    Step const& mStep;
    Executor& mOwner;
    Storage& mStorage;
    std::vector<Location> mInputs;
    std::vector<Location> mOutputs;
    Location mWorkspace;
    Ints mLateValues;
    bool mIsConfigured = false;
    Owned<VLauncher> mLauncher;
    std::vector<std::unique_ptr<Executor>> mBodies;
    VMarkers* mMarkers;
};

/// Consecutive steps, as work for the queue.
class Executor::Stretch final : public VWork {
public:
    Stretch(Executor& owner, size_t first, size_t end) : mOwner(owner), mFirst(first), mEnd(end) {}

    bool launch(VErrorSink& error) noexcept override {
        return guard(error, [this] {
            for (size_t index = mFirst; index < mEnd; ++index) {
                mOwner.mSteps[index]->launch();
            }
            return true;
        });
    }

private:
    Executor& mOwner;
    size_t mFirst;
    size_t mEnd;
};

Executor::Executor(Schedule const& schedule, Workplace& workplace, DimValues& values, uint64_t id)
    : mSchedule(schedule), mWorkplace(workplace), mStorage(workplace.storageOf(schedule)), mValues(values), mId(id) {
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

size_t Executor::stretchEnd(size_t first) const {
    while (first < mSteps.size() && mSchedule.steps[first].isRecordable()) {
        ++first;
    }
    return first;
}

void Executor::run() {
    Checked checked;
    for (size_t first = 0; first < mSteps.size();) {
        Step const& step = mSchedule.steps[first];
        VQueue& queue = *mWorkplace.sites[step.side].queue();
        size_t const end = mWorkplace.profiler == nullptr ? std::max(stretchEnd(first), first + 1) : first + 1;
        Stretch stretch(*this, first, end);
        if (mWorkplace.profiler != nullptr) {
            mWorkplace.profiler->record(step.name.c_str(), checked(queue.measure(stretch, false, checked)));
        } else if (step.isRecordable()) {
            checked(queue.replay(mStorage.fingerprint(mId << 32U | first), stretch, checked));
        } else {
            checked(stretch.launch(checked));
        }
        first = end;
    }
}

int64_t Executor::countLaunches() {
    int64_t total = 0;
    Checked checked;
    for (size_t first = 0; first < mSteps.size();) {
        size_t const end = stretchEnd(first);
        Stretch stretch(*this, first, end);
        total += end > first ? checked(mWorkplace.sites[Side::kDevice].queue()->countLaunches(stretch, checked)) : 1;
        first = std::max(end, first + 1);
    }
    return mWorkplace.target.traits().isHost ? -1 : total;
}

void Executor::call(Span<Tensor> inputs, Tensor* outputs) {
    GraphImpl const& graph = *mSchedule.graph;
    if (inputs.size() != graph.inputs().size()) {
        fail("a subgraph with ", graph.inputs().size(), " inputs was given ", inputs.size());
    }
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
    for (size_t index = 0; index < mSchedule.outputs.size(); ++index) {
        ValueInfo const& value = *graph.outputs()[index].value;
        outputs[index] = {mValues.shapeOf(value.type, Layout::kLinear, value.shape, denseStrides(value.shape)),
                          mStorage.address(mStorage.locate(mSchedule.outputs[index], 0, mValues))};
    }
}

} // namespace kiln::core
