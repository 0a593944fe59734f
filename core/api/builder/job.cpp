#include "core/api/builder/job.h"

#include "core/api/builder/calibration.h"
#include "core/api/builder/selector.h"
#include "core/api/common/formats.h"
#include "core/api/common/memory.h"
#include "core/api/plugins/stock.h"
#ifdef KILN_TENSORRT_10
#include "core/api/v10/combinations.h"
#include "core/api/v10/editable_cache.h"
#include "core/api/v10/independence.h"
#include "core/api/v10/progress.h"
#endif

#include <algorithm>

namespace kiln::api {
namespace {

/// By optimization level.
constexpr int kEfforts[] = {0, 1, 1, 1, 2, 3};

/// Flags that ask for what may speed an engine up, and that it is right without.
constexpr std::pair<BuilderFlag, char const*> kUnusedFlags[] = {
    {BuilderFlag::kSPARSE_WEIGHTS, "kSPARSE_WEIGHTS: there are no sparse kernels"},
    {BuilderFlag::kDIRECT_IO, "kDIRECT_IO: inputs and outputs are converted wherever a kernel needs it"},
    {BuilderFlag::kDEBUG, "kDEBUG: use IExecutionContext::setDebugSync"},
#ifdef KILN_TENSORRT_10
    {BuilderFlag::kMONITOR_MEMORY, "kMONITOR_MEMORY: the build does not report its memory"},
#endif
};

#ifdef KILN_TENSORRT_10
/// Flags that promise what a program may rely on.
constexpr std::pair<BuilderFlag, char const*> kRefusedFlags[] = {
    {BuilderFlag::kFP4, "kFP4: it has no 4-bit floats"},
    {BuilderFlag::kWEIGHT_STREAMING, "kWEIGHT_STREAMING: all weights lie on the device"},
};

/// A build that adds to a copy of the cache has timed something.
class CacheMisses {
public:
    CacheMisses(VHost& host, kiln::VTimingCache const* cache) : copy(host.createTimingCache()) {
        if (Checked checked; cache != nullptr) {
            checked(copy->merge(bytesOf(*cache), checked));
        }
        mBefore = bytesOf(*copy);
    }

    bool hasAny() const { return bytesOf(*copy) != mBefore; }

    Owned<kiln::VTimingCache> const copy;

private:
    static std::string bytesOf(kiln::VTimingCache const& cache) {
        StringSink sink;
        cache.serialize(sink);
        return std::move(sink.bytes);
    }

    std::string mBefore;
};

void checkNewerSettings(NetworkImpl const& network, ConfigValues const& config, Reporter const& errors) {
    for (auto const& [flag, reason] : kRefusedFlags) {
        if (config.has(flag)) {
            fail("Kiln refuses ", reason);
        }
    }
    if (config.platform != RuntimePlatform::kSAME_AS_BUILD) {
        fail("Kiln does not run on Windows, so it builds no plan for it");
    }
    using enum BuilderFlag;
    if (network.isStronglyTyped() &&
        (config.has(kFP16) || config.has(kBF16) || config.has(kINT8) || config.has(kFP8))) {
        fail("a strongly typed network has its own types, so it takes none of kFP16, kBF16, kINT8 and kFP8");
    }
    if (config.mostTactics >= 0 || config.tiling != TilingOptimizationLevel::kNONE || config.tilingBytes >= 0) {
        errors.warn("these settings have no effect: tiling and the number of tactics; use the optimization level");
    }
}
#endif

} // namespace

BuildJob::BuildJob(NetworkImpl const& network, ConfigValues const& config, BuilderValues const& builder,
                   Reporter const& errors)
    : mNetwork(network), mConfig(config), mBuilder(builder), mErrors(errors), mOptions{settings()}, mPolicy(policy()),
      mLowering(network, &mPolicy) {
    checkUnsupported();
    mLowering.finish();
    for (auto const& profile : config.profiles) {
        mOptions.profiles.push_back(rangesOf(profile.get()));
    }
    if (config.profiles.empty()) {
        mOptions.profiles.push_back(rangesOf(nullptr));
    }
}

Settings BuildJob::settings() const {
    bool const allowsTf32 = mConfig.has(BuilderFlag::kTF32);
    char const* const precision = mConfig.has(BuilderFlag::kINT8)   ? "int8"
                                  : mConfig.has(BuilderFlag::kFP8)  ? "fp8"
                                  : mConfig.has(BuilderFlag::kFP16) ? "fp16"
                                  : mConfig.has(BuilderFlag::kBF16) ? "bf16"
                                                                    : "fp32";
    int const effort = kEfforts[std::min<size_t>(mConfig.level, std::size(kEfforts) - 1)];
    Settings settings{{"precision", precision},
                      {"tf32", allowsTf32 ? "true" : "false"},
                      {"effort", text(mConfig.onlyEstimates() ? 0 : effort)}};
    settings.insert(mConfig.settings.begin(), mConfig.settings.end());
    if (auto const limit = mConfig.poolLimits.find(MemoryPoolType::kWORKSPACE); limit != mConfig.poolLimits.end()) {
        settings["workspace-limit"] = text(std::min<size_t>(limit->second, INT64_MAX));
    }
    if (mBuilder.threads > 0) {
        settings["threads"] = text(mBuilder.threads);
    }
    // The names join those that kiln.toml disables.
    auto const disable = [&](char const* key, std::string const& name) {
        char const* const others = mNetwork.session->host().raw().environment()->setting(key);
        std::string& list = settings.try_emplace(key, others != nullptr ? others : "").first->second;
        list += text(list.empty() ? "" : "\n", name);
    };
    if (mConfig.refits()) {
        // A plan keeps the ranges for a refit, but not the channels' peaks and means.
        disable("disable-rewrites", "smooth-quant");
        settings["calibration.correct-bias"] = "false";
    }
    for (auto const& [source, prefix] : kTacticPrefixes) {
        if (mConfig.avoidsVendors() || (mConfig.sources & apiv::bitOf(source)) == 0) {
            disable("disable-tactics", text(prefix, "*"));
        }
    }
#ifdef KILN_TENSORRT_10
    for (auto const& [key, value] : mConfig.route.settings) {
        settings[key] = value;
    }
    for (std::string const& tactics : mConfig.route.disabledTactics) {
        disable("disable-tactics", tactics);
    }
    if (mConfig.has(BuilderFlag::kDISTRIBUTIVE_INDEPENDENCE)) {
        for (char const* const tactics : kDependentTactics) {
            disable("disable-tactics", tactics);
        }
    }
#endif
    return settings;
}

BuildPolicy BuildJob::policy() const {
    BuildPolicy policy{.errors = mErrors,
                       .obeysConstraints = mConfig.has(BuilderFlag::kOBEY_PRECISION_CONSTRAINTS),
                       .keepsWeights = mConfig.refits()};
    VDevice const& device = mNetwork.session->host().device(mOptions.settings);
    for (auto const& [flag, type] : {std::pair{BuilderFlag::kFP16, Type::kFloat16},
                                     {BuilderFlag::kBF16, Type::kBFloat16},
                                     {BuilderFlag::kINT8, Type::kInt8},
                                     {BuilderFlag::kFP8, Type::kFloat8}}) {
        if ((mConfig.has(flag) || mNetwork.isStronglyTyped()) && device.computesIn(type)) {
            policy.precisions.insert(type);
        }
    }
    if (calibrates()) {
        policy.cachedRanges = cachedBindingRanges(mNetwork, *mConfig.calibrator);
    }
    return policy;
}

bool BuildJob::calibrates() const {
    return mConfig.calibrator != nullptr && (mConfig.has(BuilderFlag::kINT8) || mConfig.has(BuilderFlag::kFP8));
}

void BuildJob::checkUnsupported() const {
#ifdef KILN_TENSORRT_10
    checkNewerSettings(mNetwork, mConfig, mErrors);
#endif
    if (mConfig.capability != EngineCapability::kSTANDARD || mConfig.has(BuilderFlag::kSAFETY_SCOPE)) {
        fail("Kiln has no safety runtime and no DLA: it builds kSTANDARD engines, without kSAFETY_SCOPE");
    }
    if (!mConfig.pluginsToSerialize.empty()) {
        fail("plans hold no host code: leave out setPluginsToSerialize, and load the library before the engine");
    }
    bool const wantsDla =
        mConfig.defaultDevice == DeviceType::kDLA || mConfig.dlaCore >= 0 ||
        std::ranges::any_of(mConfig.devices, [](auto const& entry) { return entry.second == DeviceType::kDLA; });
    if (wantsDla && !mConfig.has(BuilderFlag::kGPU_FALLBACK)) {
        fail("there is no DLA; set kGPU_FALLBACK to build without it");
    }
    auto const warnIf = [&](bool applies, char const* what) {
        if (applies) {
            mErrors.warn(text("this setting has no effect: ", what));
        }
    };
    for (auto const& [flag, reason] : kUnusedFlags) {
        warnIf(mConfig.has(flag), reason);
    }
    warnIf(wantsDla, "the DLA; there is none");
    warnIf(!mConfig.has(BuilderFlag::kINT8) && !mConfig.has(BuilderFlag::kFP8) &&
               (mConfig.calibrator != nullptr || mConfig.quantization != 0),
           "calibration, without kINT8 or kFP8");
    warnIf(mConfig.poolLimits.size() > mConfig.poolLimits.count(MemoryPoolType::kWORKSPACE),
           "a limit on any pool but kWORKSPACE");
    warnIf(mConfig.minTimingIterations != 1 || mConfig.averageTimingIterations != 1,
           "the timing iterations; the device decides how often to time");
    warnIf(
        std::ranges::any_of(mConfig.profiles, [](auto const& profile) { return profile->getExtraMemoryTarget() != 1; }),
        "the extra memory target");
    warnIf(!mNetwork.hasImplicitBatchDimension() && mBuilder.maxBatchSize != 1,
           "the maximum batch size, as the batch is explicit");
    if (mConfig.profileStream != nullptr) {
        mErrors.log(ILogger::Severity::kINFO, "tactics are timed on a stream of Kiln's own, not on the profile stream");
    }
}

ShapeRanges BuildJob::rangesOf(ProfileImpl const* profile) const {
    if (profile != nullptr) {
        profile->check();
        for (std::string const& name : profile->inputs()) {
            if (std::ranges::count(mNetwork.inputs, name, &TensorImpl::name) == 0) {
                fail("a profile names '", name, "', which is no input of the network");
            }
        }
    }
    ShapeRanges ranges;
    for (size_t index = 0; index < mNetwork.inputs.size(); ++index) {
        TensorImpl const& input = *mNetwork.inputs[index];
        bool const isShape = mLowering.graph().inputs()[index]->hasElements;
        std::optional<ShapeRange> range = profile != nullptr ? profile->rangeOf(input.name, isShape) : std::nullopt;
        if (!range && (isShape || std::ranges::count(input.lengths, -1) > 0)) {
            fail("input '", input.name,
                 isShape ? "' decides shapes, so each profile needs setShapeValues"
                         : "' is dynamic, so the build needs a profile, and each needs setDimensions",
                 " for it");
        }
        range = range.value_or(ShapeRange{input.lengths, input.lengths, input.lengths});
        TensorNote const& note = mLowering.notes.tensors[index];
        for (Ints* const lengths : {&range->min, &range->opt, &range->max}) {
            // Padding would hide a wrong number of channels from core.
            if (!isShape && !std::ranges::equal(input.lengths, *lengths,
                                                [](int64_t own, int64_t given) { return own < 0 || own == given; })) {
                fail("input '", input.name, "' has the dimensions ", input.lengths, ", but a profile gives it ",
                     *lengths);
            }
            lengths->insert(lengths->begin(), mNetwork.batchAxes(),
                            lengths == &range->min || input.isBroadcast ? 1 : mBuilder.maxBatchSize);
            *lengths = boundLengths(note, *lengths);
        }
        ranges[input.name] = *range;
    }
    return ranges;
}

std::optional<ShapeRanges> BuildJob::calibrationShapes() const {
    if (!calibrates()) {
        return {};
    }
    ShapeRanges shapes = mConfig.calibrationProfile ? rangesOf(mConfig.calibrationProfile.get()) : mOptions.profiles[0];
    int32_t const batch = mConfig.calibrator->getBatchSize();
    for (TensorImpl const* const input : mNetwork.inputs) {
        if (mNetwork.hasImplicitBatchDimension() && !input->isBroadcast) {
            shapes[input->name].opt[0] = std::max(batch, 1);
        }
    }
    return shapes;
}

std::string BuildJob::notes() {
    EngineNotes notes = mLowering.notes;
    notes.name = mNetwork.name;
    notes.maxBatchSize = mNetwork.hasImplicitBatchDimension() ? mBuilder.maxBatchSize : 0;
    notes.verbosity = mConfig.verbosity;
    notes.hardware = mConfig.hardware;
    StringSink source;
    if (mPolicy.keepsWeights) {
        Checked checked;
        checked(mNetwork.session->host().raw().saveGraph(mLowering.graph(), source, checked));
        notes.sourceGraph = source.bytes;
        notes.settings = mOptions.settings;
        notes.settings.erase("threads");
#ifdef KILN_TENSORRT_10
        for (WeightsNote& note : notes.weights) {
            note.staysInPlan =
                mConfig.has(BuilderFlag::kREFIT_INDIVIDUAL) && !mNetwork.areWeightsMarkedRefittable(note.name.c_str());
        }
#endif
        for (PluginPtr const& plugin : mNetwork.plugins) {
            // No node names a stock plugin, but the others must keep their numbers.
            notes.plugins.push_back(StockPlugin::from(*plugin) != nullptr ? PluginNote() : serializePlugin(*plugin));
        }
    }
    return writeNotes(notes);
}

std::string BuildJob::buildPlan() const {
    CombinationTuner const* tuner = nullptr;
#ifdef KILN_TENSORRT_10
    // An algorithm selector is promised the same plan for the same choices, and it is not shown the combinations.
    CombinationTuner const combinations(mNetwork.session->host(), mOptions);
    tuner = mConfig.selector == nullptr ? &combinations : nullptr;
    if (mConfig.monitor != nullptr) {
        MonitoredBuild monitored(*mConfig.monitor);
        std::string plan = mNetwork.session->build(mLowering.graph(), mOptions, mNetwork.plugins, tuner,
                                                   std::bind_front(&MonitoredBuild::note, &monitored));
        monitored.finish();
        return plan;
    }
#endif
    return mNetwork.session->build(mLowering.graph(), mOptions, mNetwork.plugins, tuner);
}

std::string BuildJob::run() {
    AllocatorMemory memory(mBuilder.allocator);
    SelectorChain selectors;
#ifdef KILN_TENSORRT_10
    OwnTacticsOnly ownTactics(mErrors);
    if (mConfig.has(BuilderFlag::kDISTRIBUTIVE_INDEPENDENCE)) {
        selectors.add(ownTactics);
    }
#endif
    std::unique_ptr<SelectorAdapter> selector;
    if (mConfig.selector != nullptr) {
        selector = std::make_unique<SelectorAdapter>(*mConfig.selector, mConfig.rejectsEmptySelections(), mErrors);
        selectors.add(*selector);
    }
    mOptions.timingCache = mConfig.has(BuilderFlag::kDISABLE_TIMING_CACHE) ? nullptr : mConfig.timings.get();
    mOptions.memory = memory.orNull();
    mOptions.notes = notes();
    CalibratorAdapter calibration(mConfig.calibrator, mLowering.dynamicRanges(), calibrationShapes());
    if (!mPolicy.cachedRanges.empty()) {
        calibration.keepToCache();
    }
    mOptions.calibration = &calibration;
    if (mNetwork.session->host().raw().environment()->setting("calibration.algorithm") == nullptr) {
        mOptions.settings.merge(calibration.settings());
    }
#ifdef KILN_TENSORRT_10
    std::optional<CacheMisses> misses;
    if (mConfig.has(BuilderFlag::kERROR_ON_TIMING_CACHE_MISS) && mConfig.timings) {
        mOptions.timingCache = misses.emplace(mNetwork.session->host().raw(), mOptions.timingCache).copy.get();
    }
    std::optional<CachedChoices> cachedChoices;
    if (mConfig.has(BuilderFlag::kEDITABLE_TIMING_CACHE)) {
        std::string const target = text(mNetwork.session->host().device(mOptions.settings).traits().identity, "\n",
                                        mOptions.settings.at("precision"), "\n", mOptions.settings.at("tf32"));
        selectors.add(cachedChoices.emplace(mOptions.timingCache, target, mErrors));
    }
#endif
    mOptions.selector = selectors.orNull();
    std::string plan = buildPlan();
#ifdef KILN_TENSORRT_10
    if (misses && misses->hasAny()) {
        fail("the timing cache lacks a step of this network, and kERROR_ON_TIMING_CACHE_MISS is set");
    }
#endif
    if (selector) {
        selector->finish();
    }
    return plan;
}

} // namespace kiln::api
