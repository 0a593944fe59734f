// One step of an executor: its launcher, and where its operands lie.
#pragma once

#include "core/runtime/dependencies.h"
#include "core/runtime/executor.h"

namespace kiln::core {

class Executor::StepRun final : public BasicRun {
public:
    StepRun(Step const& step, Executor& owner);

    /// Configures for the present input shapes, unless the step's sizes depend on data.
    void prepareEarly() {
        if (mSizesId != mOwner.mSizes.id && !mStep.isLate() && !isLeftOut) {
            prepare();
        }
        prepareBodies();
    }
    /// Not while the queue records, unless the step is recordable and prepared.
    void launch();
    /// Waits for its launch.
    void showOutputs(VTensorObserver& observer) const;
    /// Adds the bases of the prepared step's operands.
    void listBases(std::vector<size_t>& bases) const;
    size_t bytes() const;
    void retire();
    /// Those of its last launch.
    Effects effects() const;

    void* workspace(size_t bytes, VErrorSink& error) noexcept override;
    bool resolve(Dim symbol, int64_t value, VErrorSink& error) noexcept override;
    bool call(VGraph const* subgraph, Span<Tensor> arguments, Tensor* results, VErrorSink& error) noexcept override;

    /// It then does nothing.
    bool isLeftOut = false;

private:
    /// Names the step in errors, and notes whether its kernel turns to the context's attachments.
    template <typename Action>
    void callKernel(Action const& action);
    void place(std::vector<Placement> const& operands, std::vector<Tensor>& tensors, std::vector<Location>& locations);
    void placeOutputs();
    /// Places the operands, and configures again if a size that the step uses has changed.
    void prepare();
    bool isRuledOutByShapes(VGraph const* body);
    /// A recording holds all the other bodies, also those that no run has entered yet.
    void prepareBodies();
    Executor& body(size_t index);
    void configure();
    void updateAddresses();
    std::vector<Footprint> footprintsOf(std::vector<Placement> const& operands,
                                        std::vector<Tensor> const& tensors) const;

    Step const& mStep;
    Executor& mOwner;
    Storage& mStorage;
    std::vector<Location> mInputs;
    std::vector<Location> mOutputs;
    Location mWorkspace;
    /// Of the step's symbols, when the launcher was made.
    Ints mSymbolValues;
    bool mIsConfigured = false;
    /// The Sizes for which it was last prepared.
    uint64_t mSizesId = 0;
    uint64_t mBodiesSizesId = 0;
    size_t mPart = 0;
    size_t mAllocatedBytes = 0;
    bool mUsesSharedState = false;
    bool mHasSpareWorkspace = false;
    Owned<VLauncher> mLauncher;
    std::vector<std::unique_ptr<Executor>> mBodies;
};

} // namespace kiln::core
