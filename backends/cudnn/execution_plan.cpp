#include "backends/cudnn/execution_plan.h"

namespace kiln::cudnn {

std::optional<ExecutionPlan> ExecutionPlan::of(Descriptor const& configuration, vendor::NativeEpilogue const& epilogue,
                                               cudnnHandle_t library) {
    Descriptor const plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, library)
        .set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration);
    return plan.tryFinalize() ? std::optional(ExecutionPlan(plan, epilogue, library)) : std::nullopt;
}

ExecutionPlan::ExecutionPlan(Descriptor plan, vendor::NativeEpilogue const& epilogue, cudnnHandle_t library)
    : mPlan(std::move(plan)), mEpilogue(epilogue), mLibrary(library),
      mScratchBytes(mPlan.get<int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64).at(0)) {}

void ExecutionPlan::launch(vendor::Addresses const& addresses, void* stream) const {
    if (addresses != mAddresses) {
        mBinding = bindingOf(addresses, mEpilogue);
        mAddresses = addresses;
    }
    check(cudnnSetStream(mLibrary, static_cast<cudaStream_t>(stream)), "take the stream");
    check(cudnnBackendExecute(mLibrary, mPlan.raw(), mBinding->raw()), "convolve");
}

} // namespace kiln::cudnn
