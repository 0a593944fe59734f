// From CUDA source to a function that can be launched, through the plan, the disk cache or NVRTC.
#pragma once

#include "backends/cuda/cubin.h"
#include "backends/cuda/kernel_cache.h"

#include <kiln/cuda.h>

#include <cuda.h>

#include <map>
#include <mutex>

namespace kiln::cuda {

/// Safe to call from any thread. Different sources compile side by side.
class Compiler {
public:
    Compiler(Properties const& properties, Code form, VEnvironment const& environment);
    ~Compiler();

    VFunction* compile(char const* source, char const* entry, VCodeStore* code);
    /// One of its functions, which is loaded, as the thread's CUDA context has it.
    static CUfunction handleOf(VFunction const& function);

private:
    class Function;

    Properties mProperties;
    Code mForm;
    KernelCache mCache;
    std::mutex mMutex;
    std::map<std::string, std::unique_ptr<Function>> mFunctions;
};

} // namespace kiln::cuda
