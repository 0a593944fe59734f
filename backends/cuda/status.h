#pragma once

#include <kiln/sdk/error.h>

#include <cuda_runtime_api.h>

namespace kiln::cuda {

/// `action` completes "could not ...".
inline void check(cudaError_t status, char const* action) {
    if (status != cudaSuccess) {
        cudaGetLastError();
        fail("CUDA could not ", action, ": ", cudaGetErrorString(status));
    }
}

/// Leaves the thread's context alone when it is on that GPU already.
inline void activateGpu(int ordinal) {
    if (ordinal < 0) {
        fail("the cuda.offline setting gives a device that only compiles; remove it to run on a GPU");
    }
    int current = -1;
    if (cudaGetDevice(&current) != cudaSuccess || current != ordinal) {
        check(cudaSetDevice(ordinal), "select the GPU");
    }
}

} // namespace kiln::cuda
