// Kiln's own: the way from the TensorRT classes to kiln/abi/host.h.
#pragma once

#include "engine.h"

namespace kiln {
class VEngine;
} // namespace kiln

/// The engine behind `engine`, which lives until that is deleted or refitted. Its shapes include an implicit batch,
/// and the padding and order of a vectorised format.
extern "C" TENSORRTAPI kiln::VEngine const* kilnCoreEngine(nvinfer1::ICudaEngine const* engine) noexcept;
