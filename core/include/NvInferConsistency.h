// The checks of safety plans. Kiln builds none, so there is no checker; plugins still derive their creators from this.
#pragma once

#include "NvInferRuntimePlugin.h"

namespace nvinfer1 {
namespace consistency {

class IConsistencyChecker {
public:
    virtual ~IConsistencyChecker() noexcept = default;
    virtual bool validate() const noexcept = 0;
};

inline IConsistencyChecker* createConsistencyChecker(ILogger& logger, void const* /*plan*/, size_t /*size*/) noexcept {
    logger.log(ILogger::Severity::kERROR, "Kiln has no safety plans to check");
    return nullptr;
}

class IPluginChecker : public IPluginCreator {
public:
    /// Never called.
    virtual bool validate(char const* name, void const* data, size_t size, PluginTensorDesc const* inputs,
                          size_t nbInputs, PluginTensorDesc const* outputs, size_t nbOutputs,
                          int64_t workspaceBytes) const noexcept = 0;
};

} // namespace consistency
} // namespace nvinfer1
