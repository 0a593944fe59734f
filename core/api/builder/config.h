#pragma once

#include "core/api/builder/profile.h"
#include "core/api/common/session.h"
#ifdef KILN_TENSORRT_10
#include "core/api/v10/build_routes.h"
#endif

namespace kiln::api {

/// All that reset() forgets.
struct ConfigValues {
    BuilderFlags flags = apiv::bitOf(BuilderFlag::kTF32);
    std::vector<std::shared_ptr<ProfileImpl const>> profiles;
    std::map<MemoryPoolType, size_t> poolLimits;
    ProfilingVerbosity verbosity = ProfilingVerbosity::kLAYER_NAMES_ONLY;
    EngineCapability capability = EngineCapability::kSTANDARD;
    HardwareCompatibilityLevel hardware = HardwareCompatibilityLevel::kNONE;
    uint32_t previews = apiv::bitOf(
        KILN_BY_VERSION(PreviewFeature::kFASTER_DYNAMIC_SHAPES_0805, PreviewFeature::kPROFILE_SHARING_0806));
    int32_t maxAuxStreams = -1;
    int32_t level = 3;
    TacticSources sources = (1U << EnumMax<TacticSource>()) - 1;
    IAlgorithmSelector* selector = nullptr;
    ITimingCache const* timingCache = nullptr;
    std::shared_ptr<VTimingCache> timings;
    int32_t minTimingIterations = 1;
    int32_t averageTimingIterations = 1;
    cudaStream_t profileStream = nullptr;
    IInt8Calibrator* calibrator = nullptr;
    std::shared_ptr<ProfileImpl const> calibrationProfile;
    QuantizationFlags quantization = 0;
    DeviceType defaultDevice = DeviceType::kGPU;
    std::map<ILayer const*, DeviceType> devices;
    int32_t dlaCore = -1;
    std::vector<std::string> pluginsToSerialize;
    /// From kilnSetBuildSetting.
    Settings settings;
#ifdef KILN_TENSORRT_10
    IProgressMonitor* monitor = nullptr;
    RuntimePlatform platform = RuntimePlatform::kSAME_AS_BUILD;
    int32_t mostTactics = -1;
    TilingOptimizationLevel tiling = TilingOptimizationLevel::kNONE;
    int64_t tilingBytes = -1;
    BuildRoute route;
#endif

    bool has(BuilderFlag flag) const { return (flags & apiv::bitOf(flag)) != 0; }
    /// What the flags ask for, which each version spells in its own way.
    bool refits() const;
    bool onlyEstimates() const;
    bool avoidsVendors() const;
    bool rejectsEmptySelections() const;
};

IBuilderConfig* makeConfig(std::shared_ptr<Session> session, Reporter const& parent);
ConfigValues const& valuesOf(IBuilderConfig const& config);

} // namespace kiln::api
