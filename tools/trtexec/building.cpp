#include "tools/trtexec/building.h"

#include "tools/lib/driver/building/timing_file.h"
#include "tools/lib/driver/files.h"
#include "tools/trtexec/log.h"
#include "tools/trtexec/network.h"

#include <nvinfer/core_engine.h>

#include <algorithm>
#include <cmath>

namespace kiln::trtexec {
namespace {

using namespace nvinfer1;

/// Has a cache, and no data.
class CacheCalibrator final : public IInt8EntropyCalibrator2 {
public:
    explicit CacheCalibrator(std::string cache) : mCache(std::move(cache)) {}

    int32_t getBatchSize() const noexcept override { return 1; }
    bool getBatch(void** /*bindings*/, char const** /*names*/, int32_t /*count*/) noexcept override { return false; }
    void const* readCalibrationCache(size_t& size) noexcept override {
        size = mCache.size();
        return mCache.data();
    }
    void writeCalibrationCache(void const* /*cache*/, size_t /*size*/) noexcept override {}

private:
    std::string mCache;
};

std::string bytesOf(IHostMemory* memory, char const* failure) {
    auto const owned = required(memory, failure);
    return {static_cast<char const*>(owned->data()), owned->size()};
}

/// People time 8 bits this way before they have calibrated.
void makeUpRanges(INetworkDefinition const& network, IBuilderConfig& config) {
    constexpr float kRange = 4;
    std::vector<ILayer*> const layers = layersOf(network);
    if (std::ranges::count(layers, LayerType::kDEQUANTIZE, &ILayer::getType) > 0) {
        return;
    }
    warn("8 bits without --calib take made-up ranges: the engine can be timed, but gives no results");
    kilnSetBuildSetting(&config, "calibration.made-up", "true");
    std::vector<ITensor*> tensors = inputsOf(network);
    for (ILayer const* layer : layers) {
        for (int32_t index = 0; layer->getType() != LayerType::kCONSTANT && index < layer->getNbOutputs(); ++index) {
            tensors.push_back(layer->getOutput(index));
        }
    }
    for (ITensor* const tensor : tensors) {
        tensor->setDynamicRange(-kRange, kRange);
    }
}

/// In MiB, unless a unit follows.
size_t parseSize(std::string const& size) {
    size_t const digits = std::min(size.find_first_not_of("0123456789."), size.size());
    std::string const unit = digits < size.size() ? size.substr(digits) : "M";
    int32_t const power = choiceOf(unit.ends_with("iB") ? unit.substr(0, 1) : unit, "B|K|M|G", "memPoolSize");
    double const bytes = std::ldexp(driver::parseNumber<double>(size.substr(0, digits)), 10 * power);
    return static_cast<size_t>(std::min(bytes, 0x1p62));
}

void setLimits(Arguments const& arguments, IBuilderConfig& config) {
    std::map<std::string, std::string> pools = namedValues(arguments, "memPoolSize");
    if (arguments.has("workspace") && !pools.emplace("workspace", arguments.value("workspace")).second) {
        throw UsageError("--workspace and --memPoolSize both limit the workspace; give one");
    }
    for (auto const& [name, size] : pools) {
        int32_t const pool = choiceOf(name, "workspace|dlaSRAM|dlaLocalDRAM|dlaGlobalDRAM|tacticDRAM", "memPoolSize");
        config.setMemoryPoolLimit(static_cast<MemoryPoolType>(pool), parseSize(size));
    }
    for (std::string entry : driver::split(arguments.value("tacticSources"), ",")) {
        std::ranges::transform(entry, entry.begin(), [](unsigned char letter) { return std::toupper(letter); });
        bool const isAdded = choiceOf(entry.substr(0, 1), "-|+", "tacticSources") == 1;
        TacticSources const bit = apiv::bitOf(choiceOf(
            entry.substr(1), "CUBLAS|CUBLAS_LT|CUDNN|EDGE_MASK_CONVOLUTIONS|JIT_CONVOLUTIONS", "tacticSources"));
        config.setTacticSources(isAdded ? config.getTacticSources() | bit : config.getTacticSources() & ~bit);
    }
}

void setFlags(Arguments const& arguments, IBuilderConfig& config) {
    std::string const constraints = arguments.value("precisionConstraints");
    for (auto const& [flag, isSet] :
         {std::pair{BuilderFlag::kFP16, arguments.has("fp16") || arguments.has("best")},
          {BuilderFlag::kINT8, arguments.has("int8") || arguments.has("best")},
          {BuilderFlag::kBF16, arguments.has("bf16")},
          {BuilderFlag::kFP8, arguments.has("fp8")},
          {BuilderFlag::kREFIT, arguments.has("refit")},
          {BuilderFlag::kVERSION_COMPATIBLE, arguments.has("versionCompatible") || arguments.has("vc")},
          {BuilderFlag::kGPU_FALLBACK, arguments.has("allowGPUFallback")},
          {BuilderFlag::kDISABLE_TIMING_CACHE, arguments.has("noBuilderCache")},
          {BuilderFlag::kSPARSE_WEIGHTS, arguments.value("sparsity") == "enable"},
          {BuilderFlag::kDIRECT_IO, arguments.has("directIO")},
#ifdef KILN_TENSORRT_10
          {BuilderFlag::kSTRIP_PLAN,
           arguments.has("stripWeights") || arguments.has("weightless") || arguments.has("stripAllWeights")},
          {BuilderFlag::kWEIGHT_STREAMING, arguments.has("allowWeightStreaming")},
          {BuilderFlag::kDISTRIBUTIVE_INDEPENDENCE, arguments.has("distributiveIndependence")},
          {BuilderFlag::kERROR_ON_TIMING_CACHE_MISS, arguments.has("errorOnTimingCacheMiss")},
#endif
          {BuilderFlag::kTF32, !arguments.has("noTF32")},
          {BuilderFlag::kOBEY_PRECISION_CONSTRAINTS, constraints == "obey"},
          {BuilderFlag::kPREFER_PRECISION_CONSTRAINTS, constraints == "prefer"}}) {
        isSet ? config.setFlag(flag) : config.clearFlag(flag);
    }
#ifdef KILN_TENSORRT_10
    if (!config.setBuildRoute(arguments.value("setBuildRoute").c_str())) {
        throw UsageError(text("--setBuildRoute takes these options: ", config.getAllBuildRoutes()));
    }
#endif
    config.setBuilderOptimizationLevel(
        arguments.has("heuristic")
            ? 0
            : arguments.number("builderOptimizationLevel", config.getBuilderOptimizationLevel()));
    config.setDLACore(arguments.number("useDLACore", -1));
    if (arguments.has("hardwareCompatibilityLevel")) {
        config.setHardwareCompatibilityLevel(static_cast<HardwareCompatibilityLevel>(
            choiceOf(arguments.value("hardwareCompatibilityLevel"), "none|ampere+|sameComputeCapability",
                     "hardwareCompatibilityLevel")));
    }
    if (arguments.has("avgTiming")) {
        config.setAvgTimingIterations(arguments.number("avgTiming", 1));
    }
    config.setProfilingVerbosity(
        arguments.has("profilingVerbosity")
            ? static_cast<ProfilingVerbosity>(choiceOf(arguments.value("profilingVerbosity"),
                                                       "layer_names_only|none|detailed", "profilingVerbosity"))
            : ProfilingVerbosity::kLAYER_NAMES_ONLY);
}

size_t profileCount(Arguments const& arguments) {
    Strings const numbers = arguments.values("profile");
    for (size_t index = 0; index < numbers.size(); ++index) {
        if (numbers[index] != text(index)) {
            throw UsageError("--profile counts from 0 up, in order");
        }
    }
    size_t const count = std::max<size_t>(numbers.size(), 1);
    for (char const* flag : {"minShapes", "optShapes", "maxShapes"}) {
        if (arguments.has(flag) && arguments.values(flag).size() != count) {
            throw UsageError(text("--", flag, " must be given once for each --profile"));
        }
    }
    return count;
}

ShapeRanges statedRanges(Arguments const& arguments, size_t profile) {
    auto const mins = namedShapes(arguments, "minShapes", profile);
    auto const maxes = namedShapes(arguments, "maxShapes", profile);
    auto opts = namedShapes(arguments, "optShapes", profile);
    for (auto const* bounds : {&mins, &maxes}) {
        for (auto const& [name, shape] : *bounds) {
            if (!mins.contains(name) || !opts.contains(name) || !maxes.contains(name)) {
                throw UsageError(text("'", name, "' needs all of --minShapes, --optShapes and --maxShapes"));
            }
        }
    }
    opts.merge(namedShapes(arguments, "shapes"));
    ShapeRanges ranges;
    for (auto const& [name, opt] : opts) {
        ranges[name] = mins.contains(name) ? ShapeRange{mins.at(name), opt, maxes.at(name)} : ShapeRange{opt, opt, opt};
    }
    return ranges;
}

void addProfile(ShapeRanges ranges, IBuilder& builder, INetworkDefinition& network, IBuilderConfig& config) {
    std::set<std::string> shapeInputs;
    for (ITensor const* input : inputsOf(network)) {
        Dims const dims = input->getDimensions();
        if (Ints lengths(dims.d, dims.d + dims.nbDims); input->isShapeTensor()) {
            shapeInputs.insert(input->getName());
        } else if (std::ranges::count(lengths, -1) > 0 && !ranges.contains(input->getName())) {
            std::ranges::replace(lengths, -1, 1);
            warn(text("no shape is given for the dynamic input '", input->getName(), "'; taking ", lengths));
            ranges[input->getName()] = {lengths, lengths, lengths};
        }
    }
    if (ranges.empty()) {
        return;
    }
    IOptimizationProfile& profile = *builder.createOptimizationProfile();
    bool succeeded = true;
    for (auto const& [name, range] : ranges) {
        using enum OptProfileSelector;
        for (auto const& [select, numbers] : {std::pair{kMIN, range.min}, {kOPT, range.opt}, {kMAX, range.max}}) {
            Dims const dims = toDims(numbers);
            auto const setValues = &IOptimizationProfile::KILN_BY_VERSION(setShapeValues, setShapeValuesV2);
            succeeded = succeeded &&
                        (shapeInputs.contains(name) ? (profile.*setValues)(name.c_str(), select, dims.d, dims.nbDims)
                                                    : profile.setDimensions(name.c_str(), select, dims));
        }
    }
    if (!succeeded || config.addOptimizationProfile(&profile) < 0) {
        fail("the shapes do not make a valid profile");
    }
}

driver::Timings timingsOf(ITimingCache& cache, IBuilderConfig const& config) {
    return {[&](std::string const& bytes) {
                cache.combine(*required(config.createTimingCache(bytes.data(), bytes.size()), "it cannot be read"),
                              true);
            },
            [&](VByteSink& sink) {
                std::string const bytes = bytesOf(cache.serialize(), "the timing cache could not be saved");
                sink.write(bytes.data(), bytes.size());
            }};
}

} // namespace

std::string buildPlan(Arguments const& arguments, ILogger& logger) {
    auto const builder = required(createInferBuilder(logger), "Builder creation failed");
    auto const network = readNetwork(arguments, *builder);
    auto const config = required(builder->createBuilderConfig(), "Config creation failed");
    setFlags(arguments, *config);
    setLimits(arguments, *config);
    for (size_t profile = 0, count = profileCount(arguments); profile < count; ++profile) {
        addProfile(statedRanges(arguments, profile), *builder, *network, *config);
    }
    if (network->hasImplicitBatchDimension()) {
        builder->setMaxBatchSize(arguments.number("maxBatch", arguments.number("batch", 1)));
    }
    CacheCalibrator calibrator(arguments.has("calib") ? driver::readFile(arguments.value("calib")) : "");
    if (arguments.has("calib")) {
        config->setInt8Calibrator(&calibrator);
    } else if (config->getFlag(BuilderFlag::kINT8) || config->getFlag(BuilderFlag::kFP8)) {
        makeUpRanges(*network, *config);
    }

    auto const cache = required(config->createTimingCache(nullptr, 0), "the timing cache could not be created");
    config->setTimingCache(*cache, false);
    std::string plan;
    driver::buildWithTimingFile(arguments.value("timingCacheFile"), timingsOf(*cache, *config), warn, [&] {
        plan = bytesOf(builder->buildSerializedNetwork(*network, *config), "Engine could not be created");
    });
    return plan;
}

} // namespace kiln::trtexec
