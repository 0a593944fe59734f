#include "tools/command/job.h"

#include "tools/lib/driver/building/idle_settings.h"
#include "tools/lib/driver/building/sample_shapes.h"
#include "tools/lib/driver/running/made_up_inputs.h"
#include "tools/lib/driver/tensor_files/numpy.h"

#include <algorithm>

namespace kiln::command {
namespace {

void dropUnusedInputs(driver::Workbench const& bench, driver::InputSpecs const& specs, Arrays& given) {
    std::erase_if(given, [&](auto const& entry) {
        bool const isUnused = std::ranges::count(specs, entry.first, &driver::InputSpec::name) == 0;
        if (isUnused) {
            bench.log(Severity::kWarning, text("the plan has no input '", entry.first, "', so it is ignored"));
        }
        return isUnused;
    });
}

} // namespace

Job::Job(Arguments const& arguments)
    : mArguments(arguments), mLog(arguments.has("verbose")),
      mBench(arguments.settings(), &mLog, arguments.has("html") ? &mWatcher : nullptr) {
    Strings sources = arguments.operands();
    sources.insert(sources.end(), {mBench.setting("weights"), mBench.setting("calibration.data"),
                                   arguments.value("inputs"), arguments.value("config")});
    for (std::string const& entry : arguments.values("input")) {
        sources.insert(sources.end(), {entry, entry.substr(entry.find('=') + 1)});
    }
    checkTargets({{"calibration-cache", mBench.setting("calibration.cache")},
                  {"html", arguments.value("html")},
                  {"outputs", arguments.value("outputs")},
                  {"plan", arguments.value("plan")},
                  {"timing-cache", mBench.setting("timing-cache")}},
                 sources);
}

Job::GivenInputs Job::readInputs(std::function<driver::InputSpecs()> const& specs) const {
    driver::ImageFormat const format = driver::imageFormatFromSettings(mBench.environment());
    GivenInputs given;
    auto const formatForPicture = [&] { return given.hasPictures = true, format; };
    auto const warn = [&](std::string const& message) { mBench.log(Severity::kWarning, message); };
    given.arrays =
        driver::readInputs({mArguments.value("inputs"), mArguments.values("input"), formatForPicture, warn}, specs);
    bool const mayHavePictures = given.hasPictures || !mBench.setting("calibration.data").empty();
    if (Strings const flags = mArguments.givenFlags(kImageFlags); !flags.empty() && !mayHavePictures) {
        mBench.log(Severity::kWarning, text(driver::join(flags, ", "), ": no effect, as no input is a picture"));
    }
    return given;
}

driver::Model Job::model() const {
    if (driver::isPlanFile(path())) {
        fail("'", path(), "' is a plan; this command needs the model that it was built from");
    }
    driver::Model model = driver::modelFromSettings(mBench, path());
    if (!hasPlanBesideModel()) {
        GivenInputs given = readInputs([&] { return driver::inputsOf(*parse(mBench, model).graph); });
        model.inputs = std::move(given.arrays);
        model.hasPictureInputs = given.hasPictures;
        model.inputsAreHints = !model.inputs.empty() && mBench.calibrates() &&
                               driver::hasOtherSamples(mBench, *parse(mBench, model).graph);
    }
    return model;
}

Owned<VEngine> Job::loadPlan(unsigned refusedFlags, Settings const& settings) const {
    Settings stated = mArguments.settings();
    if (hasPlanBesideModel()) {
        stated.erase("weights");
        stated.erase("output");
    } else {
        refusedFlags |= kModelFlags;
    }
    if (Strings const flags = mArguments.givenFlags(refusedFlags); !flags.empty()) {
        throw UsageError(text("'", enginePath(), "' is a plan, which ", driver::join(flags, " and "),
                              " cannot change; build again from the model"));
    }
    driver::warnOfBuildSettings(mBench.host(), stated);
    return driver::about(text("'", enginePath(), "'"), [&] { return mBench.host().loadFile(enginePath(), settings); });
}

Arrays Job::makeUpInputs(VEngine const& engine) const {
    ShapeRanges const shapes = driver::modelFromSettings(mBench, path()).profiles[0].shapes;
    if (isPlan()) {
        for (auto const& entry : shapes) {
            driver::findInput(driver::inputsOf(engine), entry.first);
        }
        return driver::makeUpInputs(engine, driver::profileFor(engine, shapes), shapes);
    }
    Arrays inputs = driver::makeUpInputs(engine, 0, {});
    for (size_t binding = 0; binding < inputCountOf(engine); ++binding) {
        BindingInfo const& input = *engine.binding(binding, 0);
        if (shapes.empty() && std::ranges::count(input.shape, -1) > 0) {
            mBench.log(Severity::kWarning,
                       text("input '", input.name, "' has free axes; taking ", inputs.at(input.name).shape,
                            ". For another shape, give --shape ", input.name, "=SHAPE"));
        }
    }
    return inputs;
}

Workload Job::workload(MissingInputs missing) const {
    bool const onlyTimes = missing == MissingInputs::kMakeUp && !mArguments.has("outputs") && !hasPlanBesideModel();
    Settings const loading = onlyTimes ? Settings{{"allow-made-up-ranges", "true"}} : Settings();
    if (missing == MissingInputs::kMakeUp && !hasInputs()) {
        // Here --shape also says how large to make the inputs, so a plan takes it.
        Workload workload{isPlan() ? loadPlan(kBuildFlags, loading) : engine(), {}};
        workload.inputs = makeUpInputs(*workload.engine);
        return workload;
    }
    if (isPlan()) {
        Workload workload{loadPlan(kBuildFlags | kShapeFlags, loading), {}};
        driver::InputSpecs const specs = driver::inputsOf(*workload.engine);
        workload.inputs = readInputs([&] { return driver::InputSpecs(specs); }).arrays;
        dropUnusedInputs(mBench, specs, workload.inputs);
        return workload;
    }
    driver::Model given = model();
    driver::ParsedModel parsed = parse(mBench, given);
    driver::requireInputs(driver::inputsOf(*parsed.graph), given.inputs);
    return {buildEngine(mBench, given, std::move(parsed)), std::move(given.inputs)};
}

Owned<VEngine> Job::engine() const {
    if (isPlan()) {
        return loadPlan(kBuildFlags | kShapeFlags);
    }
    driver::Model const given = model();
    return buildEngine(mBench, given, parse(mBench, given));
}

std::unique_ptr<FileWriter> Job::openResult(char const* flag) const {
    return mArguments.has(flag) ? std::make_unique<FileWriter>(mArguments.value(flag)) : nullptr;
}

void saveOutputs(Arrays const& outputs, FileWriter& file) {
    std::string const archive = driver::encodeNpz(outputs);
    file.write(archive.data(), archive.size());
    file.commit();
}

} // namespace kiln::command
