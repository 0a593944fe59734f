// A convolution and its epilogue as one of cuDNN's operation graphs.
#pragma once

#include "backends/cudnn/convolution.h"
#include "backends/cudnn/descriptor.h"
#include "backends/vendor/rig.h"

namespace kiln::cudnn {

/// Empty when cuDNN does not support it.
std::optional<Descriptor> graphOf(Convolution const& convolution, cudnnHandle_t library);

/// The addresses of the tensors of the graph of a convolution with this epilogue.
Descriptor bindingOf(vendor::Addresses const& addresses, vendor::NativeEpilogue const& epilogue);

} // namespace kiln::cudnn
