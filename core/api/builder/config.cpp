#include "core/api/builder/config.h"

#include "core/api/common/memory.h"
#ifdef KILN_TENSORRT_10
#include "core/api/v10/editable_cache.h"
#endif

#include <nvinfer/core_engine.h>

#include <algorithm>

namespace kiln::api {
namespace {

class TimingCacheImpl final : public ITimingCache, public apiv::VTimingCache {
public:
    TimingCacheImpl(Session const& session, Reporter const& parent, Span<char> bytes)
        : timings(session.host().raw().createTimingCache(), Releaser()), mErrors(parent) {
        mImpl = this;
        if (!bytes.empty()) {
            merge(bytes);
        }
    }

    IHostMemory* serialize() const noexcept override {
        return mErrors.orNull([&] { return new HostMemory(bytes()); });
    }
    bool combine(ITimingCache const& other, bool /*ignoreMismatch*/) noexcept override {
        return mErrors.succeeds([&] { merge(static_cast<TimingCacheImpl const&>(other).bytes()); });
    }
    bool reset() noexcept override { return timings->clear(), true; }
#ifdef KILN_TENSORRT_10
    int64_t queryKeys(TimingCacheKey* keys, int64_t capacity) const noexcept override {
        return mErrors.valueOr(int64_t{-1}, [&] { return CacheEditor(*timings).queryKeys(keys, capacity); });
    }
    TimingCacheValue query(TimingCacheKey const& key) const noexcept override {
        return CacheEditor(*timings).query(key);
    }
    bool update(TimingCacheKey const& key, TimingCacheValue const& value) noexcept override {
        return mErrors.succeeds([&] { CacheEditor(*timings).update(key, value); });
    }
#endif

    std::shared_ptr<kiln::VTimingCache> const timings;

private:
    std::string bytes() const {
        StringSink sink;
        timings->serialize(sink);
        return std::move(sink.bytes);
    }
    void merge(Span<char> bytes) {
        Checked checked;
        checked(timings->merge(bytes, checked));
    }

    Reporter mErrors;
};

std::shared_ptr<ProfileImpl const> checkedProfile(IOptimizationProfile const* profile) {
    if (profile == nullptr) {
        fail("the profile is null");
    }
    auto const& given = static_cast<ProfileImpl const&>(*profile);
    given.check();
    return given.shared_from_this();
}

class ConfigImpl final : public IBuilderConfig, public apiv::VBuilderConfig {
public:
    ConfigImpl(std::shared_ptr<Session> session, Reporter const& parent)
        : mSession(std::move(session)), mErrors(parent) {
        mImpl = this;
    }

    void reset() noexcept override { values = {}; }
    void setFlags(BuilderFlags flags) noexcept override { setMask<BuilderFlag>(values.flags, flags); }
    BuilderFlags getFlags() const noexcept override { return values.flags; }
    int32_t addOptimizationProfile(IOptimizationProfile const* profile) noexcept override {
        return mErrors.valueOr(-1, [&] {
            values.profiles.push_back(checkedProfile(profile));
            return getNbOptimizationProfiles() - 1;
        });
    }
    int32_t getNbOptimizationProfiles() const noexcept override { return static_cast<int32_t>(values.profiles.size()); }
    void setMemoryPoolLimit(MemoryPoolType pool, size_t bytes) noexcept override {
        mErrors.succeeds([&] { values.poolLimits[checkedEnum(pool, "memory pool")] = bytes; });
    }
    size_t getMemoryPoolLimit(MemoryPoolType pool) const noexcept override {
        auto const limit = values.poolLimits.find(pool);
        return limit != values.poolLimits.end() ? limit->second : INT64_MAX;
    }
    void setProfilingVerbosity(ProfilingVerbosity verbosity) noexcept override { setEnum(values.verbosity, verbosity); }
    ProfilingVerbosity getProfilingVerbosity() const noexcept override { return values.verbosity; }
    void setEngineCapability(EngineCapability capability) noexcept override { setEnum(values.capability, capability); }
    EngineCapability getEngineCapability() const noexcept override { return values.capability; }
    void setHardwareCompatibilityLevel(HardwareCompatibilityLevel level) noexcept override {
        setEnum(values.hardware, level);
    }
    HardwareCompatibilityLevel getHardwareCompatibilityLevel() const noexcept override { return values.hardware; }
    void setPreviewFeature(PreviewFeature feature, bool enabled) noexcept override {
        uint32_t const bit = apiv::bitOf(feature);
        setMask<PreviewFeature>(values.previews, enabled ? values.previews | bit : values.previews & ~bit);
    }
    bool getPreviewFeature(PreviewFeature feature) const noexcept override {
        return (values.previews & apiv::bitOf(feature)) != 0;
    }
    void setMaxAuxStreams(int32_t count) noexcept override { setNumber(values.maxAuxStreams, count, -1); }
    int32_t getMaxAuxStreams() const noexcept override { return values.maxAuxStreams; }

    void setBuilderOptimizationLevel(int32_t level) noexcept override { setNumber(values.level, level, 0); }
    int32_t getBuilderOptimizationLevel() const noexcept override { return values.level; }
    bool setTacticSources(TacticSources sources) noexcept override {
        return setMask<TacticSource>(values.sources, sources);
    }
    TacticSources getTacticSources() const noexcept override { return values.sources; }
    void setAlgorithmSelector(IAlgorithmSelector* selector) noexcept override { values.selector = selector; }
    IAlgorithmSelector* getAlgorithmSelector() const noexcept override { return values.selector; }
    ITimingCache* createTimingCache(void const* blob, size_t size) const noexcept override {
        return mErrors.orNull([&] {
            return new TimingCacheImpl(*mSession, mErrors,
                                       {static_cast<char const*>(blob), blob != nullptr ? size : 0});
        });
    }
    bool setTimingCache(ITimingCache const& cache, bool /*ignoreMismatch*/) noexcept override {
        values.timingCache = &cache;
        values.timings = static_cast<TimingCacheImpl const&>(cache).timings;
        return true;
    }
    ITimingCache const* getTimingCache() const noexcept override { return values.timingCache; }
    void setMinTimingIterations(int32_t count) noexcept override { setNumber(values.minTimingIterations, count, 1); }
    int32_t getMinTimingIterations() const noexcept override { return values.minTimingIterations; }
    void setAvgTimingIterations(int32_t count) noexcept override {
        setNumber(values.averageTimingIterations, count, 1);
    }
    int32_t getAvgTimingIterations() const noexcept override { return values.averageTimingIterations; }
    void setProfileStream(cudaStream_t stream) noexcept override { values.profileStream = stream; }
    cudaStream_t getProfileStream() const noexcept override { return values.profileStream; }

    void setInt8Calibrator(IInt8Calibrator* calibrator) noexcept override { values.calibrator = calibrator; }
    IInt8Calibrator* getInt8Calibrator() const noexcept override { return values.calibrator; }
    bool setCalibrationProfile(IOptimizationProfile const* profile) noexcept override {
        return mErrors.succeeds([&] { values.calibrationProfile = checkedProfile(profile); });
    }
    IOptimizationProfile const* getCalibrationProfile() const noexcept override {
        return values.calibrationProfile.get();
    }
    void setQuantizationFlags(QuantizationFlags flags) noexcept override {
        setMask<QuantizationFlag>(values.quantization, flags);
    }
    QuantizationFlags getQuantizationFlags() const noexcept override { return values.quantization; }

    void setDefaultDeviceType(DeviceType device) noexcept override { setEnum(values.defaultDevice, device); }
    DeviceType getDefaultDeviceType() const noexcept override { return values.defaultDevice; }
    void setDeviceType(ILayer const* layer, DeviceType device) noexcept override {
        setEnum(values.devices[layer], device);
    }
    DeviceType getDeviceType(ILayer const* layer) const noexcept override {
        return isDeviceTypeSet(layer) ? values.devices.at(layer) : values.defaultDevice;
    }
    bool isDeviceTypeSet(ILayer const* layer) const noexcept override { return values.devices.contains(layer); }
    void resetDeviceType(ILayer const* layer) noexcept override { values.devices.erase(layer); }
    bool canRunOnDLA(ILayer const* /*layer*/) const noexcept override { return false; }
    void setDLACore(int32_t core) noexcept override { setNumber(values.dlaCore, core, -1); }
    int32_t getDLACore() const noexcept override { return values.dlaCore; }

    void setPluginsToSerialize(char const* const* paths, int32_t count) noexcept override {
        mErrors.succeeds([&] {
            std::vector<std::string> given;
            for (int32_t index = 0; index < count; ++index) {
                given.emplace_back(required(paths != nullptr ? paths[index] : nullptr, "a path"));
            }
            values.pluginsToSerialize = std::move(given);
        });
    }
    char const* getPluginToSerialize(int32_t index) const noexcept override {
        return mErrors.orNull([&] {
            return values.pluginsToSerialize[checkedIndex(index, values.pluginsToSerialize.size(), "path")].c_str();
        });
    }
    int32_t getNbPluginsToSerialize() const noexcept override {
        return static_cast<int32_t>(values.pluginsToSerialize.size());
    }

#ifdef KILN_TENSORRT_10
    void setProgressMonitor(IProgressMonitor* monitor) noexcept override { values.monitor = monitor; }
    IProgressMonitor* getProgressMonitor() const noexcept override { return values.monitor; }
    void setRuntimePlatform(RuntimePlatform platform) noexcept override { setEnum(values.platform, platform); }
    RuntimePlatform getRuntimePlatform() const noexcept override { return values.platform; }
    void setMaxNbTactics(int32_t count) noexcept override { setNumber(values.mostTactics, count, -1); }
    int32_t getMaxNbTactics() const noexcept override { return values.mostTactics; }
    bool setTilingOptimizationLevel(TilingOptimizationLevel level) noexcept override {
        return setEnum(values.tiling, level), values.tiling == level;
    }
    TilingOptimizationLevel getTilingOptimizationLevel() const noexcept override { return values.tiling; }
    bool setL2LimitForTiling(int64_t bytes) noexcept override { return values.tilingBytes = bytes, true; }
    int64_t getL2LimitForTiling() const noexcept override { return values.tilingBytes; }
    bool setRemoteAutoTuningConfig(char const* config) noexcept override {
        return config == nullptr || *config == 0 ||
               (mErrors.refuse("remote tuning serves safety engines, which Kiln does not build"), false);
    }
    bool setBuildRoute(char const* route) noexcept override {
        return mErrors.succeeds([&] { values.route = parseBuildRoute(required(route, "the route")); });
    }
    char const* getBuildRoute() const noexcept override { return values.route.spelling.c_str(); }
    char const* getAllBuildRoutes() const noexcept override { return describeBuildRoutes(); }
#endif

    ConfigValues values;

private:
    template <typename Enum>
    void setEnum(Enum& setting, Enum value, char const* method = __builtin_FUNCTION()) {
        mErrors.succeeds([&] { setting = checkedEnum(value, "value"); }, ErrorCode::kINVALID_ARGUMENT, method);
    }
    template <typename Enum>
    bool setMask(uint32_t& setting, uint32_t mask, char const* method = __builtin_FUNCTION()) {
        return mErrors.succeeds([&] { setting = checkedMask<Enum>(mask, "flag"); }, ErrorCode::kINVALID_ARGUMENT,
                                method);
    }
    void setNumber(int32_t& setting, int32_t number, int32_t least, char const* method = __builtin_FUNCTION()) {
        if (number < least) {
            mErrors.error(ErrorCode::kINVALID_ARGUMENT, text(method, ": ", number, " is less than ", least));
        } else {
            setting = number;
        }
    }

    std::shared_ptr<Session> mSession;
    Reporter mErrors;
};

} // namespace

#ifdef KILN_TENSORRT_10
bool ConfigValues::refits() const {
    using enum BuilderFlag;
    return has(kREFIT) || has(kREFIT_IDENTICAL) || has(kREFIT_INDIVIDUAL) || has(kSTRIP_PLAN);
}
bool ConfigValues::onlyEstimates() const { return false; }
bool ConfigValues::avoidsVendors() const { return false; }
bool ConfigValues::rejectsEmptySelections() const { return has(BuilderFlag::kREJECT_EMPTY_ALGORITHMS); }
#else
bool ConfigValues::refits() const { return has(BuilderFlag::kREFIT); }
bool ConfigValues::onlyEstimates() const { return has(BuilderFlag::kENABLE_TACTIC_HEURISTIC); }
bool ConfigValues::avoidsVendors() const {
    return (previews & apiv::bitOf(PreviewFeature::kDISABLE_EXTERNAL_TACTIC_SOURCES_FOR_CORE_0805)) != 0;
}
bool ConfigValues::rejectsEmptySelections() const {
    return has(BuilderFlag::kREJECT_EMPTY_ALGORITHMS) || has(BuilderFlag::kSTRICT_TYPES);
}
#endif

IBuilderConfig* makeConfig(std::shared_ptr<Session> session, Reporter const& parent) {
    return new ConfigImpl(std::move(session), parent);
}

ConfigValues const& valuesOf(IBuilderConfig const& config) { return static_cast<ConfigImpl const&>(config).values; }

} // namespace kiln::api

void kilnSetBuildSetting(nvinfer1::IBuilderConfig* config, char const* key, char const* value) noexcept {
    static_cast<kiln::api::ConfigImpl*>(config)->values.settings[key] = value;
}
