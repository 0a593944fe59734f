// A built network, and what can be asked about it.
#pragma once

#include "object.h"

namespace nvinfer1 {

class ICudaEngine;
class IExecutionContext;

#ifdef KILN_TENSORRT_10
/// Of a context's arena. Kiln keeps one for all profiles, so the first two are the same.
enum class ExecutionContextAllocationStrategy : int32_t { kSTATIC = 0, kON_PROFILE_CHANGE = 1, kUSER_MANAGED = 2 };
KILN_ENUM_COUNT(ExecutionContextAllocationStrategy, 3);

class IRuntimeConfig {
public:
    virtual ~IRuntimeConfig() noexcept = default;

    void setExecutionContextAllocationStrategy(ExecutionContextAllocationStrategy strategy) noexcept {
        mStrategy = strategy;
    }
    ExecutionContextAllocationStrategy getExecutionContextAllocationStrategy() const noexcept { return mStrategy; }

private:
    ExecutionContextAllocationStrategy mStrategy = ExecutionContextAllocationStrategy::kSTATIC;
};

/// A plan never holds a runtime, and stays as refittable as it was. kEXCLUDE_WEIGHTS needs a refittable engine.
enum class SerializationFlag : int32_t { kEXCLUDE_WEIGHTS = 0, kEXCLUDE_LEAN_RUNTIME = 1, kINCLUDE_REFIT = 2 };
KILN_ENUM_COUNT(SerializationFlag, 3);
using SerializationFlags = uint32_t;

class ISerializationConfig {
public:
    virtual ~ISerializationConfig() noexcept = default;

    bool setFlags(SerializationFlags flags) noexcept {
        return flags >> EnumMax<SerializationFlag>() == 0 && (mFlags = flags, true);
    }
    SerializationFlags getFlags() const noexcept { return mFlags; }
    bool setFlag(SerializationFlag flag) noexcept { return setFlags(mFlags | apiv::bitOf(flag)); }
    bool clearFlag(SerializationFlag flag) noexcept { return setFlags(mFlags & ~apiv::bitOf(flag)); }
    bool getFlag(SerializationFlag flag) const noexcept { return (mFlags & apiv::bitOf(flag)) != 0; }

private:
    SerializationFlags mFlags = 0;
};

enum class EngineStat : int32_t { kTOTAL_WEIGHTS_SIZE = 0, kSTRIPPED_WEIGHTS_SIZE = 1 };
KILN_ENUM_COUNT(EngineStat, 2);
#endif

enum class LayerInformationFormat : int32_t { kONELINE = 0, kJSON = 1 };
KILN_ENUM_COUNT(LayerInformationFormat, 2);

namespace apiv {
class VEngineInspector : public VRoot {
public:
    virtual bool setExecutionContext(IExecutionContext const* context) noexcept = 0;
    virtual IExecutionContext const* getExecutionContext() const noexcept = 0;
    virtual char const* getLayerInformation(int32_t layer, LayerInformationFormat format) const noexcept = 0;
    virtual char const* getEngineInformation(LayerInformationFormat format) const noexcept = 0;
    virtual void setErrorRecorder(IErrorRecorder* recorder) noexcept = 0;
    virtual IErrorRecorder* getErrorRecorder() const noexcept = 0;
};
} // namespace apiv

/// Describes an engine's steps, in the detail that its ProfilingVerbosity allows. A text holds until the next call.
class IEngineInspector : public INoCopy {
public:
    ~IEngineInspector() noexcept override = default;

    /// With a context, the whole engine's description has the shapes of that context. Null removes it.
    bool setExecutionContext(IExecutionContext const* context) noexcept { return mImpl->setExecutionContext(context); }
    IExecutionContext const* getExecutionContext() const noexcept { return mImpl->getExecutionContext(); }
    char const* getLayerInformation(int32_t layer, LayerInformationFormat format) const noexcept {
        return mImpl->getLayerInformation(layer, format);
    }
    char const* getEngineInformation(LayerInformationFormat format) const noexcept {
        return mImpl->getEngineInformation(format);
    }
    void setErrorRecorder(IErrorRecorder* recorder) noexcept { mImpl->setErrorRecorder(recorder); }
    IErrorRecorder* getErrorRecorder() const noexcept { return mImpl->getErrorRecorder(); }

protected:
    apiv::VEngineInspector* mImpl = nullptr;
};

namespace apiv {
class VCudaEngine : public VRoot {
public:
    virtual IHostMemory* serialize() const noexcept = 0;
    virtual IExecutionContext* createExecutionContext() noexcept = 0;
    virtual IExecutionContext* createExecutionContextWithoutDeviceMemory() noexcept = 0;
    virtual IEngineInspector* createEngineInspector() const noexcept = 0;
    virtual void setErrorRecorder(IErrorRecorder* recorder) noexcept = 0;
    virtual IErrorRecorder* getErrorRecorder() const noexcept = 0;
    virtual char const* getName() const noexcept = 0;
    virtual size_t getDeviceMemorySize() const noexcept = 0;
    virtual int32_t getNbLayers() const noexcept = 0;
    virtual int32_t getNbOptimizationProfiles() const noexcept = 0;
    virtual bool hasImplicitBatchDimension() const noexcept = 0;
    virtual int32_t getMaxBatchSize() const noexcept = 0;
    virtual bool isRefittable() const noexcept = 0;
    virtual EngineCapability getEngineCapability() const noexcept = 0;
    virtual TacticSources getTacticSources() const noexcept = 0;
    virtual ProfilingVerbosity getProfilingVerbosity() const noexcept = 0;
    virtual HardwareCompatibilityLevel getHardwareCompatibilityLevel() const noexcept = 0;
    virtual int32_t getNbAuxStreams() const noexcept = 0;
    virtual int32_t getNbIOTensors() const noexcept = 0;
    virtual char const* getIOTensorName(int32_t index) const noexcept = 0;
    virtual TensorIOMode getTensorIOMode(char const* name) const noexcept = 0;
    virtual Dims getTensorShape(char const* name) const noexcept = 0;
    virtual DataType getTensorDataType(char const* name) const noexcept = 0;
    virtual TensorLocation getTensorLocation(char const* name) const noexcept = 0;
    virtual bool isShapeInferenceIO(char const* name) const noexcept = 0;
    virtual Dims getProfileShape(char const* name, int32_t profile, OptProfileSelector select) const noexcept = 0;
    virtual TensorFormat getTensorFormat(char const* name) const noexcept = 0;
    virtual TensorFormat getTensorFormatV2(char const* name, int32_t profile) const noexcept = 0;
    virtual char const* getTensorFormatDesc(char const* name) const noexcept = 0;
    virtual char const* getTensorFormatDescV2(char const* name, int32_t profile) const noexcept = 0;
    virtual int32_t getTensorVectorizedDim(char const* name) const noexcept = 0;
    virtual int32_t getTensorVectorizedDimV2(char const* name, int32_t profile) const noexcept = 0;
    virtual int32_t getTensorBytesPerComponent(char const* name) const noexcept = 0;
    virtual int32_t getTensorBytesPerComponentV2(char const* name, int32_t profile) const noexcept = 0;
    virtual int32_t getTensorComponentsPerElement(char const* name) const noexcept = 0;
    virtual int32_t getTensorComponentsPerElementV2(char const* name, int32_t profile) const noexcept = 0;
    virtual int32_t getNbBindings() const noexcept = 0;
    virtual int32_t getBindingIndex(char const* name) const noexcept = 0;
    virtual char const* getBindingName(int32_t binding) const noexcept = 0;
    virtual bool bindingIsInput(int32_t binding) const noexcept = 0;
    virtual Dims getBindingDimensions(int32_t binding) const noexcept = 0;
    virtual DataType getBindingDataType(int32_t binding) const noexcept = 0;
    virtual TensorLocation getLocation(int32_t binding) const noexcept = 0;
    virtual bool isShapeBinding(int32_t binding) const noexcept = 0;
    virtual bool isExecutionBinding(int32_t binding) const noexcept = 0;
    virtual Dims getProfileDimensions(int32_t binding, int32_t profile, OptProfileSelector select) const noexcept = 0;
    virtual int32_t const* getProfileShapeValues(int32_t profile, int32_t binding,
                                                 OptProfileSelector select) const noexcept = 0;
    virtual TensorFormat getBindingFormat(int32_t binding) const noexcept = 0;
    virtual char const* getBindingFormatDesc(int32_t binding) const noexcept = 0;
    virtual int32_t getBindingVectorizedDim(int32_t binding) const noexcept = 0;
    virtual int32_t getBindingBytesPerComponent(int32_t binding) const noexcept = 0;
    virtual int32_t getBindingComponentsPerElement(int32_t binding) const noexcept = 0;
    virtual ICudaEngine* getPImpl() noexcept = 0;
#ifdef KILN_TENSORRT_10
    virtual IExecutionContext* createExecutionContextWithConfig(IRuntimeConfig* config) noexcept = 0;
    virtual IHostMemory* serializeWithConfig(ISerializationConfig& config) const noexcept = 0;
    virtual int64_t getDeviceMemorySizeForProfileV2(int32_t profile) const noexcept = 0;
    virtual int32_t const* getProfileTensorValues(char const* name, int32_t profile,
                                                  OptProfileSelector select) const noexcept = 0;
    virtual int64_t const* getProfileTensorValuesV2(char const* name, int32_t profile,
                                                    OptProfileSelector select) const noexcept = 0;
    virtual char const* getAliasedInputTensor(char const* name) const noexcept = 0;
    virtual bool isDebugTensor(char const* name) const noexcept = 0;
    virtual int64_t getEngineStat(EngineStat stat) const noexcept = 0;
    virtual bool setWeightStreamingBudgetV2(int64_t bytes) noexcept = 0;
#endif
};
} // namespace apiv

/// Safe to share between threads. Its inputs come first, then its outputs in the order they were marked.
class ICudaEngine : public INoCopy {
public:
    ~ICudaEngine() noexcept override = default;
    void destroy() noexcept { delete this; }

    IHostMemory* serialize() const noexcept { return mImpl->serialize(); }
    IExecutionContext* createExecutionContext() noexcept { return mImpl->createExecutionContext(); }
    /// The context needs IExecutionContext::setDeviceMemory, with getDeviceMemorySize() bytes.
    IExecutionContext* createExecutionContextWithoutDeviceMemory() noexcept {
        return mImpl->createExecutionContextWithoutDeviceMemory();
    }
    IEngineInspector* createEngineInspector() const noexcept { return mImpl->createEngineInspector(); }
    void setErrorRecorder(IErrorRecorder* recorder) noexcept { mImpl->setErrorRecorder(recorder); }
    IErrorRecorder* getErrorRecorder() const noexcept { return mImpl->getErrorRecorder(); }

    char const* getName() const noexcept { return mImpl->getName(); }
    size_t getDeviceMemorySize() const noexcept { return mImpl->getDeviceMemorySize(); }
    /// The steps that are left after fusion.
    int32_t getNbLayers() const noexcept { return mImpl->getNbLayers(); }
    int32_t getNbOptimizationProfiles() const noexcept { return mImpl->getNbOptimizationProfiles(); }
    bool hasImplicitBatchDimension() const noexcept { return mImpl->hasImplicitBatchDimension(); }
    int32_t getMaxBatchSize() const noexcept { return mImpl->getMaxBatchSize(); }
    bool isRefittable() const noexcept { return mImpl->isRefittable(); }
    EngineCapability getEngineCapability() const noexcept { return mImpl->getEngineCapability(); }
    /// The sources of the tactics that were chosen.
    TacticSources getTacticSources() const noexcept { return mImpl->getTacticSources(); }
    ProfilingVerbosity getProfilingVerbosity() const noexcept { return mImpl->getProfilingVerbosity(); }
    HardwareCompatibilityLevel getHardwareCompatibilityLevel() const noexcept {
        return mImpl->getHardwareCompatibilityLevel();
    }
    int32_t getNbAuxStreams() const noexcept { return mImpl->getNbAuxStreams(); }

    /// By name. An unknown one is reported, and gives -1, null, false or the enum's first value.
    int32_t getNbIOTensors() const noexcept { return mImpl->getNbIOTensors(); }
    char const* getIOTensorName(int32_t index) const noexcept { return mImpl->getIOTensorName(index); }
    TensorIOMode getTensorIOMode(char const* name) const noexcept { return mImpl->getTensorIOMode(name); }
    Dims getTensorShape(char const* name) const noexcept { return mImpl->getTensorShape(name); }
    DataType getTensorDataType(char const* name) const noexcept { return mImpl->getTensorDataType(name); }
    TensorLocation getTensorLocation(char const* name) const noexcept { return mImpl->getTensorLocation(name); }
    bool isShapeInferenceIO(char const* name) const noexcept { return mImpl->isShapeInferenceIO(name); }
    Dims getProfileShape(char const* name, int32_t profile, OptProfileSelector select) const noexcept {
        return mImpl->getProfileShape(name, profile, select);
    }
    TensorFormat getTensorFormat(char const* name) const noexcept { return mImpl->getTensorFormat(name); }
    TensorFormat getTensorFormat(char const* name, int32_t profile) const noexcept {
        return mImpl->getTensorFormatV2(name, profile);
    }
    char const* getTensorFormatDesc(char const* name) const noexcept { return mImpl->getTensorFormatDesc(name); }
    char const* getTensorFormatDesc(char const* name, int32_t profile) const noexcept {
        return mImpl->getTensorFormatDescV2(name, profile);
    }
    int32_t getTensorVectorizedDim(char const* name) const noexcept { return mImpl->getTensorVectorizedDim(name); }
    int32_t getTensorVectorizedDim(char const* name, int32_t profile) const noexcept {
        return mImpl->getTensorVectorizedDimV2(name, profile);
    }
    int32_t getTensorBytesPerComponent(char const* name) const noexcept {
        return mImpl->getTensorBytesPerComponent(name);
    }
    int32_t getTensorBytesPerComponent(char const* name, int32_t profile) const noexcept {
        return mImpl->getTensorBytesPerComponentV2(name, profile);
    }
    int32_t getTensorComponentsPerElement(char const* name) const noexcept {
        return mImpl->getTensorComponentsPerElement(name);
    }
    int32_t getTensorComponentsPerElement(char const* name, int32_t profile) const noexcept {
        return mImpl->getTensorComponentsPerElementV2(name, profile);
    }

    /// By binding: each profile has one for each tensor. Those of profile k > 0 are named "name [profile k]".
    int32_t getNbBindings() const noexcept { return mImpl->getNbBindings(); }
    int32_t getBindingIndex(char const* name) const noexcept { return mImpl->getBindingIndex(name); }
    char const* getBindingName(int32_t binding) const noexcept { return mImpl->getBindingName(binding); }
    bool bindingIsInput(int32_t binding) const noexcept { return mImpl->bindingIsInput(binding); }
    Dims getBindingDimensions(int32_t binding) const noexcept { return mImpl->getBindingDimensions(binding); }
    DataType getBindingDataType(int32_t binding) const noexcept { return mImpl->getBindingDataType(binding); }
    TensorLocation getLocation(int32_t binding) const noexcept { return mImpl->getLocation(binding); }
    bool isShapeBinding(int32_t binding) const noexcept { return mImpl->isShapeBinding(binding); }
    bool isExecutionBinding(int32_t binding) const noexcept { return mImpl->isExecutionBinding(binding); }
    Dims getProfileDimensions(int32_t binding, int32_t profile, OptProfileSelector select) const noexcept {
        return mImpl->getProfileDimensions(binding, profile, select);
    }
    int32_t const* getProfileShapeValues(int32_t profile, int32_t binding, OptProfileSelector select) const noexcept {
        return mImpl->getProfileShapeValues(profile, binding, select);
    }
    TensorFormat getBindingFormat(int32_t binding) const noexcept { return mImpl->getBindingFormat(binding); }
    char const* getBindingFormatDesc(int32_t binding) const noexcept { return mImpl->getBindingFormatDesc(binding); }
    int32_t getBindingVectorizedDim(int32_t binding) const noexcept { return mImpl->getBindingVectorizedDim(binding); }
    int32_t getBindingBytesPerComponent(int32_t binding) const noexcept {
        return mImpl->getBindingBytesPerComponent(binding);
    }
    int32_t getBindingComponentsPerElement(int32_t binding) const noexcept {
        return mImpl->getBindingComponentsPerElement(binding);
    }

#ifdef KILN_TENSORRT_10
    IExecutionContext* createExecutionContext(IRuntimeConfig* config) noexcept {
        return mImpl->createExecutionContextWithConfig(config);
    }
    IHostMemory* serializeWithConfig(ISerializationConfig& config) const noexcept {
        return mImpl->serializeWithConfig(config);
    }
    /// One arena serves all profiles.
    int64_t getDeviceMemorySizeForProfileV2(int32_t profile) const noexcept {
        return mImpl->getDeviceMemorySizeForProfileV2(profile);
    }
    int32_t const* getProfileTensorValues(char const* name, int32_t profile, OptProfileSelector select) const noexcept {
        return mImpl->getProfileTensorValues(name, profile, select);
    }
    int64_t const* getProfileTensorValuesV2(char const* name, int32_t profile,
                                            OptProfileSelector select) const noexcept {
        return mImpl->getProfileTensorValuesV2(name, profile, select);
    }
    /// The input that an output may share its address with, or null.
    char const* getAliasedInputTensor(char const* name) const noexcept { return mImpl->getAliasedInputTensor(name); }
    bool isDebugTensor(char const* name) const noexcept { return mImpl->isDebugTensor(name); }
    int64_t getEngineStat(EngineStat stat) const noexcept { return mImpl->getEngineStat(stat); }
    /// No weights are streamed, so this is refused, and the sizes below are 0.
    bool setWeightStreamingBudgetV2(int64_t bytes) noexcept { return mImpl->setWeightStreamingBudgetV2(bytes); }
#endif
#ifdef KILN_TENSORRT_10
    bool setWeightStreamingBudget(int64_t bytes) noexcept { return setWeightStreamingBudgetV2(bytes); }
    int64_t getStreamableWeightsSize() const noexcept { return 0; }
    int64_t getWeightStreamingBudget() const noexcept { return 0; }
    int64_t getWeightStreamingBudgetV2() const noexcept { return 0; }
    int64_t getMinimumWeightStreamingBudget() const noexcept { return 0; }
    int64_t getWeightStreamingAutomaticBudget() const noexcept { return 0; }
    int64_t getWeightStreamingScratchMemorySize() const noexcept { return 0; }

    IRuntimeConfig* createRuntimeConfig() noexcept { return new IRuntimeConfig; }
    ISerializationConfig* createSerializationConfig() noexcept { return new ISerializationConfig; }
    IExecutionContext* createExecutionContext(ExecutionContextAllocationStrategy strategy) noexcept {
        IRuntimeConfig config;
        config.setExecutionContextAllocationStrategy(strategy);
        return createExecutionContext(&config);
    }
    int64_t getDeviceMemorySizeV2() const noexcept { return static_cast<int64_t>(getDeviceMemorySize()); }
    size_t getDeviceMemorySizeForProfile(int32_t profile) const noexcept {
        return static_cast<size_t>(getDeviceMemorySizeForProfileV2(profile));
    }
#endif

protected:
    apiv::VCudaEngine* mImpl = nullptr;
};

} // namespace nvinfer1
