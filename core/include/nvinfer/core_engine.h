// Kiln's own: the way from the TensorRT classes to kiln/abi/host.h.
#pragma once

#include "config.h"
#include "runtime.h"

namespace kiln {
class VEngine;
} // namespace kiln

/// The engine behind `engine`, which lives until that is deleted or refitted. Its shapes include an implicit batch,
/// and the padding and order of a vectorised format.
extern "C" TENSORRTAPI kiln::VEngine const* kilnCoreEngine(nvinfer1::ICudaEngine const* engine) noexcept;

/// Gives a build one of Kiln's own settings, until the configuration is reset.
extern "C" TENSORRTAPI void kilnSetBuildSetting(nvinfer1::IBuilderConfig* config, char const* key,
                                                char const* value) noexcept;
/// Likewise for the plans that a runtime loads.
extern "C" TENSORRTAPI void kilnSetLoadSetting(nvinfer1::IRuntime* runtime, char const* key,
                                               char const* value) noexcept;
