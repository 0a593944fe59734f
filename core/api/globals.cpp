#include "core/api/common/session.h"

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
