// One convolution at known shapes, as one of cuDNN's engines runs it.
#pragma once

#include "backends/cudnn/graph.h"

namespace kiln::cudnn {

/// Copies share cuDNN's object, and each remembers its own addresses. All belong to one context.
class ExecutionPlan {
public:
    /// `configuration` is an engine with its settings. Empty when it cannot run its graph.
    static std::optional<ExecutionPlan> of(Descriptor const& configuration, vendor::NativeEpilogue const& epilogue,
                                           cudnnHandle_t library);

    cudnnHandle_t library() const { return mLibrary; }
    size_t scratchBytes() const { return mScratchBytes; }
    void launch(vendor::Addresses const& addresses, void* stream) const;

private:
    ExecutionPlan(Descriptor plan, vendor::NativeEpilogue const& epilogue, cudnnHandle_t library);

    Descriptor mPlan;
    vendor::NativeEpilogue mEpilogue;
    cudnnHandle_t mLibrary;
    size_t mScratchBytes;
    /// Binding addresses allocates, so it is only done when they change.
    mutable vendor::Addresses mAddresses;
    mutable std::optional<Descriptor> mBinding;
};

} // namespace kiln::cudnn
