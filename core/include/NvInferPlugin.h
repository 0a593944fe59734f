// The stock plugins.
#pragma once

#include "NvInfer.h"
#include "NvInferPluginUtils.h"

/// Adds EfficientNMS_TRT, BatchedNMS_TRT, BatchedNMSDynamic_TRT, InstanceNormalization_TRT and ROIAlign_TRT
/// to the global registry, once for each namespace. `logger` is an ILogger for their errors, or null.
extern "C" TENSORRTAPI bool initLibNvInferPlugins(void* logger, char const* pluginNamespace);
