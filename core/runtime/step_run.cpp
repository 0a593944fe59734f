#include "core/runtime/step_run.h"

#include "core/graph/cancellation.h"

#include <kiln/ops/control.h>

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

template <typename Action>
void Executor::StepRun::callKernel(Action const& action) {
    SiteImpl const& shared = mOwner.mWorkplace.sites[mStep.side];
    size_t const usesBefore = shared.attachmentUses();
    try {
        action();
    } catch (Error const& error) {
        fail("step '", mStep.name, "' (", mStep.parts()[mPart].tactic->name(), "): ", error.what());
    }
    mUsesSharedState = mUsesSharedState || shared.attachmentUses() != usesBefore;
}

Executor::StepRun::StepRun(Step const& step, Executor& owner)
    : BasicRun(owner.mValues, owner.mWorkplace.sites[step.side]), mStep(step), mOwner(owner), mStorage(owner.mStorage),
      mInputs(step.inputs.size()), mOutputs(step.outputs.size()), mSymbolValues(step.symbols.size()),
      mBodies(step.bodies.size()) {
    inputs.resize(step.inputs.size());
    outputs.resize(step.outputs.size());
}

void Executor::StepRun::launch() {
    if (isLeftOut) {
        return;
    }
    throwIfCancelled();
    bool const isMarked = mStep.side == Side::kDevice && mOwner.mWorkplace.usesMarkers;
    MarkedRange const range(isMarked ? mOwner.mWorkplace.markers : nullptr, mStep.name.c_str());
    if (mStep.isLate() || mSizesId != mOwner.mSizes.id) {
        prepare();
    }
    callKernel([this] {
        if (mLauncher != nullptr) {
            updateAddresses();
            mHasSpareWorkspace = false;
            Checked checked;
            if (!checked(mLauncher->run(*this, checked)) || !isResolved(*mStep.node)) {
                fail("it did not finish its work");
            }
        }
    });
}

void Executor::StepRun::showOutputs(VTensorObserver& observer) const {
    mOwner.mWorkplace.sites[mStep.side].synchronize();
    for (size_t index = 0; index < outputs.size(); ++index) {
        if (Checked checked; volume(outputs[index].shape) > 0) {
            checked(observer.observe(mStep.outputs[index].value->name, outputs[index], mStep.side == Side::kDevice,
                                     checked));
        }
    }
}

void* Executor::StepRun::workspace(size_t bytes, VErrorSink& error) noexcept {
    // A smaller request after a larger one in the same launch must still give the same block.
    bool const isPlanned =
        !mHasSpareWorkspace && mStep.workspace != kNoBuffer && bytes <= mStep.offer.proposal.workspaceBytes;
    mHasSpareWorkspace = !isPlanned;
    mUsesSharedState = mUsesSharedState || (!isPlanned && bytes > 0);
    return isPlanned ? mStorage.address(mWorkspace)
                     : guard(error, [&] { return mStorage.spareWorkspace(mStep.side, bytes); });
}

bool Executor::StepRun::resolve(Dim symbol, int64_t value, VErrorSink& error) noexcept {
    return guard(error, [&] {
        if (setSymbol(*mStep.node, symbol, value)) {
            checkRequirements(*mOwner.mSchedule.graph, values());
            placeOutputs();
            updateAddresses();
        }
        return true;
    });
}

bool Executor::StepRun::call(VGraph const* subgraph, Span<Tensor> arguments, Tensor* results,
                             VErrorSink& error) noexcept {
    return guard(error, [&] {
        for (size_t index = 0; index < mBodies.size(); ++index) {
            if (mStep.bodies[index]->graph == subgraph) {
                body(index).call(arguments, results);
                return true;
            }
        }
        fail("it called a graph that is not its own");
    });
}

Executor& Executor::StepRun::body(size_t index) {
    if (mBodies[index] == nullptr) {
        mBodies[index] = std::make_unique<Executor>(*mStep.bodies[index], mOwner.mWorkplace, mOwner.mSizes);
    }
    return *mBodies[index];
}

bool Executor::StepRun::isRuledOutByShapes(VGraph const* body) {
    Node const node(mStep.node);
    if (!node.is<ops::If>() || !node.input().hasElements()) {
        return false;
    }
    auto const branches = node.as<ops::If>();
    return body != (Run(*this).evaluate(node.input().elements()[0]) != 0 ? branches.thenBranch : branches.elseBranch);
}

void Executor::StepRun::prepareBodies() {
    if (mBodies.empty() || mBodiesSizesId == mOwner.mSizes.id || !mStep.isRecordable()) {
        return;
    }
    mBodiesSizesId = mOwner.mSizes.id;
    for (size_t index = 0; index < mBodies.size(); ++index) {
        try {
            if (isRuledOutByShapes(mStep.bodies[index]->graph)) {
                continue;
            }
            checkRequirements(*mStep.bodies[index]->graph, values());
            std::ranges::for_each(body(index).mSteps, &StepRun::prepareEarly);
        } catch (Error const&) {
            // The shapes need not fit a body that no run enters. One that does fails again.
            continue;
        }
    }
}

void Executor::StepRun::place(std::vector<Placement> const& operands, std::vector<Tensor>& tensors,
                              std::vector<Location>& locations) {
    for (size_t index = 0; index < operands.size(); ++index) {
        Placement const& operand = operands[index];
        TensorShape& shape = tensors[index].shape;
        // A constant stays as it was first placed. A location without a base is one that no run moves.
        if (operand.value->data != nullptr && shape.rank > 0 && locations[index].base == 0) {
            continue;
        }
        values().setShape(shape, operand.type, operand.layout, operand.value->shape, operand.strides);
        locations[index] =
            mStorage.locate(operand.buffer, values()(operand.offset) * operand.elementBytes().value, values());
    }
}

void Executor::StepRun::placeOutputs() {
    place(mStep.outputs, outputs, mOutputs);
    Schedule const& schedule = mOwner.mSchedule;
    for (Placement const& output : mStep.outputs) {
        size_t const root = schedule.rootOf(output.buffer).first;
        Buffer const& buffer = schedule.buffers[root];
        if (buffer.kind == Buffer::Kind::kGrowing ||
            (buffer.kind == Buffer::Kind::kOutput && schedule.graph->isSubgraph())) {
            mStorage.reserve(root, static_cast<size_t>(values()(buffer.bytes)), mOwner.mWorkplace.temporaryMemory);
        }
    }
}

void Executor::StepRun::configure() {
    mOwner.mWorkplace.retirement.add(std::move(mLauncher));
    if (mStep.node->symbols.empty() && hasNothingToWrite()) {
        return;
    }
    Span<RatedOffer> const parts = mStep.parts();
    int64_t const size = values()(mStep.size);
    for (mPart = 0; mPart + 1 < parts.size() && size > parts[mPart].mostElements;) {
        ++mPart;
    }
    AtPoint const scope(parts[mPart].point.get());
    size_t const before = mOwner.mWorkplace.kernelMemory.total();
    Checked checked;
    mLauncher.reset(checked(mStep.kernels[mPart]->configure(*this, *site(), checked)));
    mAllocatedBytes = mOwner.mWorkplace.kernelMemory.total() - before;
}

void Executor::StepRun::prepare() {
    callKernel([this] {
        for (size_t index = 0; index < mSymbolValues.size(); ++index) {
            int64_t const value = values().atom(*mStep.symbols[index]);
            mIsConfigured = std::exchange(mSymbolValues[index], value) == value && mIsConfigured;
        }
        // Where a buffer lies within another can depend on sizes that the step does not use.
        if (!mIsConfigured || mSizesId != mOwner.mSizes.id) {
            mSizesId = 0;
            place(mStep.inputs, inputs, mInputs);
            mWorkspace = mStorage.locate(mStep.workspace, 0, values());
            if (mStep.node->symbols.empty()) {
                placeOutputs();
            }
        }
        if (!mIsConfigured) {
            configure();
        }
        mIsConfigured = true;
        mSizesId = mOwner.mSizes.id;
        Buffer const& buffer = mOwner.mSchedule.buffers[mStep.outputs[0].buffer];
        if (mStep.isLate() && buffer.kind == Buffer::Kind::kOutput && !mOwner.mSchedule.graph->isSubgraph()) {
            mOwner.mWorkplace.placeLateOutput(buffer.index);
        }
    });
}

void Executor::StepRun::listBases(std::vector<size_t>& bases) const {
    std::ranges::transform(mInputs, std::back_inserter(bases), &Location::base);
    std::ranges::transform(mOutputs, std::back_inserter(bases), &Location::base);
    bases.push_back(mWorkspace.base);
}

size_t Executor::StepRun::bytes() const {
    // A launcher is opaque; those of Kiln's own kernels take less than this.
    constexpr size_t kLauncherBytes = 1024;
    size_t total = sizeof(*this) + (inputs.size() + outputs.size()) * (sizeof(Tensor) + sizeof(Location)) +
                   kLauncherBytes + mAllocatedBytes;
    for (auto const& body : mBodies) {
        total += body != nullptr ? body->bytes() : 0;
    }
    return total;
}

void Executor::StepRun::retire() {
    mOwner.mWorkplace.retirement.add(std::move(mLauncher));
    for (auto const& body : mBodies) {
        if (body != nullptr) {
            body->retire();
        }
    }
}

void Executor::StepRun::updateAddresses() {
    for (size_t index = 0; index < inputs.size(); ++index) {
        inputs[index].data = mStorage.address(mInputs[index]);
    }
    for (size_t index = 0; index < outputs.size(); ++index) {
        outputs[index].data = mStorage.address(mOutputs[index]);
    }
}

std::vector<Footprint> Executor::StepRun::footprintsOf(std::vector<Placement> const& operands,
                                                       std::vector<Tensor> const& tensors) const {
    std::vector<Footprint> footprints;
    for (size_t index = 0; index < operands.size(); ++index) {
        if (Task::isBlocked(operands[index].layout)) {
            footprints.emplace_back(tensors[index].data, values()(operands[index].capacity));
        } else if (operands[index].buffer != kNoBuffer) {
            footprints.emplace_back(tensors[index]);
        }
    }
    return footprints;
}

Effects Executor::StepRun::effects() const {
    if (mLauncher == nullptr || isLeftOut) {
        return {};
    }
    Effects effects{footprintsOf(mStep.inputs, inputs), footprintsOf(mStep.outputs, outputs),
                    mUsesSharedState || !mBodies.empty()};
    effects.writes.emplace_back(mStorage.address(mWorkspace), mStep.offer.proposal.workspaceBytes);
    return effects;
}

} // namespace kiln::core
