// Kiln has no safety runtime, so none of these objects can be had. Programs that choose one at run time still compile.
#pragma once

#include "NvInferRuntimePlugin.h"

namespace nvinfer1 {
namespace safe {

class IExecutionContext;

class ICudaEngine {
public:
    virtual ~ICudaEngine() noexcept = default;
    virtual char const* getName() const noexcept = 0;
    virtual IExecutionContext* createExecutionContext() noexcept = 0;
    virtual IExecutionContext* createExecutionContextWithoutDeviceMemory() noexcept = 0;
    virtual size_t getDeviceMemorySize() const noexcept = 0;
    virtual int32_t getNbIOTensors() const noexcept = 0;
    virtual char const* getIOTensorName(int32_t index) const noexcept = 0;
    virtual TensorIOMode getTensorIOMode(char const* name) const noexcept = 0;
    virtual Dims getTensorShape(char const* name) const noexcept = 0;
    virtual DataType getTensorDataType(char const* name) const noexcept = 0;
    virtual TensorFormat getTensorFormat(char const* name) const noexcept = 0;
    virtual int32_t getTensorVectorizedDim(char const* name) const noexcept = 0;
    virtual int32_t getTensorBytesPerComponent(char const* name) const noexcept = 0;
    virtual int32_t getTensorComponentsPerElement(char const* name) const noexcept = 0;
    virtual int32_t getNbBindings() const noexcept = 0;
    virtual int32_t getBindingIndex(char const* name) const noexcept = 0;
    virtual bool bindingIsInput(int32_t binding) const noexcept = 0;
    virtual char const* getBindingName(int32_t binding) const noexcept = 0;
    virtual Dims getBindingDimensions(int32_t binding) const noexcept = 0;
    virtual DataType getBindingDataType(int32_t binding) const noexcept = 0;
    virtual TensorFormat getBindingFormat(int32_t binding) const noexcept = 0;
    virtual int32_t getBindingVectorizedDim(int32_t binding) const noexcept = 0;
    virtual int32_t getBindingBytesPerComponent(int32_t binding) const noexcept = 0;
    virtual int32_t getBindingComponentsPerElement(int32_t binding) const noexcept = 0;
    virtual void setErrorRecorder(IErrorRecorder* recorder) noexcept = 0;
    virtual IErrorRecorder* getErrorRecorder() const noexcept = 0;
};

struct FloatingPointErrorInformation {
    int32_t nbNanErrors;
    int32_t nbInfErrors;
};

class IExecutionContext {
public:
    virtual ~IExecutionContext() noexcept = default;
    virtual ICudaEngine const& getEngine() const noexcept = 0;
    virtual void setName(char const* name) noexcept = 0;
    virtual char const* getName() const noexcept = 0;
    virtual void setDeviceMemory(void* memory) noexcept = 0;
    virtual Dims getTensorStrides(char const* name) const noexcept = 0;
    virtual bool setInputTensorAddress(char const* name, void const* address) noexcept = 0;
    virtual void const* getInputTensorAddress(char const* name) const noexcept = 0;
    virtual bool setOutputTensorAddress(char const* name, void* address) noexcept = 0;
    virtual void* getOutputTensorAddress(char const* name) const noexcept = 0;
    virtual bool setInputConsumedEvent(cudaEvent_t event) noexcept = 0;
    virtual cudaEvent_t getInputConsumedEvent() const noexcept = 0;
    virtual bool enqueueV3(cudaStream_t stream) noexcept = 0;
    virtual Dims getStrides(int32_t binding) const noexcept = 0;
    virtual bool enqueueV2(void* const* bindings, cudaStream_t stream, cudaEvent_t const* inputConsumed) noexcept = 0;
    virtual void setErrorBuffer(FloatingPointErrorInformation* counts) noexcept = 0;
    virtual FloatingPointErrorInformation* getErrorBuffer() const noexcept = 0;
    virtual void setErrorRecorder(IErrorRecorder* recorder) noexcept = 0;
    virtual IErrorRecorder* getErrorRecorder() const noexcept = 0;
};

class IRuntime {
public:
    virtual ~IRuntime() noexcept = default;
    virtual ICudaEngine* deserializeCudaEngine(void const* plan, size_t size) noexcept = 0;
    virtual void setGpuAllocator(IGpuAllocator* allocator) noexcept = 0;
    virtual void setErrorRecorder(IErrorRecorder* recorder) noexcept = 0;
    virtual IErrorRecorder* getErrorRecorder() const noexcept = 0;
};

class IPluginRegistry {
public:
    virtual ~IPluginRegistry() noexcept = default;
    virtual bool registerCreator(IPluginCreator& creator, char const* pluginNamespace) noexcept = 0;
    virtual bool deregisterCreator(IPluginCreator const& creator) noexcept = 0;
    virtual IPluginCreator* const* getPluginCreatorList(int32_t* count) const noexcept = 0;
    virtual IPluginCreator* getPluginCreator(char const* name, char const* version,
                                             char const* pluginNamespace = "") noexcept = 0;
    virtual void setErrorRecorder(IErrorRecorder* recorder) noexcept = 0;
    virtual IErrorRecorder* getErrorRecorder() const noexcept = 0;
};

inline IRuntime* createInferRuntime(ILogger& logger) noexcept {
    logger.log(ILogger::Severity::kERROR, "Kiln has no safety runtime");
    return nullptr;
}
inline IPluginRegistry* getSafePluginRegistry() noexcept { return nullptr; }

} // namespace safe
} // namespace nvinfer1

/// There is no registry to join.
#define REGISTER_SAFE_TENSORRT_PLUGIN(Creator) static_assert(sizeof(Creator) > 0, "")
