#include "tools/trtexec/flags.h"

#include "tools/lib/driver/building/stated_shapes.h"

#include <NvInferRuntimeBase.h>

namespace kiln::trtexec {
namespace {

void checkPercentiles(command::Flag const& /*flag*/, std::string const& value) { parsePercentiles(value); }

} // namespace

command::Flags const& allFlags() {
    using command::checkAtLeast;
    using command::checkChoice;
    constexpr bool kList = true;
    constexpr auto kCount = checkAtLeast<int32_t, 1>;
    constexpr auto kIndex = checkAtLeast<int32_t, 0>;
    constexpr auto kAmount = checkAtLeast<double, 0>;
    static command::Flags const flags = {
        {kBuildFlags, "onnx", "FILE", "an ONNX model"},
        {kBuildFlags, "deploy", "FILE", "a Caffe model's .prototxt"},
        {kBuildFlags, "model", "FILE", "its .caffemodel"},
        {kBuildFlags, "uff", "FILE", "a UFF model"},
        {kBuildFlags, "uffInput", "NAME,C,H,W", "one of its inputs; repeatable", nullptr, nullptr, kList},
        {kBuildFlags, "uffNHWC", nullptr, "those inputs are NAME,H,W,C"},
        {kBuildFlags, "output", "NAME,...", "the outputs of a Caffe or UFF model; repeatable", nullptr, nullptr, kList},
        {kCommonFlags, "loadEngine", "FILE", "a plan, instead of a model"},
        {kCommonFlags, "saveEngine", "FILE", "write the plan"},

        {kBuildFlags, "fp16", nullptr, "allow FP16"},
        {kBuildFlags, "bf16", nullptr, "allow BF16"},
        {kBuildFlags, "fp8", nullptr, "allow FP8"},
        {kBuildFlags, "int8", nullptr, "allow INT8"},
        {kBuildFlags, "best", nullptr, "allow FP16 and INT8"},
#ifdef KILN_TENSORRT_10
        {kBuildFlags, "stronglyTyped", nullptr, "keep to the model's own types"},
        {kBuildFlags, "stripWeights", nullptr, "leave the weights out of the plan, which then runs only after a refit"},
        {kBuildFlags, "weightless", nullptr, "the same"},
        {kBuildFlags, "stripAllWeights", nullptr, "the same"},
        {kCommonFlags, "refitFromOnnx", "FILE", "give the engine the weights of this model"},
        {kBuildFlags, "int4", nullptr, "allow INT4, as Kiln always does"},
        {kBuildFlags, "noCompilationCache", nullptr, "a timing cache never holds code"},
        {kBuildFlags, "distributiveIndependence", nullptr, "take only kernels that give equal rows equal bits"},
        {kBuildFlags, "errorOnTimingCacheMiss", nullptr, "fail if anything has to be timed"},
        {kBuildFlags, "enablePluginOverride", nullptr, "let plugins take the place of ONNX's own operators"},
        {kBuildFlags, "setBuildRoute", "OPTIONS", "such as \"-effort=2 -tactics:cudnn=off\""},
        {kBuildFlags, "allowWeightStreaming", nullptr, "refused: all weights lie on the device"},
        {kIdleFlags, "allocationStrategy", "static|profile|runtime", "no effect, as one arena serves all shapes",
         nullptr, checkChoice},
        {kIdleFlags, "maxTactics", "N", "no effect, as the optimization level decides what is timed"},
        {kIdleFlags, "tilingOptimizationLevel", "N", "no effect, as the optimization level decides what is timed"},
        {kIdleFlags, "monitorMemory", nullptr, "no effect, as the build does not report its memory"},
#endif
        {kBuildFlags, "noTF32", nullptr, "forbid TF32"},
        {kBuildFlags, "calib", "FILE", "a calibration cache, for INT8 or FP8"},
        {kBuildFlags, "minShapes", "NAME:1x3x8x8,...", "the smallest shapes of dynamic inputs", nullptr, nullptr,
         kList},
        {kBuildFlags, "optShapes", "NAME:SHAPE,...", "the shapes to tune for", nullptr, nullptr, kList},
        {kBuildFlags, "maxShapes", "NAME:SHAPE,...", "the largest shapes", nullptr, nullptr, kList},
        {kBuildFlags, "profile", "N", "starts the shapes of a further profile, counting from 0", nullptr, kIndex,
         kList},
        {kInferenceFlags, "useProfile", "N", "run the optimum shapes of that profile (default: 0)", nullptr, kIndex},
        {kIdleFlags, "minShapesCalib", "NAME:SHAPE,...", "no effect, as the ranges come from a cache"},
        {kIdleFlags, "optShapesCalib", "NAME:SHAPE,...", "no effect, as the ranges come from a cache"},
        {kIdleFlags, "maxShapesCalib", "NAME:SHAPE,...", "no effect, as the ranges come from a cache"},
        {kCommonFlags, "shapes", "NAME:SHAPE,...", "the shapes to run, and to build for if no others are given"},
        {kCommonFlags, "batch", "N", "the implicit batch to run (default: 1)", nullptr, kCount},
        {kBuildFlags, "maxBatch", "N", "the largest implicit batch (default: --batch)", nullptr, kCount},
        {kBuildFlags, "explicitBatch", nullptr, "shapes include the batch, as they always do for ONNX"},
        {kBuildFlags, "workspace", "MIB", "the most scratch memory for a tactic", nullptr, kAmount},
        {kBuildFlags, "memPoolSize", "workspace:MIB", "the same"},
        {kBuildFlags, "timingCacheFile", "FILE", "reuse the timings in FILE, and add new ones"},
        {kBuildFlags, "tacticSources", "+CUDNN,-CUBLAS_LT", "add or remove vendor libraries"},
        {kBuildFlags, "precisionConstraints", "none|prefer|obey", "obey fails where a precision cannot be had", nullptr,
         checkChoice},
        {kBuildFlags, "layerPrecisions", "LAYER:TYPE,...", "what layers compute in; * stands for the others"},
        {kBuildFlags, "layerOutputTypes", "LAYER:TYPE,...", "likewise what they give"},
        {kBuildFlags, "inputIOFormats", "fp16:chw,...", "the type and format of each input, or of all"},
        {kBuildFlags, "outputIOFormats", "fp16:chw,...", "likewise for the outputs"},
        {kBuildFlags, "builderOptimizationLevel", "0|1|2|3|4|5", "(default: 3)", nullptr, checkChoice},
        {kBuildFlags, "heuristic", nullptr, "choose tactics by estimate, as level 0 does"},
        {kBuildFlags, "refit", nullptr, "make the engine refittable"},
        {kBuildFlags, "versionCompatible", nullptr, "a plan always opens in later releases"},
        {kBuildFlags, "vc", nullptr, "the same"},
        {kBuildFlags, "excludeLeanRuntime", nullptr, "a plan never holds a runtime"},
        {kBuildFlags, "hardwareCompatibilityLevel",
         KILN_BY_VERSION("none|ampere+", "none|ampere+|sameComputeCapability"), "a plan always opens on other GPUs",
         nullptr, checkChoice},
        {kBuildFlags, "maxAuxStreams", "N", "a run takes no stream but the caller's", nullptr, kIndex},
        {kBuildFlags, "useDLACore", "N", "fails without --allowGPUFallback, as there is no DLA", nullptr, kIndex},
        {kBuildFlags, "allowGPUFallback", nullptr, "build without the DLA"},
        {kIdleFlags, "preview", "+FEATURE,-FEATURE", "no effect, as the features are always on; see --tacticSources"},
        {kBuildFlags, "noBuilderCache", nullptr, "reuse no timings"},
        {kBuildFlags, "sparsity", "disable|enable", "no effect: weights stay dense", nullptr, checkChoice},
        {kBuildFlags, "directIO", nullptr, "no effect: formats are converted where that is needed"},
        {kBuildFlags, "avgTiming", "N", "no effect: Kiln decides how often to time a tactic", nullptr, kCount},
        {kBuildFlags, "profilingVerbosity", "layer_names_only|none|detailed", "the detail of the layer information",
         nullptr, checkChoice},

        {kCommonFlags, "skipInference", nullptr, "stop once there is an engine"},
        {kCommonFlags, "buildOnly", nullptr, "the same"},
        {kInferenceFlags, "iterations", "N", "run at least N times (default: 10)", nullptr, kCount},
        {kInferenceFlags, "duration", "S", "and for at least S seconds (default: 3)", nullptr, kAmount},
        {kInferenceFlags, "warmUp", "MS", "after this long untimed (default: 200)", nullptr, kAmount},
        {kInferenceFlags, "streams", "N", "contexts that run side by side (default: 1)", nullptr, kCount},
        {kInferenceFlags, "infStreams", "N", "the same", nullptr, kCount},
        {kInferenceFlags, "threads", nullptr, "each stream always has a thread"},
        {kInferenceFlags, "percentile", "P,...", "the percentiles of the summary (default: 90,95,99)", nullptr,
         checkPercentiles},
        {kInferenceFlags, "avgRuns", "N", "print the mean of each N runs", nullptr, kCount},
        {kInferenceFlags, "useCudaGraph", nullptr, "Kiln always does"},
        {kInferenceFlags, "idleTime", "MS", "rest for this long between two runs", nullptr, kAmount},
        {kInferenceFlags, "exposeDMA", nullptr, "a stream's copies never overlap its runs"},
        {kIdleFlags, "useSpinWait", nullptr, "no effect, as CUDA decides how to wait"},
        {kIdleFlags, "useManagedMemory", nullptr, "no effect, as tensors are copied to the device"},
        {kIdleFlags, "useRuntime", "full|lean|dispatch", "no effect, as Kiln has one runtime", nullptr, checkChoice},
        {kInferenceFlags, "separateProfileRun", nullptr, "Kiln always profiles in runs of their own"},
        {kInferenceFlags, "noDataTransfers", nullptr, "leave out the copies to and from the device"},
        {kInferenceFlags, "loadInputs", "NAME:FILE,...", "raw elements or .npy files (default: made up)"},
        {kInferenceFlags, "dumpOutput", nullptr, "print the outputs"},
        {kInferenceFlags, "dumpProfile", nullptr, "print each layer's time"},
        {kInferenceFlags, "exportTimes", "FILE", "write each run's times as JSON"},
        {kInferenceFlags, "exportProfile", "FILE", "write each layer's time as JSON"},
        {kInferenceFlags, "exportOutput", "FILE", "write the outputs as JSON"},
        {kCommonFlags, "dumpRefit", nullptr, "print the names of the refittable weights"},
        {kCommonFlags, "dumpOptimizationProfile", nullptr, "print the ranges of each profile"},
        {kCommonFlags, "dumpLayerInfo", nullptr, "print the engine's layers"},
        {kCommonFlags, "exportLayerInfo", "FILE", "write them as JSON"},

        {kCommonFlags, "device", "N", "the GPU (default: 0)", nullptr, kIndex},
        {kCommonFlags, "plugins", "FILE", "a library of plugins; repeatable", nullptr, nullptr, kList},
        {kCommonFlags, "staticPlugins", "FILE", "the same", nullptr, nullptr, kList},
        {kCommonFlags, "dynamicPlugins", "FILE", "a library that lists its creators, for loadLibrary", nullptr, nullptr,
         kList},
        {kCommonFlags, "verbose", nullptr, "log each decision"},
        {.group = kCommonFlags, .name = "help", .placeholder = nullptr, .help = "show this text", .letter = 'h'},
    };
    return flags;
}

std::map<std::string, std::string> namedValues(Arguments const& arguments, std::string const& flag, size_t occurrence) {
    std::map<std::string, std::string> values;
    std::string const whole = arguments.has(flag) ? arguments.values(flag).at(occurrence) : "";
    for (size_t start = 0; start < whole.size();) {
        size_t const afterName = whole[start] == '\'' ? whole.find('\'', start + 1) : start;
        size_t const end = std::min(whole.find(',', afterName), whole.size());
        std::string const entry = whole.substr(start, end - start);
        size_t const colon = entry.rfind(':');
        if (colon == std::string::npos || colon == 0) {
            throw UsageError(text("--", flag, ": '", entry, "' is not NAME:VALUE"));
        }
        bool const isQuoted = colon >= 2 && entry.front() == '\'' && entry[colon - 1] == '\'';
        std::string const name = isQuoted ? entry.substr(1, colon - 2) : entry.substr(0, colon);
        if (!values.emplace(name, entry.substr(colon + 1)).second) {
            throw UsageError(text("--", flag, " names '", name, "' twice"));
        }
        start = end + 1;
    }
    return values;
}

std::map<std::string, Ints> namedShapes(Arguments const& arguments, std::string const& flag, size_t occurrence) {
    std::map<std::string, Ints> shapes;
    for (auto const& [name, lengths] : namedValues(arguments, flag, occurrence)) {
        shapes[name] =
            driver::about(text("--", flag, " of '", name, "'"), [&] { return driver::parseLengths(lengths); });
    }
    return shapes;
}

std::vector<double> parsePercentiles(std::string const& list) {
    std::vector<double> percentiles;
    for (std::string const& word : driver::split(list, ",")) {
        double const percentile = percentiles.emplace_back(driver::parseNumber<double>(word));
        if (!std::isfinite(percentile) || percentile < 0 || percentile > 100) {
            fail("'", word, "' is not from 0 to 100");
        }
    }
    return percentiles;
}

int32_t choiceOf(std::string const& word, char const* choices, std::string const& flag) {
    return driver::about("--" + flag, [&] { return command::choiceOf(word, choices); });
}

} // namespace kiln::trtexec
