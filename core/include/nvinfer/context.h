// Running an engine.
#pragma once

#include "engine.h"

namespace nvinfer1 {

class IProfiler {
public:
    virtual void reportLayerTime(char const* layer, float milliseconds) noexcept = 0;
    virtual ~IProfiler() noexcept = default;
#ifdef KILN_TENSORRT_10
    virtual InterfaceInfo getInterfaceInfo() const noexcept { return {"IProfiler", 1, 0}; }
#endif
};

/// Supplies an output's memory during a run, once its shape is known.
#ifdef KILN_TENSORRT_10
class KILN_VERSIONED IOutputAllocator : public IVersionedInterface {
public:
    InterfaceInfo getInterfaceInfo() const noexcept override { return {"IOutputAllocator", 1, 0}; }
    /// Override one of these two. `current` is what setTensorAddress was given. Null fails the run.
    virtual void* reallocateOutput(char const* /*name*/, void* /*current*/, uint64_t /*size*/,
                                   uint64_t /*alignment*/) noexcept {
        return nullptr;
    }
    virtual void* reallocateOutputAsync(char const* name, void* current, uint64_t size, uint64_t alignment,
                                        cudaStream_t /*stream*/) noexcept {
        return reallocateOutput(name, current, size, alignment);
    }
    virtual void notifyShape(char const* name, Dims const& dims) noexcept = 0;
};

class IDebugListener : public IVersionedInterface {
public:
    InterfaceInfo getInterfaceInfo() const noexcept override { return {"IDebugListener", 1, 0}; }
    /// Called once the run has finished, with a dense row-major tensor. False fails the run.
    virtual bool processDebugTensor(void const* address, TensorLocation location, DataType type, Dims const& shape,
                                    char const* name, cudaStream_t stream) = 0;
};
#else
class IOutputAllocator {
public:
    virtual int32_t getInterfaceVersion() const noexcept { return 1; }
    /// `current` is what setTensorAddress was given. Null fails the run.
    virtual void* reallocateOutput(char const* name, void* current, uint64_t size, uint64_t alignment) noexcept = 0;
    virtual void notifyShape(char const* name, Dims const& dims) noexcept = 0;
    virtual ~IOutputAllocator() = default;
};
#endif

namespace apiv {
class VExecutionContext : public VRoot {
public:
    virtual ICudaEngine const& getEngine() const noexcept = 0;
    virtual void setName(char const* name) noexcept = 0;
    virtual char const* getName() const noexcept = 0;
    virtual void setErrorRecorder(IErrorRecorder* recorder) noexcept = 0;
    virtual IErrorRecorder* getErrorRecorder() const noexcept = 0;
    virtual void setDeviceMemory(void* memory) noexcept = 0;
    virtual bool setOptimizationProfile(int32_t profile) noexcept = 0;
    virtual bool setOptimizationProfileAsync(int32_t profile, cudaStream_t stream) noexcept = 0;
    virtual int32_t getOptimizationProfile() const noexcept = 0;
    virtual bool setInputShape(char const* name, Dims const& dims) noexcept = 0;
    virtual Dims getTensorShape(char const* name) const noexcept = 0;
    virtual Dims getTensorStrides(char const* name) const noexcept = 0;
    virtual int64_t getMaxOutputSize(char const* name) const noexcept = 0;
    virtual bool setTensorAddress(char const* name, void* address) noexcept = 0;
    virtual bool setInputTensorAddress(char const* name, void const* address) noexcept = 0;
    virtual void const* getTensorAddress(char const* name) const noexcept = 0;
    virtual void* getOutputTensorAddress(char const* name) const noexcept = 0;
    virtual bool setOutputAllocator(char const* name, IOutputAllocator* allocator) noexcept = 0;
    virtual IOutputAllocator* getOutputAllocator(char const* name) const noexcept = 0;
    virtual int32_t inferShapes(int32_t capacity, char const** names) noexcept = 0;
    virtual bool allInputDimensionsSpecified() const noexcept = 0;
    virtual bool allInputShapesSpecified() const noexcept = 0;
    virtual bool setInputConsumedEvent(cudaEvent_t event) noexcept = 0;
    virtual cudaEvent_t getInputConsumedEvent() const noexcept = 0;
    virtual bool enqueueV3(cudaStream_t stream) noexcept = 0;
    virtual bool setBindingDimensions(int32_t binding, Dims dims) noexcept = 0;
    virtual Dims getBindingDimensions(int32_t binding) const noexcept = 0;
    virtual Dims getStrides(int32_t binding) const noexcept = 0;
    virtual bool setInputShapeBinding(int32_t binding, int32_t const* values) noexcept = 0;
    virtual bool getShapeBinding(int32_t binding, int32_t* values) const noexcept = 0;
    virtual bool executeV2(void* const* bindings) noexcept = 0;
    virtual bool enqueueV2(void* const* bindings, cudaStream_t stream, cudaEvent_t* inputConsumed) noexcept = 0;
    virtual bool execute(int32_t batchSize, void* const* bindings) noexcept = 0;
    virtual bool enqueue(int32_t batchSize, void* const* bindings, cudaStream_t stream,
                         cudaEvent_t* inputConsumed) noexcept = 0;
    virtual void setProfiler(IProfiler* profiler) noexcept = 0;
    virtual IProfiler* getProfiler() const noexcept = 0;
    virtual void setEnqueueEmitsProfile(bool emits) noexcept = 0;
    virtual bool getEnqueueEmitsProfile() const noexcept = 0;
    virtual bool reportToProfiler() const noexcept = 0;
    virtual void setDebugSync(bool sync) noexcept = 0;
    virtual bool getDebugSync() const noexcept = 0;
    virtual bool setTemporaryStorageAllocator(IGpuAllocator* allocator) noexcept = 0;
    virtual IGpuAllocator* getTemporaryStorageAllocator() const noexcept = 0;
    virtual void setPersistentCacheLimit(size_t bytes) noexcept = 0;
    virtual size_t getPersistentCacheLimit() const noexcept = 0;
    virtual bool setNvtxVerbosity(ProfilingVerbosity verbosity) noexcept = 0;
    virtual ProfilingVerbosity getNvtxVerbosity() const noexcept = 0;
    virtual void setAuxStreams(cudaStream_t* streams, int32_t count) noexcept = 0;
#ifdef KILN_TENSORRT_10
    virtual bool setOutputTensorAddress(char const* name, void* address) noexcept = 0;
    virtual void setDeviceMemoryV2(void* memory, int64_t bytes) noexcept = 0;
    virtual size_t updateDeviceMemorySizeForShapes() noexcept = 0;
    virtual IRuntimeConfig* getRuntimeConfig() const noexcept = 0;
    virtual bool setDebugListener(IDebugListener* listener) noexcept = 0;
    virtual IDebugListener* getDebugListener() noexcept = 0;
    virtual bool setTensorDebugState(char const* name, bool isOn) noexcept = 0;
    virtual bool getDebugState(char const* name) const noexcept = 0;
    virtual bool setAllTensorsDebugState(bool isOn) noexcept = 0;
    virtual bool setUnfusedTensorsDebugState(bool isOn) noexcept = 0;
    virtual bool setCommunicator(void* communicator) noexcept = 0;
    virtual bool getUnfusedTensorsDebugState() const noexcept = 0;
#endif
};
} // namespace apiv

/// For one thread at a time. On the CPU back end, device pointers are host pointers and streams are null.
class IExecutionContext : public INoCopy {
public:
    ~IExecutionContext() noexcept override = default;
    void destroy() noexcept { delete this; }

    ICudaEngine const& getEngine() const noexcept { return mImpl->getEngine(); }
    void setName(char const* name) noexcept { mImpl->setName(name); }
    char const* getName() const noexcept { return mImpl->getName(); }
    void setErrorRecorder(IErrorRecorder* recorder) noexcept { mImpl->setErrorRecorder(recorder); }
    IErrorRecorder* getErrorRecorder() const noexcept { return mImpl->getErrorRecorder(); }
    /// Nothing is kept in it between runs.
    void setDeviceMemory(void* memory) noexcept { mImpl->setDeviceMemory(memory); }
    /// Forgets the input shapes.
    bool setOptimizationProfile(int32_t profile) noexcept { return mImpl->setOptimizationProfile(profile); }
    bool setOptimizationProfileAsync(int32_t profile, cudaStream_t stream) noexcept {
        return mImpl->setOptimizationProfileAsync(profile, stream);
    }
    int32_t getOptimizationProfile() const noexcept { return mImpl->getOptimizationProfile(); }

    /// By name.
    bool setInputShape(char const* name, Dims const& dims) noexcept { return mImpl->setInputShape(name, dims); }
    Dims getTensorShape(char const* name) const noexcept { return mImpl->getTensorShape(name); }
    /// In vectors, for a vectorised format.
    Dims getTensorStrides(char const* name) const noexcept { return mImpl->getTensorStrides(name); }
    int64_t getMaxOutputSize(char const* name) const noexcept { return mImpl->getMaxOutputSize(name); }
    bool setTensorAddress(char const* name, void* address) noexcept { return mImpl->setTensorAddress(name, address); }
    bool setInputTensorAddress(char const* name, void const* address) noexcept {
        return mImpl->setInputTensorAddress(name, address);
    }
    void const* getTensorAddress(char const* name) const noexcept { return mImpl->getTensorAddress(name); }
    void* getOutputTensorAddress(char const* name) const noexcept { return mImpl->getOutputTensorAddress(name); }
    bool setOutputAllocator(char const* name, IOutputAllocator* allocator) noexcept {
        return mImpl->setOutputAllocator(name, allocator);
    }
    IOutputAllocator* getOutputAllocator(char const* name) const noexcept { return mImpl->getOutputAllocator(name); }
    /// Gives how many inputs still lack a shape, and writes up to `capacity` of their names; -1 for an error.
    int32_t inferShapes(int32_t capacity, char const** names) noexcept { return mImpl->inferShapes(capacity, names); }
    bool allInputDimensionsSpecified() const noexcept { return mImpl->allInputDimensionsSpecified(); }
    bool allInputShapesSpecified() const noexcept { return mImpl->allInputShapesSpecified(); }
    bool setInputConsumedEvent(cudaEvent_t event) noexcept { return mImpl->setInputConsumedEvent(event); }
    cudaEvent_t getInputConsumedEvent() const noexcept { return mImpl->getInputConsumedEvent(); }
    bool enqueueV3(cudaStream_t stream) noexcept { return mImpl->enqueueV3(stream); }

    /// By binding, which must be one of the current profile's.
    bool setBindingDimensions(int32_t binding, Dims dims) noexcept {
        return mImpl->setBindingDimensions(binding, dims);
    }
    Dims getBindingDimensions(int32_t binding) const noexcept { return mImpl->getBindingDimensions(binding); }
    Dims getStrides(int32_t binding) const noexcept { return mImpl->getStrides(binding); }
    bool setInputShapeBinding(int32_t binding, int32_t const* values) noexcept {
        return mImpl->setInputShapeBinding(binding, values);
    }
    bool getShapeBinding(int32_t binding, int32_t* values) const noexcept {
        return mImpl->getShapeBinding(binding, values);
    }
    /// `bindings` has an entry for each binding of every profile, or in version 10 for each tensor. The execute
    /// methods wait for the result.
    bool executeV2(void* const* bindings) noexcept { return mImpl->executeV2(bindings); }
    bool enqueueV2(void* const* bindings, cudaStream_t stream, cudaEvent_t* inputConsumed) noexcept {
        return mImpl->enqueueV2(bindings, stream, inputConsumed);
    }
    bool execute(int32_t batchSize, void* const* bindings) noexcept { return mImpl->execute(batchSize, bindings); }
    bool enqueue(int32_t batchSize, void* const* bindings, cudaStream_t stream, cudaEvent_t* inputConsumed) noexcept {
        return mImpl->enqueue(batchSize, bindings, stream, inputConsumed);
    }

    /// With a profiler or debug sync, each step is waited for.
    void setProfiler(IProfiler* profiler) noexcept { mImpl->setProfiler(profiler); }
    IProfiler* getProfiler() const noexcept { return mImpl->getProfiler(); }
    /// When false, an enqueue does not wait, and reportToProfiler() gives its times.
    void setEnqueueEmitsProfile(bool emits) noexcept { mImpl->setEnqueueEmitsProfile(emits); }
    bool getEnqueueEmitsProfile() const noexcept { return mImpl->getEnqueueEmitsProfile(); }
    bool reportToProfiler() const noexcept { return mImpl->reportToProfiler(); }
    void setDebugSync(bool sync) noexcept { mImpl->setDebugSync(sync); }
    bool getDebugSync() const noexcept { return mImpl->getDebugSync(); }

    /// For the temporaries whose sizes depend on data and have no useful bound. A run that needs any waits for them.
    bool setTemporaryStorageAllocator(IGpuAllocator* allocator) noexcept {
        return mImpl->setTemporaryStorageAllocator(allocator);
    }
    IGpuAllocator* getTemporaryStorageAllocator() const noexcept { return mImpl->getTemporaryStorageAllocator(); }
    /// Kiln keeps nothing in a persistent cache, whatever the limit.
    void setPersistentCacheLimit(size_t bytes) noexcept { mImpl->setPersistentCacheLimit(bytes); }
    size_t getPersistentCacheLimit() const noexcept { return mImpl->getPersistentCacheLimit(); }
    /// At most the engine's verbosity. Except under kNONE, a range holds a layer's name.
    bool setNvtxVerbosity(ProfilingVerbosity verbosity) noexcept { return mImpl->setNvtxVerbosity(verbosity); }
    ProfilingVerbosity getNvtxVerbosity() const noexcept { return mImpl->getNvtxVerbosity(); }
    /// Kiln uses none.
    void setAuxStreams(cudaStream_t* streams, int32_t count) noexcept { mImpl->setAuxStreams(streams, count); }

#ifdef KILN_TENSORRT_10
    bool setOutputTensorAddress(char const* name, void* address) noexcept {
        return mImpl->setOutputTensorAddress(name, address);
    }
    void setDeviceMemoryV2(void* memory, int64_t bytes) noexcept { mImpl->setDeviceMemoryV2(memory, bytes); }
    /// The size of the whole arena, whatever the shapes.
    size_t updateDeviceMemorySizeForShapes() noexcept { return mImpl->updateDeviceMemorySizeForShapes(); }
    /// The context's own copy.
    IRuntimeConfig* getRuntimeConfig() const noexcept { return mImpl->getRuntimeConfig(); }
    bool setDebugListener(IDebugListener* listener) noexcept { return mImpl->setDebugListener(listener); }
    IDebugListener* getDebugListener() noexcept { return mImpl->getDebugListener(); }
    /// Whether the listener gets a tensor that the network marked. At first it gets all of them.
    bool setTensorDebugState(char const* name, bool isOn) noexcept { return mImpl->setTensorDebugState(name, isOn); }
    bool getDebugState(char const* name) const noexcept { return mImpl->getDebugState(name); }
    bool setAllTensorsDebugState(bool isOn) noexcept { return mImpl->setAllTensorsDebugState(isOn); }
    /// Whether the listener also gets the output of every step. It needs markUnfusedTensorsAsDebugTensors at the build.
    bool setUnfusedTensorsDebugState(bool isOn) noexcept { return mImpl->setUnfusedTensorsDebugState(isOn); }
    bool getUnfusedTensorsDebugState() const noexcept { return mImpl->getUnfusedTensorsDebugState(); }
    /// Refused: an engine runs on one device.
    bool setCommunicator(void* communicator) noexcept { return mImpl->setCommunicator(communicator); }
#endif

protected:
    apiv::VExecutionContext* mImpl = nullptr;
};

} // namespace nvinfer1
