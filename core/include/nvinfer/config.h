// The settings of a build.
#pragma once

#include "algorithm.h"
#include "calibration.h"
#include "layer.h"

namespace nvinfer1 {

namespace apiv {
class VOptimizationProfile : public VRoot {
public:
    virtual bool setDimensions(char const* input, OptProfileSelector select, Dims dims) noexcept = 0;
    virtual Dims getDimensions(char const* input, OptProfileSelector select) const noexcept = 0;
    virtual bool setShapeValues(char const* input, OptProfileSelector select, int32_t const* values,
                                int32_t count) noexcept = 0;
    virtual int32_t getNbShapeValues(char const* input) const noexcept = 0;
    virtual int32_t const* getShapeValues(char const* input, OptProfileSelector select) const noexcept = 0;
    virtual bool setExtraMemoryTarget(float target) noexcept = 0;
    virtual float getExtraMemoryTarget() const noexcept = 0;
    virtual bool isValid() const noexcept = 0;
#ifdef KILN_TENSORRT_10
    virtual bool setShapeValuesV2(char const* input, OptProfileSelector select, int64_t const* values,
                                  int32_t count) noexcept = 0;
    virtual int64_t const* getShapeValuesV2(char const* input, OptProfileSelector select) const noexcept = 0;
#endif
};
} // namespace apiv

/// The range of each dynamic input and of each shape input's values. It belongs to its builder, and to the
/// configurations that it was added to.
class IOptimizationProfile : public INoCopy {
public:
    bool setDimensions(char const* input, OptProfileSelector select, Dims dims) noexcept {
        return mImpl->setDimensions(input, select, dims);
    }
    Dims getDimensions(char const* input, OptProfileSelector select) const noexcept {
        return mImpl->getDimensions(input, select);
    }
    bool setShapeValues(char const* input, OptProfileSelector select, int32_t const* values, int32_t count) noexcept {
        return mImpl->setShapeValues(input, select, values, count);
    }
    int32_t getNbShapeValues(char const* input) const noexcept { return mImpl->getNbShapeValues(input); }
    int32_t const* getShapeValues(char const* input, OptProfileSelector select) const noexcept {
        return mImpl->getShapeValues(input, select);
    }
    bool setExtraMemoryTarget(float target) noexcept { return mImpl->setExtraMemoryTarget(target); }
    float getExtraMemoryTarget() const noexcept { return mImpl->getExtraMemoryTarget(); }
    /// Each range is complete, with min <= opt <= max.
    bool isValid() const noexcept { return mImpl->isValid(); }

#ifdef KILN_TENSORRT_10
    bool setShapeValuesV2(char const* input, OptProfileSelector select, int64_t const* values, int32_t count) noexcept {
        return mImpl->setShapeValuesV2(input, select, values, count);
    }
    int64_t const* getShapeValuesV2(char const* input, OptProfileSelector select) const noexcept {
        return mImpl->getShapeValuesV2(input, select);
    }
#endif

protected:
    ~IOptimizationProfile() noexcept override = default;
    apiv::VOptimizationProfile* mImpl = nullptr;
};

/// The versions number these differently. In 8.6, kBF16 is Kiln's own.
enum class BuilderFlag : int32_t {
    kFP16,
    kINT8,
    kDEBUG,
    kGPU_FALLBACK,
#ifndef KILN_TENSORRT_10
    kSTRICT_TYPES,
#endif
    kREFIT,
    kDISABLE_TIMING_CACHE,
    kTF32,
    kSPARSE_WEIGHTS,
    kSAFETY_SCOPE,
    kOBEY_PRECISION_CONSTRAINTS,
    kPREFER_PRECISION_CONSTRAINTS,
    kDIRECT_IO,
    kREJECT_EMPTY_ALGORITHMS,
#ifndef KILN_TENSORRT_10
    kENABLE_TACTIC_HEURISTIC,
#endif
    kVERSION_COMPATIBLE,
    kEXCLUDE_LEAN_RUNTIME,
    kFP8,
#ifdef KILN_TENSORRT_10
    kERROR_ON_TIMING_CACHE_MISS,
    kBF16,
    kDISABLE_COMPILATION_CACHE,
    kSTRIP_PLAN,
    kREFIT_IDENTICAL,
    kWEIGHT_STREAMING,
    kINT4,
    kREFIT_INDIVIDUAL,
    kSTRICT_NANS,
    kMONITOR_MEMORY,
    kFP4,
    kEDITABLE_TIMING_CACHE,
    kDISTRIBUTIVE_INDEPENDENCE,
    kWEIGHTLESS = 19,
#else
    kBF16,
#endif
};
KILN_ENUM_COUNT(BuilderFlag, KILN_BY_VERSION(19, 29));
using BuilderFlags = uint32_t;

enum class MemoryPoolType : int32_t {
    kWORKSPACE = 0,
    kDLA_MANAGED_SRAM = 1,
    kDLA_LOCAL_DRAM = 2,
    kDLA_GLOBAL_DRAM = 3,
    kTACTIC_DRAM = 4,
#ifdef KILN_TENSORRT_10
    kTACTIC_SHARED_MEMORY = 5,
#endif
};
KILN_ENUM_COUNT(MemoryPoolType, KILN_BY_VERSION(5, 6));

#ifdef KILN_TENSORRT_10
enum class PreviewFeature : int32_t {
    kPROFILE_SHARING_0806 = 0,
    kALIASED_PLUGIN_IO_10_03 = 1,
    kRUNTIME_ACTIVATION_RESIZE_10_10 = 2,
    kMULTIDEVICE_RUNTIME_10_16 = 3
};
KILN_ENUM_COUNT(PreviewFeature, 4);

enum class RuntimePlatform : int32_t { kSAME_AS_BUILD = 0, kWINDOWS_AMD64 = 1 };
KILN_ENUM_COUNT(RuntimePlatform, 2);

enum class TilingOptimizationLevel : int32_t { kNONE = 0, kFAST = 1, kMODERATE = 2, kFULL = 3 };
KILN_ENUM_COUNT(TilingOptimizationLevel, 4);

/// Calls do not overlap, but may come from any thread. Each phase lies within that of the whole build.
class IProgressMonitor : public IVersionedInterface {
public:
    InterfaceInfo getInterfaceInfo() const noexcept override { return {"IProgressMonitor", 1, 0}; }
    /// `parent` is null for the outermost phase.
    virtual void phaseStart(char const* phase, char const* parent, int32_t steps) noexcept = 0;
    /// Steps count from 0, and some may be left out. False cancels the build.
    virtual bool stepComplete(char const* phase, int32_t step) noexcept = 0;
    virtual void phaseFinish(char const* phase) noexcept = 0;
};
#else
enum class PreviewFeature : int32_t {
    kFASTER_DYNAMIC_SHAPES_0805 = 0,
    kDISABLE_EXTERNAL_TACTIC_SOURCES_FOR_CORE_0805 = 1,
    kPROFILE_SHARING_0806 = 2,
};
KILN_ENUM_COUNT(PreviewFeature, 3);
#endif

enum class DeviceType : int32_t { kGPU = 0, kDLA = 1 };
KILN_ENUM_COUNT(DeviceType, 2);

namespace apiv {
class VBuilderConfig : public VRoot {
public:
    virtual void reset() noexcept = 0;
    virtual void setFlags(BuilderFlags flags) noexcept = 0;
    virtual BuilderFlags getFlags() const noexcept = 0;
    virtual int32_t addOptimizationProfile(IOptimizationProfile const* profile) noexcept = 0;
    virtual int32_t getNbOptimizationProfiles() const noexcept = 0;
    virtual void setMemoryPoolLimit(MemoryPoolType pool, std::size_t bytes) noexcept = 0;
    virtual std::size_t getMemoryPoolLimit(MemoryPoolType pool) const noexcept = 0;
    virtual void setProfilingVerbosity(ProfilingVerbosity verbosity) noexcept = 0;
    virtual ProfilingVerbosity getProfilingVerbosity() const noexcept = 0;
    virtual void setEngineCapability(EngineCapability capability) noexcept = 0;
    virtual EngineCapability getEngineCapability() const noexcept = 0;
    virtual void setHardwareCompatibilityLevel(HardwareCompatibilityLevel level) noexcept = 0;
    virtual HardwareCompatibilityLevel getHardwareCompatibilityLevel() const noexcept = 0;
    virtual void setPreviewFeature(PreviewFeature feature, bool enabled) noexcept = 0;
    virtual bool getPreviewFeature(PreviewFeature feature) const noexcept = 0;
    virtual void setMaxAuxStreams(int32_t count) noexcept = 0;
    virtual int32_t getMaxAuxStreams() const noexcept = 0;
    virtual void setBuilderOptimizationLevel(int32_t level) noexcept = 0;
    virtual int32_t getBuilderOptimizationLevel() const noexcept = 0;
    virtual bool setTacticSources(TacticSources sources) noexcept = 0;
    virtual TacticSources getTacticSources() const noexcept = 0;
    virtual void setAlgorithmSelector(IAlgorithmSelector* selector) noexcept = 0;
    virtual IAlgorithmSelector* getAlgorithmSelector() const noexcept = 0;
    virtual ITimingCache* createTimingCache(void const* blob, std::size_t size) const noexcept = 0;
    virtual bool setTimingCache(ITimingCache const& cache, bool ignoreMismatch) noexcept = 0;
    virtual ITimingCache const* getTimingCache() const noexcept = 0;
    virtual void setMinTimingIterations(int32_t count) noexcept = 0;
    virtual int32_t getMinTimingIterations() const noexcept = 0;
    virtual void setAvgTimingIterations(int32_t count) noexcept = 0;
    virtual int32_t getAvgTimingIterations() const noexcept = 0;
    virtual void setProfileStream(cudaStream_t stream) noexcept = 0;
    virtual cudaStream_t getProfileStream() const noexcept = 0;
    virtual void setInt8Calibrator(IInt8Calibrator* calibrator) noexcept = 0;
    virtual IInt8Calibrator* getInt8Calibrator() const noexcept = 0;
    virtual bool setCalibrationProfile(IOptimizationProfile const* profile) noexcept = 0;
    virtual IOptimizationProfile const* getCalibrationProfile() const noexcept = 0;
    virtual void setQuantizationFlags(QuantizationFlags flags) noexcept = 0;
    virtual QuantizationFlags getQuantizationFlags() const noexcept = 0;
    virtual void setDefaultDeviceType(DeviceType device) noexcept = 0;
    virtual DeviceType getDefaultDeviceType() const noexcept = 0;
    virtual void setDeviceType(ILayer const* layer, DeviceType device) noexcept = 0;
    virtual DeviceType getDeviceType(ILayer const* layer) const noexcept = 0;
    virtual bool isDeviceTypeSet(ILayer const* layer) const noexcept = 0;
    virtual void resetDeviceType(ILayer const* layer) noexcept = 0;
    virtual bool canRunOnDLA(ILayer const* layer) const noexcept = 0;
    virtual void setDLACore(int32_t core) noexcept = 0;
    virtual int32_t getDLACore() const noexcept = 0;
    virtual void setPluginsToSerialize(char const* const* paths, int32_t count) noexcept = 0;
    virtual char const* getPluginToSerialize(int32_t index) const noexcept = 0;
    virtual int32_t getNbPluginsToSerialize() const noexcept = 0;
#ifdef KILN_TENSORRT_10
    virtual void setProgressMonitor(IProgressMonitor* monitor) noexcept = 0;
    virtual IProgressMonitor* getProgressMonitor() const noexcept = 0;
    virtual void setRuntimePlatform(RuntimePlatform platform) noexcept = 0;
    virtual RuntimePlatform getRuntimePlatform() const noexcept = 0;
    virtual void setMaxNbTactics(int32_t count) noexcept = 0;
    virtual int32_t getMaxNbTactics() const noexcept = 0;
    virtual bool setTilingOptimizationLevel(TilingOptimizationLevel level) noexcept = 0;
    virtual TilingOptimizationLevel getTilingOptimizationLevel() const noexcept = 0;
    virtual bool setL2LimitForTiling(int64_t bytes) noexcept = 0;
    virtual int64_t getL2LimitForTiling() const noexcept = 0;
    virtual bool setRemoteAutoTuningConfig(char const* config) noexcept = 0;
    virtual bool setBuildRoute(char const* route) noexcept = 0;
    virtual char const* getBuildRoute() const noexcept = 0;
    virtual char const* getAllBuildRoutes() const noexcept = 0;
#endif
};
} // namespace apiv

/// docs/tensorrt.md says what each setting does in Kiln. The build warns of those that it cannot follow.
class IBuilderConfig : public INoCopy {
public:
    ~IBuilderConfig() noexcept override = default;
    void destroy() noexcept { delete this; }

    void reset() noexcept { mImpl->reset(); }
    void setFlags(BuilderFlags flags) noexcept { mImpl->setFlags(flags); }
    BuilderFlags getFlags() const noexcept { return mImpl->getFlags(); }
    void setFlag(BuilderFlag flag) noexcept { setFlags(getFlags() | apiv::bitOf(flag)); }
    void clearFlag(BuilderFlag flag) noexcept { setFlags(getFlags() & ~apiv::bitOf(flag)); }
    bool getFlag(BuilderFlag flag) const noexcept { return (getFlags() & apiv::bitOf(flag)) != 0; }
    /// Gives the profile's index, or -1 for one that is not valid.
    int32_t addOptimizationProfile(IOptimizationProfile const* profile) noexcept {
        return mImpl->addOptimizationProfile(profile);
    }
    int32_t getNbOptimizationProfiles() const noexcept { return mImpl->getNbOptimizationProfiles(); }
    void setMemoryPoolLimit(MemoryPoolType pool, std::size_t bytes) noexcept { mImpl->setMemoryPoolLimit(pool, bytes); }
    std::size_t getMemoryPoolLimit(MemoryPoolType pool) const noexcept { return mImpl->getMemoryPoolLimit(pool); }
    void setMaxWorkspaceSize(std::size_t bytes) noexcept { setMemoryPoolLimit(MemoryPoolType::kWORKSPACE, bytes); }
    std::size_t getMaxWorkspaceSize() const noexcept { return getMemoryPoolLimit(MemoryPoolType::kWORKSPACE); }
    void setProfilingVerbosity(ProfilingVerbosity verbosity) noexcept { mImpl->setProfilingVerbosity(verbosity); }
    ProfilingVerbosity getProfilingVerbosity() const noexcept { return mImpl->getProfilingVerbosity(); }
    void setEngineCapability(EngineCapability capability) noexcept { mImpl->setEngineCapability(capability); }
    EngineCapability getEngineCapability() const noexcept { return mImpl->getEngineCapability(); }
    void setHardwareCompatibilityLevel(HardwareCompatibilityLevel level) noexcept {
        mImpl->setHardwareCompatibilityLevel(level);
    }
    HardwareCompatibilityLevel getHardwareCompatibilityLevel() const noexcept {
        return mImpl->getHardwareCompatibilityLevel();
    }
    void setPreviewFeature(PreviewFeature feature, bool enabled) noexcept {
        mImpl->setPreviewFeature(feature, enabled);
    }
    bool getPreviewFeature(PreviewFeature feature) const noexcept { return mImpl->getPreviewFeature(feature); }
    void setMaxAuxStreams(int32_t count) noexcept { mImpl->setMaxAuxStreams(count); }
    int32_t getMaxAuxStreams() const noexcept { return mImpl->getMaxAuxStreams(); }

    /// From 0 to 5, at first 3. Level 0 chooses tactics without timing them.
    void setBuilderOptimizationLevel(int32_t level) noexcept { mImpl->setBuilderOptimizationLevel(level); }
    int32_t getBuilderOptimizationLevel() const noexcept { return mImpl->getBuilderOptimizationLevel(); }
    bool setTacticSources(TacticSources sources) noexcept { return mImpl->setTacticSources(sources); }
    TacticSources getTacticSources() const noexcept { return mImpl->getTacticSources(); }
    void setAlgorithmSelector(IAlgorithmSelector* selector) noexcept { mImpl->setAlgorithmSelector(selector); }
    IAlgorithmSelector* getAlgorithmSelector() const noexcept { return mImpl->getAlgorithmSelector(); }
    /// An empty blob gives an empty cache.
    ITimingCache* createTimingCache(void const* blob, std::size_t size) const noexcept {
        return mImpl->createTimingCache(blob, size);
    }
    /// Builds read the cache and add to it. It must outlive them.
    bool setTimingCache(ITimingCache const& cache, bool ignoreMismatch) noexcept {
        return mImpl->setTimingCache(cache, ignoreMismatch);
    }
    ITimingCache const* getTimingCache() const noexcept { return mImpl->getTimingCache(); }
    void setMinTimingIterations(int32_t count) noexcept { mImpl->setMinTimingIterations(count); }
    int32_t getMinTimingIterations() const noexcept { return mImpl->getMinTimingIterations(); }
    void setAvgTimingIterations(int32_t count) noexcept { mImpl->setAvgTimingIterations(count); }
    int32_t getAvgTimingIterations() const noexcept { return mImpl->getAvgTimingIterations(); }
    void setProfileStream(cudaStream_t stream) noexcept { mImpl->setProfileStream(stream); }
    cudaStream_t getProfileStream() const noexcept { return mImpl->getProfileStream(); }

    void setInt8Calibrator(IInt8Calibrator* calibrator) noexcept { mImpl->setInt8Calibrator(calibrator); }
    IInt8Calibrator* getInt8Calibrator() const noexcept { return mImpl->getInt8Calibrator(); }
    bool setCalibrationProfile(IOptimizationProfile const* profile) noexcept {
        return mImpl->setCalibrationProfile(profile);
    }
    IOptimizationProfile const* getCalibrationProfile() const noexcept { return mImpl->getCalibrationProfile(); }
    void setQuantizationFlags(QuantizationFlags flags) noexcept { mImpl->setQuantizationFlags(flags); }
    QuantizationFlags getQuantizationFlags() const noexcept { return mImpl->getQuantizationFlags(); }
    void setQuantizationFlag(QuantizationFlag flag) noexcept {
        setQuantizationFlags(getQuantizationFlags() | apiv::bitOf(flag));
    }
    void clearQuantizationFlag(QuantizationFlag flag) noexcept {
        setQuantizationFlags(getQuantizationFlags() & ~apiv::bitOf(flag));
    }
    bool getQuantizationFlag(QuantizationFlag flag) const noexcept {
        return (getQuantizationFlags() & apiv::bitOf(flag)) != 0;
    }

    /// There is no DLA: asking for it fails the build, unless BuilderFlag::kGPU_FALLBACK is set.
    void setDefaultDeviceType(DeviceType device) noexcept { mImpl->setDefaultDeviceType(device); }
    DeviceType getDefaultDeviceType() const noexcept { return mImpl->getDefaultDeviceType(); }
    void setDeviceType(ILayer const* layer, DeviceType device) noexcept { mImpl->setDeviceType(layer, device); }
    DeviceType getDeviceType(ILayer const* layer) const noexcept { return mImpl->getDeviceType(layer); }
    bool isDeviceTypeSet(ILayer const* layer) const noexcept { return mImpl->isDeviceTypeSet(layer); }
    void resetDeviceType(ILayer const* layer) noexcept { mImpl->resetDeviceType(layer); }
    bool canRunOnDLA(ILayer const* layer) const noexcept { return mImpl->canRunOnDLA(layer); }
    void setDLACore(int32_t core) noexcept { mImpl->setDLACore(core); }
    int32_t getDLACore() const noexcept { return mImpl->getDLACore(); }

    /// Plans hold no host code: a build with any of these fails.
    void setPluginsToSerialize(char const* const* paths, int32_t count) noexcept {
        mImpl->setPluginsToSerialize(paths, count);
    }
    char const* getPluginToSerialize(int32_t index) const noexcept { return mImpl->getPluginToSerialize(index); }
    int32_t getNbPluginsToSerialize() const noexcept { return mImpl->getNbPluginsToSerialize(); }

#ifdef KILN_TENSORRT_10
    void setProgressMonitor(IProgressMonitor* monitor) noexcept { mImpl->setProgressMonitor(monitor); }
    IProgressMonitor* getProgressMonitor() const noexcept { return mImpl->getProgressMonitor(); }
    void setRuntimePlatform(RuntimePlatform platform) noexcept { mImpl->setRuntimePlatform(platform); }
    RuntimePlatform getRuntimePlatform() const noexcept { return mImpl->getRuntimePlatform(); }
    void setMaxNbTactics(int32_t count) noexcept { mImpl->setMaxNbTactics(count); }
    int32_t getMaxNbTactics() const noexcept { return mImpl->getMaxNbTactics(); }
    bool setTilingOptimizationLevel(TilingOptimizationLevel level) noexcept {
        return mImpl->setTilingOptimizationLevel(level);
    }
    TilingOptimizationLevel getTilingOptimizationLevel() const noexcept { return mImpl->getTilingOptimizationLevel(); }
    bool setL2LimitForTiling(int64_t bytes) noexcept { return mImpl->setL2LimitForTiling(bytes); }
    int64_t getL2LimitForTiling() const noexcept { return mImpl->getL2LimitForTiling(); }
    /// Remote tuning serves safety engines, so Kiln takes only the empty text.
    bool setRemoteAutoTuningConfig(char const* config) noexcept { return mImpl->setRemoteAutoTuningConfig(config); }
    char const* getRemoteAutoTuningConfig() const noexcept { return ""; }
    /// Options with spaces between them, such as "-effort=2 -tactics:cudnn=off". False for one that Kiln lacks.
    bool setBuildRoute(char const* route) noexcept { return mImpl->setBuildRoute(route); }
    char const* getBuildRoute() const noexcept { return mImpl->getBuildRoute(); }
    /// Kiln's options, as JSON.
    char const* getAllBuildRoutes() const noexcept { return mImpl->getAllBuildRoutes(); }
#endif

protected:
    apiv::VBuilderConfig* mImpl = nullptr;
};

} // namespace nvinfer1
