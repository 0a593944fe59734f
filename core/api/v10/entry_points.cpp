// For programs that open libnvinfer.so.10 and its like themselves, and look functions up by their plain names.
#include <cstdint>

#define KILN_FORWARD(Result, name, parameters, arguments)                                                              \
    extern "C" Result name##_10 parameters;                                                                            \
    extern "C" __attribute__((visibility("default"))) Result name parameters { return name##_10 arguments; }

KILN_FORWARD(void*, createInferBuilder_INTERNAL, (void* logger, int32_t version), (logger, version))
KILN_FORWARD(void*, createInferRuntime_INTERNAL, (void* logger, int32_t version), (logger, version))
KILN_FORWARD(void*, createInferRefitter_INTERNAL, (void* engine, void* logger, int32_t version),
             (engine, logger, version))
KILN_FORWARD(void*, createNvOnnxParser_INTERNAL, (void* network, void* logger, int version), (network, logger, version))
KILN_FORWARD(void*, getPluginRegistry, (), ())
KILN_FORWARD(void*, getLogger, (), ())
KILN_FORWARD(int32_t, getInferLibVersion, (), ())
KILN_FORWARD(int, getNvOnnxParserVersion, (), ())
KILN_FORWARD(bool, initLibNvInferPlugins, (void* logger, char const* space), (logger, space))
