// From a network to an engine.
#pragma once

#include "config.h"
#include "engine.h"
#include "network.h"
#ifdef KILN_TENSORRT_10
#include "v10/streams.h"
#endif

namespace nvinfer1 {

namespace apiv {
class VBuilder : public VRoot {
public:
    virtual INetworkDefinition* createNetworkV2(NetworkDefinitionCreationFlags flags) noexcept = 0;
    virtual IBuilderConfig* createBuilderConfig() noexcept = 0;
    virtual IOptimizationProfile* createOptimizationProfile() noexcept = 0;
    virtual IHostMemory* buildSerializedNetwork(INetworkDefinition& network, IBuilderConfig& config) noexcept = 0;
    virtual ICudaEngine* buildEngineWithConfig(INetworkDefinition& network, IBuilderConfig& config) noexcept = 0;
    virtual bool isNetworkSupported(INetworkDefinition const& network, IBuilderConfig const& config) const noexcept = 0;
    virtual void setMaxBatchSize(int32_t size) noexcept = 0;
    virtual int32_t getMaxBatchSize() const noexcept = 0;
    virtual void setGpuAllocator(IGpuAllocator* allocator) noexcept = 0;
    virtual bool setMaxThreads(int32_t threads) noexcept = 0;
    virtual int32_t getMaxThreads() const noexcept = 0;
    virtual void setErrorRecorder(IErrorRecorder* recorder) noexcept = 0;
    virtual IErrorRecorder* getErrorRecorder() const noexcept = 0;
    virtual void reset() noexcept = 0;
    virtual ILogger* getLogger() const noexcept = 0;
    virtual IPluginRegistry& getPluginRegistry() noexcept = 0;
    virtual bool platformHasFastFp16() const noexcept = 0;
    virtual bool platformHasFastInt8() const noexcept = 0;
    virtual bool platformHasTf32() const noexcept = 0;
    virtual int32_t getNbDLACores() const noexcept = 0;
    virtual int32_t getMaxDLABatchSize() const noexcept = 0;
#ifdef KILN_TENSORRT_10
    virtual bool buildSerializedNetworkToStream(INetworkDefinition& network, IBuilderConfig& config,
                                                IStreamWriter& writer) noexcept = 0;
#endif
};
} // namespace apiv

/// For one thread at a time. It and the objects that it makes may be deleted in any order.
class IBuilder : public INoCopy {
public:
    ~IBuilder() noexcept override = default;
    void destroy() noexcept { delete this; }

    INetworkDefinition* createNetworkV2(NetworkDefinitionCreationFlags flags) noexcept {
        return mImpl->createNetworkV2(flags);
    }
    IBuilderConfig* createBuilderConfig() noexcept { return mImpl->createBuilderConfig(); }
    IOptimizationProfile* createOptimizationProfile() noexcept { return mImpl->createOptimizationProfile(); }
    IHostMemory* buildSerializedNetwork(INetworkDefinition& network, IBuilderConfig& config) noexcept {
        return mImpl->buildSerializedNetwork(network, config);
    }
    ICudaEngine* buildEngineWithConfig(INetworkDefinition& network, IBuilderConfig& config) noexcept {
        return mImpl->buildEngineWithConfig(network, config);
    }
    /// Checks the layers, the profiles and the settings, and reports what is wrong. It chooses no tactics.
    bool isNetworkSupported(INetworkDefinition const& network, IBuilderConfig const& config) const noexcept {
        return mImpl->isNetworkSupported(network, config);
    }

    /// For implicit-batch networks.
    void setMaxBatchSize(int32_t size) noexcept { mImpl->setMaxBatchSize(size); }
    int32_t getMaxBatchSize() const noexcept { return mImpl->getMaxBatchSize(); }
    void setGpuAllocator(IGpuAllocator* allocator) noexcept { mImpl->setGpuAllocator(allocator); }
    bool setMaxThreads(int32_t threads) noexcept { return mImpl->setMaxThreads(threads); }
    int32_t getMaxThreads() const noexcept { return mImpl->getMaxThreads(); }
    void setErrorRecorder(IErrorRecorder* recorder) noexcept { mImpl->setErrorRecorder(recorder); }
    IErrorRecorder* getErrorRecorder() const noexcept { return mImpl->getErrorRecorder(); }
    void reset() noexcept { mImpl->reset(); }
    ILogger* getLogger() const noexcept { return mImpl->getLogger(); }
    IPluginRegistry& getPluginRegistry() noexcept { return mImpl->getPluginRegistry(); }

    bool platformHasFastFp16() const noexcept { return mImpl->platformHasFastFp16(); }
    bool platformHasFastInt8() const noexcept { return mImpl->platformHasFastInt8(); }
    bool platformHasTf32() const noexcept { return mImpl->platformHasTf32(); }
    int32_t getNbDLACores() const noexcept { return mImpl->getNbDLACores(); }
    int32_t getMaxDLABatchSize() const noexcept { return mImpl->getMaxDLABatchSize(); }

#ifdef KILN_TENSORRT_10
    bool buildSerializedNetworkToStream(INetworkDefinition& network, IBuilderConfig& config,
                                        IStreamWriter& writer) noexcept {
        return mImpl->buildSerializedNetworkToStream(network, config, writer);
    }
#endif
#ifdef KILN_TENSORRT_10
    /// Kernels have a text only in safety builds, so `kernelText` becomes null.
    IHostMemory* buildSerializedNetwork(INetworkDefinition& network, IBuilderConfig& config,
                                        IHostMemory*& kernelText) noexcept {
        kernelText = nullptr;
        return buildSerializedNetwork(network, config);
    }
#endif

protected:
    apiv::VBuilder* mImpl = nullptr;
};

namespace safe {
class IPluginRegistry;
} // namespace safe

/// The global registry for EngineCapability::kSTANDARD, else null.
extern "C" TENSORRTAPI IPluginRegistry* getBuilderPluginRegistry(EngineCapability capability) noexcept;
/// Null: there is no safety runtime.
extern "C" TENSORRTAPI safe::IPluginRegistry* getBuilderSafePluginRegistry(EngineCapability capability) noexcept;
#ifdef KILN_TENSORRT_10
/// False unless `path` is a folder or empty. Kiln finds its own libraries beside libkiln, whatever the path.
extern "C" TENSORRTAPI bool setInternalLibraryPath(char const* path) noexcept;
#endif

} // namespace nvinfer1

extern "C" TENSORRTAPI void* createInferBuilder_INTERNAL(void* logger, int32_t version) noexcept;

namespace nvinfer1 {

KILN_VERSIONED inline IBuilder* createInferBuilder(ILogger& logger) noexcept {
    return static_cast<IBuilder*>(createInferBuilder_INTERNAL(&logger, NV_TENSORRT_VERSION));
}

} // namespace nvinfer1
