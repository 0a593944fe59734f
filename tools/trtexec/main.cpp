// trtexec: builds through the TensorRT classes, and runs through the kiln command's driver.
#include "tools/lib/driver/files.h"
#include "tools/trtexec/building.h"
#include "tools/trtexec/log.h"
#include "tools/trtexec/reports.h"

#include <NvInferPlugin.h>
#include <NvOnnxParser.h>
#include <dlfcn.h>
#include <nvinfer/core_engine.h>

namespace kiln::trtexec {
namespace {

using namespace nvinfer1;

constexpr size_t kMostProfiledRuns = 100;

Strings pluginPaths(Arguments const& arguments) {
    Strings paths = arguments.values("plugins");
    std::ranges::copy(arguments.values("staticPlugins"), std::back_inserter(paths));
    return paths;
}

void checkFiles(Arguments const& arguments) {
    Strings sources = pluginPaths(arguments);
    std::ranges::copy(arguments.values("dynamicPlugins"), std::back_inserter(sources));
    for (char const* flag : {"onnx", "deploy", "model", "uff", "loadEngine", "calib", "refitFromOnnx"}) {
        sources.push_back(arguments.value(flag));
    }
    for (auto const& entry : namedValues(arguments, "loadInputs")) {
        sources.push_back(entry.second);
    }
    std::map<std::string, std::string> targets;
    for (char const* flag :
         {"saveEngine", "timingCacheFile", "exportTimes", "exportProfile", "exportOutput", "exportLayerInfo"}) {
        if (arguments.has(flag)) {
            FileWriter const probe(arguments.value(flag)); // So that no work is lost to a bad path.
            targets[flag] = arguments.value(flag);
        }
    }
    command::checkTargets(targets, sources);
}

void warnOfIdleFlags(Arguments const& arguments, unsigned group, char const* reason) {
    if (Strings const flags = arguments.givenFlags(group); !flags.empty()) {
        warn(text(driver::join(flags, ", "), ": no effect, as ", reason));
    }
}

/// Before CUDA starts. The API then takes the first GPU that it sees, and must not fall back to the CPU.
void selectDevice(size_t ordinal) {
    if (ordinal == 0) {
        return;
    }
    char const* const visible = std::getenv("CUDA_VISIBLE_DEVICES");
    Strings const listed = driver::split(visible != nullptr ? visible : "", ",");
    std::string const device = visible == nullptr ? text(ordinal) : ordinal < listed.size() ? listed[ordinal] : "";
    setenv("CUDA_VISIBLE_DEVICES", device.c_str(), 1);
    setenv("KILN_BACKEND", "cuda", 1);
    inform(text("Selected GPU ", ordinal));
}

void loadPlugins(Arguments const& arguments, ILogger& logger) {
    initLibNvInferPlugins(&logger, "");
    // dlopen does not look for a bare name in the working directory.
    auto const located = [](std::string const& path) {
        return path.find('/') == std::string::npos && driver::fileExists(path) ? "./" + path : path;
    };
    for (std::string const& path : pluginPaths(arguments)) {
        if (dlopen(located(path).c_str(), RTLD_NOW) == nullptr) {
            fail("--plugins: ", dlerror());
        }
    }
    for (std::string const& path : arguments.values("dynamicPlugins")) {
        if (getPluginRegistry()->loadLibrary(located(path).c_str()) == nullptr) {
            fail("--dynamicPlugins: '", path, "' could not be loaded");
        }
    }
}

void refit(Arguments const& arguments, ICudaEngine& engine, ILogger& logger) {
    auto const refitter = required(createInferRefitter(engine, logger), "Refitter creation failed");
    if (arguments.has("dumpRefit")) {
        std::vector<char const*> names(static_cast<size_t>(refitter->getAllWeights(0, nullptr)));
        refitter->getAllWeights(static_cast<int32_t>(names.size()), names.data());
        inform(text("Refittable weights: ", driver::join({names.begin(), names.end()}, ", ")));
    }
#ifdef KILN_TENSORRT_10
    if (arguments.has("refitFromOnnx")) {
        auto const reader = required(nvonnxparser::createParserRefitter(*refitter, logger), "there is no ONNX parser");
        if (!reader->refitFromFile(arguments.value("refitFromOnnx").c_str()) || !refitter->refitCudaEngine()) {
            fail("--refitFromOnnx: the engine did not take the model's weights");
        }
    }
#endif
}

/// The runs go past the API's context, which would refuse them itself.
void requireWeights(ICudaEngine& engine, ILogger& logger) {
    if (engine.isRefittable()) {
        auto const refitter = required(createInferRefitter(engine, logger), "Refitter creation failed");
        if (refitter->getMissing(0, nullptr, nullptr) > 0 || refitter->getMissingWeights(0, nullptr) > 0) {
            fail("the plan was stripped of its weights, so it cannot run; add ",
                 KILN_BY_VERSION("", "--refitFromOnnx or "), "--skipInference");
        }
    }
}

std::string obtainPlan(Arguments const& arguments, ILogger& logger) {
    if (!arguments.has("loadEngine")) {
        auto const start = std::chrono::steady_clock::now();
        std::string plan = buildPlan(arguments, logger);
        inform(text("Engine built in ", std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count(),
                    " sec."));
        return plan;
    }
    warnOfIdleFlags(arguments, kBuildFlags, "the engine is loaded, not built");
    return driver::readFile(arguments.value("loadEngine"));
}

template <typename Make>
void exportTo(Arguments const& arguments, char const* flag, Make const& make) {
    if (arguments.has(flag)) {
        writeFile(arguments.value(flag), std::string(make()) + "\n");
    }
}

void reportLayers(Arguments const& arguments, ICudaEngine const& engine) {
    auto const inspector = required(engine.createEngineInspector(), "the engine cannot be inspected");
    if (arguments.has("dumpLayerInfo")) {
        inform(text("Layer Information:\n", inspector->getEngineInformation(LayerInformationFormat::kONELINE)));
    }
    exportTo(arguments, "exportLayerInfo",
             [&] { return inspector->getEngineInformation(LayerInformationFormat::kJSON); });
}

void reportProfiles(VEngine const& engine) {
    for (size_t profile = 0; profile < engine.profileCount(); ++profile) {
        for (size_t index = 0; engine.binding(index, profile)->isInput; ++index) {
            BindingInfo const& input = *engine.binding(index, profile);
            inform(text("Profile ", profile, ", input ", input.name, ": min=", input.min, ", opt=", input.opt,
                        ", max=", input.max));
        }
    }
}

void infer(Arguments const& arguments, ICudaEngine const& engine) {
    VEngine const& core = *kilnCoreEngine(&engine);
    if (arguments.has("useCudaGraph") && core.device()->traits().isHost) {
        warn("--useCudaGraph: no effect, as the engine runs on the CPU");
    }
    Arrays const inputs = makeInputs(arguments, engine);
    std::vector<Trace> const traces = traceInferences(arguments, core, inputs);
    if (arguments.has("avgRuns")) {
        printAverages(traces, arguments.number<size_t>("avgRuns", 1));
    }
    printSummary(traces, arguments.number("batch", 1),
                 parsePercentiles(arguments.has("percentile") ? arguments.value("percentile") : "90,95,99"));
    exportTo(arguments, "exportTimes", [&] { return timesJson(traces); });

    Runner runner(core);
    driver::copyInputs(runner, inputs);
    runner.enqueue();
    Arrays const outputs = runner.outputs();
    if (arguments.has("dumpOutput")) {
        printOutputs(core, outputs);
    }
    exportTo(arguments, "exportOutput", [&] { return outputsJson(core, outputs); });
    if (arguments.has("dumpProfile") || arguments.has("exportProfile")) {
        size_t const runs = std::min(traces.size(), kMostProfiledRuns);
        std::vector<driver::StepTime> const steps = driver::timeSteps(runner, static_cast<int64_t>(runs));
        if (arguments.has("dumpProfile")) {
            printProfile(steps, runs);
        }
        exportTo(arguments, "exportProfile", [&] { return profileJson(steps, runs); });
    }
}

void perform(Arguments const& arguments) {
    if (!arguments.operands().empty()) {
        throw UsageError(text("'", arguments.operands()[0], "' belongs to no flag"));
    }
    if (arguments.has("streams") && arguments.has("infStreams")) {
        throw UsageError("--streams and --infStreams mean the same; give one");
    }
    for (command::Flag const& flag : allFlags()) {
        if (flag.group == kIdleFlags && arguments.has(flag.name)) {
            warn(text("--", flag.name, ": ", flag.help));
        }
    }
    checkFiles(arguments);
    selectDevice(arguments.number<size_t>("device", 0));
    // The plugin registry keeps it until the program ends.
    static Logger logger(arguments.has("verbose"));
    loadPlugins(arguments, logger);

    std::string const plan = obtainPlan(arguments, logger);
    if (arguments.has("saveEngine")) {
        writeFile(arguments.value("saveEngine"), plan);
    }
    auto const runtime = required(createInferRuntime(logger), "Runtime creation failed");
    if (!arguments.has("dumpOutput") && !arguments.has("exportOutput")) {
        kilnSetLoadSetting(runtime.get(), "allow-made-up-ranges", "true");
    }
    if (!arguments.has("loadInputs")) {
        // Made-up indices need not fit the model's tables.
        kilnSetLoadSetting(runtime.get(), "data-faults", "zeros");
    }
    auto const engine = required(runtime->deserializeCudaEngine(plan.data(), plan.size()), "Engine set up failed");
    inform(text("Selected Device: ", kilnCoreEngine(engine.get())->device()->traits().identity));
    if (arguments.has("dumpRefit") || arguments.has("refitFromOnnx")) {
        refit(arguments, *engine, logger);
    }
    if (arguments.has("dumpOptimizationProfile")) {
        reportProfiles(*kilnCoreEngine(engine.get()));
    }
    reportLayers(arguments, *engine);
    if (arguments.has("skipInference") || arguments.has("buildOnly")) {
        warnOfIdleFlags(arguments, kInferenceFlags, "inference is skipped");
    } else {
        requireWeights(*engine, logger);
        infer(arguments, *engine);
    }
}

int execute(Strings const& words) {
    auto const announce = [&](char const* state) {
        command::printLine(text("&&&& ", state, " TensorRT.trtexec [TensorRT v", NV_TENSORRT_VERSION, "] # ",
                                driver::join(words, " ")));
        std::fflush(stdout);
    };
    announce("RUNNING");
    try {
        Arguments const arguments({words.begin() + 1, words.end()}, allFlags(), ~0U);
        if (arguments.has("help") || words.size() == 1) {
            command::printLine(
                text("Kiln's trtexec builds an engine, and times it.\n\n", describeFlags(allFlags(), ~0U)));
            return 0;
        }
        perform(arguments);
    } catch (std::exception const& error) {
        say(Level::kERROR, error.what());
        announce("FAILED");
        return 1;
    }
    announce("PASSED");
    return 0;
}

} // namespace
} // namespace kiln::trtexec

int main(int count, char** words) { return kiln::trtexec::execute({words, words + count}); }
