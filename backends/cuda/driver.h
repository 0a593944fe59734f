// Functions of CUDA's driver, which is not linked.
#pragma once

#include "backends/cuda/status.h"

#include <cuda.h>

namespace kiln::cuda {

inline void* driverFunction(char const* name) {
    void* function = nullptr;
    check(cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault), "find a function of the driver");
    return function;
}

#define KILN_DRIVER(function) reinterpret_cast<decltype(&(function))>(driverFunction(#function))

/// `action` completes "could not ...".
inline void check(CUresult status, char const* action) {
    if (status != CUDA_SUCCESS) {
        char const* reason = nullptr;
        KILN_DRIVER(cuGetErrorString)(status, &reason);
        fail("CUDA could not ", action, ": ", reason != nullptr ? reason : "unknown error");
    }
}

} // namespace kiln::cuda
