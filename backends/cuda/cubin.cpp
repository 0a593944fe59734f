#include "backends/cuda/cubin.h"

#include <kiln/sdk/error.h>

#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <nvrtc.h>

namespace kiln::cuda {
namespace {

/// NVRTC opens this part of itself by name, and does not look where it was found through this plugin's search path.
void openBuiltins(void* nvrtc) {
    int major = 0;
    int minor = 0;
    reinterpret_cast<decltype(&nvrtcVersion)>(dlsym(nvrtc, "nvrtcVersion"))(&major, &minor);
    dlopen(text("libnvrtc-builtins.so.", major, ".", minor).c_str(), RTLD_NOW | RTLD_LOCAL);
}

void* library() {
    static void* const handle = [] {
        std::string const name = text("libnvrtc.so.", CUDART_VERSION / 1000);
        void* const opened = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
        if (opened == nullptr) {
            fail("compiling CUDA kernels needs ", name, "; install it or add its folder to LD_LIBRARY_PATH (",
                 static_cast<char const*>(dlerror()), ")");
        }
        openBuiltins(opened);
        return opened;
    }();
    return handle;
}

#define KILN_NVRTC(function) reinterpret_cast<decltype(&(function))>(dlsym(library(), #function))

void check(nvrtcResult status) {
    if (status != NVRTC_SUCCESS) {
        fail("NVRTC failed: ", KILN_NVRTC(nvrtcGetErrorString)(status));
    }
}

template <typename GetSize, typename Get>
std::string fetch(nvrtcProgram program, GetSize getSize, Get get) {
    size_t size = 0;
    check(getSize(program, &size));
    std::string bytes(size, '\0');
    check(get(program, bytes.data()));
    return bytes;
}

} // namespace

std::string compileSource(char const* source, char const* name, std::vector<EmbeddedFile> const& headers,
                          int architecture, Code form) {
    std::vector<char const*> names;
    std::vector<char const*> contents;
    for (EmbeddedFile const& header : headers) {
        names.push_back(header.name);
        contents.push_back(header.content.data());
    }
    nvrtcProgram program = nullptr;
    check(KILN_NVRTC(nvrtcCreateProgram)(&program, source, name, static_cast<int>(headers.size()), contents.data(),
                                         names.data()));
    std::unique_ptr<nvrtcProgram, decltype(&nvrtcDestroyProgram)> const owner(&program,
                                                                              KILN_NVRTC(nvrtcDestroyProgram));

    std::string const target =
        text(form == Code::kPtx ? "compute_" : "sm_", architecture, architecture == 90 ? "a" : "");
    std::string const targetOption = "-arch=" + target;
    char const* const options[] = {targetOption.c_str(), "-std=c++17", "-default-device", "-minimal", "-w"};
    if (KILN_NVRTC(nvrtcCompileProgram)(program, std::size(options), options) != NVRTC_SUCCESS) {
        std::string const log = fetch(program, KILN_NVRTC(nvrtcGetProgramLogSize), KILN_NVRTC(nvrtcGetProgramLog));
        fail("the CUDA kernel '", name, "' does not compile for ", target, ":\n", log.c_str());
    }
    return form == Code::kPtx ? fetch(program, KILN_NVRTC(nvrtcGetPTXSize), KILN_NVRTC(nvrtcGetPTX))
                              : fetch(program, KILN_NVRTC(nvrtcGetCUBINSize), KILN_NVRTC(nvrtcGetCUBIN));
}

} // namespace kiln::cuda
