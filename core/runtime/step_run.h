// One step of an executor: its launcher, and where its operands lie.
#pragma once

#include "core/runtime/dependencies.h"
#include "core/runtime/executor.h"

#include <kiln/abi/markers.h>

namespace kiln::core {

class Executor::StepRun final : public BasicRun {
public:
    StepRun(Step const& step, Executor& owner);

    /// Not while the queue records, unless the step is recordable.
    void launch();
    /// Those of its last launch.
    Effects effects() const;

    void* workspace(size_t bytes, VErrorSink& error) noexcept override;
    bool resolve(Dim symbol, int64_t value, VErrorSink& error) noexcept override;
    bool call(VGraph const* subgraph, Span<Tensor> arguments, Tensor* results, VErrorSink& error) noexcept override;

private:
    /// Names the step in errors, and notes whether its kernel turns to the context's attachments.
    template <typename Action>
    void callKernel(Action const& action);
    void place(std::vector<Placement> const& operands, std::vector<Tensor>& tensors, std::vector<Location>& locations);
    void placeOutputs();
    void configure();
    /// Configures again when a size that depends on data has changed.
    void prepareLate();
    void updateAddresses();
    std::vector<Footprint> footprintsOf(std::vector<Placement> const& operands,
                                        std::vector<Tensor> const& tensors) const;

    Step const& mStep;
    Executor& mOwner;
    Storage& mStorage;
    std::vector<Location> mInputs;
    std::vector<Location> mOutputs;
    Location mWorkspace;
    Ints mLateValues;
    bool mIsConfigured = false;
    bool mUsesSharedState = false;
    Owned<VLauncher> mLauncher;
    std::vector<std::unique_ptr<Executor>> mBodies;
    VMarkers* mMarkers;
};

} // namespace kiln::core
