// Loading engines, and giving them new weights.
#pragma once

#include "engine.h"
#ifdef KILN_TENSORRT_10
#include "v10/streams.h"
#endif

namespace nvinfer1 {

class IPluginFactory;
class IRuntime;

enum class TempfileControlFlag : int32_t { kALLOW_IN_MEMORY_FILES = 0, kALLOW_TEMPORARY_FILES = 1 };
KILN_ENUM_COUNT(TempfileControlFlag, 2);
using TempfileControlFlags = uint32_t;

namespace apiv {
class VRuntime : public VRoot {
public:
    virtual ICudaEngine* deserializeCudaEngine(void const* plan, std::size_t size) noexcept = 0;
    virtual void setGpuAllocator(IGpuAllocator* allocator) noexcept = 0;
    virtual IPluginRegistry& getPluginRegistry() noexcept = 0;
    virtual ILogger* getLogger() const noexcept = 0;
    virtual void setErrorRecorder(IErrorRecorder* recorder) noexcept = 0;
    virtual IErrorRecorder* getErrorRecorder() const noexcept = 0;
    virtual bool setMaxThreads(int32_t threads) noexcept = 0;
    virtual int32_t getMaxThreads() const noexcept = 0;
    virtual int32_t getNbDLACores() const noexcept = 0;
    virtual void setDLACore(int32_t core) noexcept = 0;
    virtual int32_t getDLACore() const noexcept = 0;
    virtual IRuntime* loadRuntime(char const* path) noexcept = 0;
    virtual void setEngineHostCodeAllowed(bool allowed) noexcept = 0;
    virtual bool getEngineHostCodeAllowed() const noexcept = 0;
    virtual void setTemporaryDirectory(char const* path) noexcept = 0;
    virtual char const* getTemporaryDirectory() const noexcept = 0;
    virtual void setTempfileControlFlags(TempfileControlFlags flags) noexcept = 0;
    virtual TempfileControlFlags getTempfileControlFlags() const noexcept = 0;
#ifdef KILN_TENSORRT_10
    virtual ICudaEngine* readCudaEngine(IStreamReader& reader) noexcept = 0;
    virtual ICudaEngine* readCudaEngineV2(IStreamReaderV2& reader) noexcept = 0;
#endif
};
} // namespace apiv

class IRuntime : public INoCopy {
public:
    ~IRuntime() noexcept override = default;
    void destroy() noexcept { delete this; }

    /// Copies the plan, which `kiln build` may have written too.
    ICudaEngine* deserializeCudaEngine(void const* plan, std::size_t size) noexcept {
        return mImpl->deserializeCudaEngine(plan, size);
    }
    ICudaEngine* deserializeCudaEngine(void const* plan, std::size_t size, IPluginFactory* /*obsolete*/) noexcept {
        return mImpl->deserializeCudaEngine(plan, size);
    }
    void setGpuAllocator(IGpuAllocator* allocator) noexcept { mImpl->setGpuAllocator(allocator); }
    IPluginRegistry& getPluginRegistry() noexcept { return mImpl->getPluginRegistry(); }
    ILogger* getLogger() const noexcept { return mImpl->getLogger(); }
    void setErrorRecorder(IErrorRecorder* recorder) noexcept { mImpl->setErrorRecorder(recorder); }
    IErrorRecorder* getErrorRecorder() const noexcept { return mImpl->getErrorRecorder(); }
    bool setMaxThreads(int32_t threads) noexcept { return mImpl->setMaxThreads(threads); }
    int32_t getMaxThreads() const noexcept { return mImpl->getMaxThreads(); }

    /// There are no DLA cores.
    int32_t getNbDLACores() const noexcept { return mImpl->getNbDLACores(); }
    void setDLACore(int32_t core) noexcept { mImpl->setDLACore(core); }
    int32_t getDLACore() const noexcept { return mImpl->getDLACore(); }

    /// Plans hold no host code, so loading one never needs these permissions. The lean runtime is this one.
    IRuntime* loadRuntime(char const* path) noexcept { return mImpl->loadRuntime(path); }
    void setEngineHostCodeAllowed(bool allowed) noexcept { mImpl->setEngineHostCodeAllowed(allowed); }
    bool getEngineHostCodeAllowed() const noexcept { return mImpl->getEngineHostCodeAllowed(); }
    void setTemporaryDirectory(char const* path) noexcept { mImpl->setTemporaryDirectory(path); }
    char const* getTemporaryDirectory() const noexcept { return mImpl->getTemporaryDirectory(); }
    void setTempfileControlFlags(TempfileControlFlags flags) noexcept { mImpl->setTempfileControlFlags(flags); }
    TempfileControlFlags getTempfileControlFlags() const noexcept { return mImpl->getTempfileControlFlags(); }

#ifdef KILN_TENSORRT_10
    ICudaEngine* deserializeCudaEngine(IStreamReader& reader) noexcept { return mImpl->readCudaEngine(reader); }
    ICudaEngine* deserializeCudaEngine(IStreamReaderV2& reader) noexcept { return mImpl->readCudaEngineV2(reader); }
#endif

protected:
    apiv::VRuntime* mImpl = nullptr;
};

namespace apiv {
class VRefitter : public VRoot {
public:
    virtual bool setWeights(char const* layer, WeightsRole role, Weights weights) noexcept = 0;
    virtual bool setNamedWeights(char const* name, Weights weights) noexcept = 0;
    virtual int32_t getAll(int32_t capacity, char const** layers, WeightsRole* roles) noexcept = 0;
    virtual int32_t getAllWeights(int32_t capacity, char const** names) noexcept = 0;
    virtual int32_t getMissing(int32_t capacity, char const** layers, WeightsRole* roles) noexcept = 0;
    virtual int32_t getMissingWeights(int32_t capacity, char const** names) noexcept = 0;
    virtual bool refitCudaEngine() noexcept = 0;
    virtual int32_t getTensorsWithDynamicRange(int32_t capacity, char const** names) const noexcept = 0;
    virtual bool setDynamicRange(char const* tensor, float min, float max) noexcept = 0;
    virtual float getDynamicRangeMin(char const* tensor) const noexcept = 0;
    virtual float getDynamicRangeMax(char const* tensor) const noexcept = 0;
    virtual ILogger* getLogger() const noexcept = 0;
    virtual void setErrorRecorder(IErrorRecorder* recorder) noexcept = 0;
    virtual IErrorRecorder* getErrorRecorder() const noexcept = 0;
    virtual bool setMaxThreads(int32_t threads) noexcept = 0;
    virtual int32_t getMaxThreads() const noexcept = 0;
#ifdef KILN_TENSORRT_10
    virtual bool setNamedWeightsAt(char const* name, Weights weights, TensorLocation location) noexcept = 0;
    virtual bool copyNamedWeights(char const* name, Weights weights) noexcept = 0;
    virtual bool unsetNamedWeights(char const* name) noexcept = 0;
    virtual Weights getNamedWeights(char const* name) const noexcept = 0;
    virtual TensorLocation getWeightsLocation(char const* name) const noexcept = 0;
    virtual Weights getWeightsPrototype(char const* name) const noexcept = 0;
    virtual void setWeightsValidation(bool validates) noexcept = 0;
    virtual bool getWeightsValidation() const noexcept = 0;
    virtual bool refitCudaEngineAsync(cudaStream_t stream) noexcept = 0;
#endif
};
} // namespace apiv

/// For an engine built with BuilderFlag::kREFIT. The list methods write up to `capacity` entries, and give
/// the full count.
class IRefitter : public INoCopy {
public:
    ~IRefitter() noexcept override = default;
    void destroy() noexcept { delete this; }

    bool setWeights(char const* layer, WeightsRole role, Weights weights) noexcept {
        return mImpl->setWeights(layer, role, weights);
    }
    bool setNamedWeights(char const* name, Weights weights) noexcept { return mImpl->setNamedWeights(name, weights); }
    int32_t getAll(int32_t capacity, char const** layers, WeightsRole* roles) noexcept {
        return mImpl->getAll(capacity, layers, roles);
    }
    int32_t getAllWeights(int32_t capacity, char const** names) noexcept {
        return mImpl->getAllWeights(capacity, names);
    }
    /// Only those of a stripped plan are ever missing: any other keeps the weights that were folded together.
    int32_t getMissing(int32_t capacity, char const** layers, WeightsRole* roles) noexcept {
        return mImpl->getMissing(capacity, layers, roles);
    }
    int32_t getMissingWeights(int32_t capacity, char const** names) noexcept {
        return mImpl->getMissingWeights(capacity, names);
    }
    /// No context of the engine may be running. Each takes the new weights at its next run.
    bool refitCudaEngine() noexcept { return mImpl->refitCudaEngine(); }

    /// The ranges of an 8-bit engine, without those of its INT8 inputs and outputs. Each is symmetric about 0.
    int32_t getTensorsWithDynamicRange(int32_t capacity, char const** names) const noexcept {
        return mImpl->getTensorsWithDynamicRange(capacity, names);
    }
    bool setDynamicRange(char const* tensor, float min, float max) noexcept {
        return mImpl->setDynamicRange(tensor, min, max);
    }
    float getDynamicRangeMin(char const* tensor) const noexcept { return mImpl->getDynamicRangeMin(tensor); }
    float getDynamicRangeMax(char const* tensor) const noexcept { return mImpl->getDynamicRangeMax(tensor); }

    ILogger* getLogger() const noexcept { return mImpl->getLogger(); }
    void setErrorRecorder(IErrorRecorder* recorder) noexcept { mImpl->setErrorRecorder(recorder); }
    IErrorRecorder* getErrorRecorder() const noexcept { return mImpl->getErrorRecorder(); }
    bool setMaxThreads(int32_t threads) noexcept { return mImpl->setMaxThreads(threads); }
    int32_t getMaxThreads() const noexcept { return mImpl->getMaxThreads(); }

#ifdef KILN_TENSORRT_10
    /// Weights on the device are read when the refit starts.
    bool setNamedWeights(char const* name, Weights weights, TensorLocation location) noexcept {
        return mImpl->setNamedWeightsAt(name, weights, location);
    }
    /// Kiln's own: setNamedWeights, which keeps a copy.
    bool copyNamedWeights(char const* name, Weights weights) noexcept { return mImpl->copyNamedWeights(name, weights); }
    bool unsetNamedWeights(char const* name) noexcept { return mImpl->unsetNamedWeights(name); }
    /// What was set since the last refit.
    Weights getNamedWeights(char const* name) const noexcept { return mImpl->getNamedWeights(name); }
    TensorLocation getWeightsLocation(char const* name) const noexcept { return mImpl->getWeightsLocation(name); }
    /// Their type and count, with no values.
    Weights getWeightsPrototype(char const* name) const noexcept { return mImpl->getWeightsPrototype(name); }
    /// Kiln checks types and counts either way, and takes any values.
    void setWeightsValidation(bool validates) noexcept { mImpl->setWeightsValidation(validates); }
    bool getWeightsValidation() const noexcept { return mImpl->getWeightsValidation(); }
    /// It waits for the stream, and has finished when it returns.
    bool refitCudaEngineAsync(cudaStream_t stream) noexcept { return mImpl->refitCudaEngineAsync(stream); }
#endif

protected:
    apiv::VRefitter* mImpl = nullptr;
};

} // namespace nvinfer1

extern "C" TENSORRTAPI void* createInferRuntime_INTERNAL(void* logger, int32_t version) noexcept;
extern "C" TENSORRTAPI void* createInferRefitter_INTERNAL(void* engine, void* logger, int32_t version) noexcept;

namespace nvinfer1 {

KILN_VERSIONED inline IRuntime* createInferRuntime(ILogger& logger) noexcept {
    return static_cast<IRuntime*>(createInferRuntime_INTERNAL(&logger, NV_TENSORRT_VERSION));
}

KILN_VERSIONED inline IRefitter* createInferRefitter(ICudaEngine& engine, ILogger& logger) noexcept {
    return static_cast<IRefitter*>(createInferRefitter_INTERNAL(&engine, &logger, NV_TENSORRT_VERSION));
}

} // namespace nvinfer1
