// The version of the TensorRT API that Kiln offers. This is NvInferVersion.h for version 10.
#pragma once

#define TRT_MAJOR_ENTERPRISE 10
#define TRT_MINOR_ENTERPRISE 16
#define TRT_PATCH_ENTERPRISE 0
#define TRT_BUILD_ENTERPRISE 72
#define NV_TENSORRT_MAJOR 10
#define NV_TENSORRT_MINOR 16
#define NV_TENSORRT_PATCH 0
#define NV_TENSORRT_BUILD 72

/// Lets a program tell that these headers are Kiln's, and use its extensions.
#define KILN_TENSORRT 1
#ifndef KILN_TENSORRT_10
#define KILN_TENSORRT_10 1
#endif

// The functions that 8.6 has too get other symbols, so that one process can hold both versions.
#pragma redefine_extname createInferBuilder_INTERNAL createInferBuilder_INTERNAL_10
#pragma redefine_extname createInferRefitter_INTERNAL createInferRefitter_INTERNAL_10
#pragma redefine_extname createInferRuntime_INTERNAL createInferRuntime_INTERNAL_10
#pragma redefine_extname createNvOnnxParser_INTERNAL createNvOnnxParser_INTERNAL_10
#pragma redefine_extname getBuilderPluginRegistry getBuilderPluginRegistry_10
#pragma redefine_extname getBuilderSafePluginRegistry getBuilderSafePluginRegistry_10
#pragma redefine_extname getInferLibVersion getInferLibVersion_10
#pragma redefine_extname getLogger getLogger_10
#pragma redefine_extname getNvOnnxParserVersion getNvOnnxParserVersion_10
#pragma redefine_extname getPluginRegistry getPluginRegistry_10
#pragma redefine_extname initLibNvInferPlugins initLibNvInferPlugins_10
#pragma redefine_extname kilnCoreEngine kilnCoreEngine_10
#pragma redefine_extname kilnSetBuildSetting kilnSetBuildSetting_10
#pragma redefine_extname kilnSetLoadSetting kilnSetLoadSetting_10
