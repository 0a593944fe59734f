// NVRTC, which is mapped when the first kernel has to be compiled.
#pragma once

#include "kernels/cuda/embedded.h"

#include <string>
#include <vector>

namespace kiln::cuda {

/// A cubin for sm_`architecture`. Safe to call from several threads.
std::string compileToCubin(char const* source, char const* name, std::vector<EmbeddedFile> const& headers,
                           int architecture);

} // namespace kiln::cuda
