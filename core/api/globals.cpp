#include "core/api/common/session.h"

#include <filesystem>

using namespace kiln::api;

int32_t getInferLibVersion() noexcept { return NV_TENSORRT_VERSION; }

ILogger* getLogger() noexcept { return newestLogger(); }

IPluginRegistry* getPluginRegistry() noexcept {
    // Never destroyed: creators register and leave during static initialisation and destruction.
    static auto* const registry = new PluginRegistry(nullptr, nullptr);
    return registry;
}

IPluginRegistry* nvinfer1::getBuilderPluginRegistry(EngineCapability capability) noexcept {
    return capability == EngineCapability::kSTANDARD ? ::getPluginRegistry() : nullptr;
}

safe::IPluginRegistry* nvinfer1::getBuilderSafePluginRegistry(EngineCapability /*capability*/) noexcept {
    Reporter().refuse("Kiln has no safety runtime");
    return nullptr;
}

#ifdef KILN_TENSORRT_10
int32_t getInferLibMajorVersion() noexcept { return NV_TENSORRT_MAJOR; }
int32_t getInferLibMinorVersion() noexcept { return NV_TENSORRT_MINOR; }
int32_t getInferLibPatchVersion() noexcept { return NV_TENSORRT_PATCH; }
int32_t getInferLibBuildVersion() noexcept { return NV_TENSORRT_BUILD; }

bool nvinfer1::setInternalLibraryPath(char const* path) noexcept {
    return Reporter().succeeds([&] {
        if (*required(path, "the path") != '\0' && !std::filesystem::is_directory(path)) {
            kiln::fail("'", path, "' is no folder");
        }
    });
}
#endif
