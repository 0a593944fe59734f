// One thread counts a loop's iterations. With kSteersGraph, it also tells a CUDA graph whether to enter a body.
#pragma once

/// The driver supplies it.
extern "C" __device__ void cudaGraphSetConditional(UInt64 handle, unsigned value);

struct Decision {
    Bool const* condition;
    /// Null for a branch.
    Int64* iteration;
    Int64 limit;
    UInt64 handle;
    bool isFirst;
};

KILN_KERNEL(control_decide, Decision const decision) {
    beginKernel();
    bool isWithinLimit = true;
    if (decision.iteration != nullptr) {
        *decision.iteration = decision.isFirst ? 0 : *decision.iteration + 1;
        isWithinLimit = *decision.iteration < decision.limit;
    }
    if constexpr (kSteersGraph) {
        cudaGraphSetConditional(decision.handle,
                                isWithinLimit && *reinterpret_cast<UInt8 const*>(decision.condition) != 0);
    }
}
