// NVRTC, which is mapped when the first kernel has to be compiled.
#pragma once

#include "kernels/cuda/embedded.h"

#include <string>
#include <vector>

namespace kiln::cuda {

/// PTX, which the driver compiles when it is loaded, also runs on newer GPUs.
enum class Code { kCubin, kPtx };

/// For sm_`architecture`. Safe to call from several threads.
std::string compileSource(char const* source, char const* name, std::vector<EmbeddedFile> const& headers,
                          int architecture, Code form);

} // namespace kiln::cuda
