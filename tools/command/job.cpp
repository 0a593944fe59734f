#include "tools/command/job.h"

#include "tools/command/flags.h"
#include "tools/driver/idle_settings.h"
#include "tools/driver/numpy.h"

#include <algorithm>

namespace kiln::command {
namespace {

void dropUnusedInputs(driver::Workbench const& bench, driver::InputSpecs const& specs, driver::Arrays& given) {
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

driver::Arrays Job::readInputs(std::function<driver::InputSpecs()> const& specs) const {
    driver::ImageFormat const format = driver::imageFormatFromSettings(mBench);
    bool mayHavePictures = !mBench.setting("calibration.data").empty();
    auto const formatForPicture = [&] { return mayHavePictures = true, format; };
    driver::Arrays inputs =
        driver::readInputs({mArguments.value("inputs"), mArguments.values("input"), formatForPicture}, specs);
    if (Strings const flags = mArguments.givenFlags(kImageFlags); !flags.empty() && !mayHavePictures) {
        mBench.log(Severity::kWarning, text(driver::join(flags, ", "), ": no effect, as no input is a picture"));
    }
    return inputs;
}

driver::Model Job::model() const {
    if (driver::isPlanFile(path())) {
        fail("'", path(), "' is a plan; this command needs the model that it was built from");
    }
    driver::Model model = driver::modelFromSettings(mBench, path());
    model.inputs = readInputs([&] { return driver::inputsOf(*parse(mBench, model).graph); });
    return model;
}

Owned<VEngine> Job::loadPlan(unsigned refusedFlags, Settings const& settings) const {
    if (Strings const flags = mArguments.givenFlags(refusedFlags); !flags.empty()) {
        throw UsageError(text("'", path(), "' is a plan, which ", driver::join(flags, " and "),
                              " cannot change; build again from the model"));
    }
    driver::warnOfBuildSettings(mBench.host(), mArguments.settings());
    return driver::about(text("'", path(), "'"), [&] { return mBench.host().loadFile(path(), settings); });
}

Workload Job::workload(MissingInputs missing) const {
    bool const makesUp = missing == MissingInputs::kMakeUp && !mArguments.has("inputs") && !mArguments.has("input");
    bool const onlyTimes = missing == MissingInputs::kMakeUp && !mArguments.has("outputs");
    Settings const loading = onlyTimes ? Settings{{"allow-made-up-ranges", "true"}} : Settings();
    if (makesUp) {
        // Here --shape also says how large to make the inputs, so a plan takes it.
        Workload workload{driver::isPlanFile(path()) ? loadPlan(kBuildFlags, loading) : engine(), {}};
        ShapeRanges const shapes = driver::modelFromSettings(mBench, path()).ranges.shapes;
        for (auto const& entry : shapes) {
            driver::findInput(driver::inputsOf(*workload.engine), entry.first);
        }
        workload.inputs = driver::sampleInputs(*workload.engine, shapes);
        return workload;
    }
    if (driver::isPlanFile(path())) {
        Workload workload{loadPlan(kBuildFlags | kShapeFlags, loading), {}};
        driver::InputSpecs const specs = driver::inputsOf(*workload.engine);
        workload.inputs = readInputs([&] { return driver::InputSpecs(specs); });
        dropUnusedInputs(mBench, specs, workload.inputs);
        return workload;
    }
    driver::Model given = model();
    driver::ParsedModel parsed = parse(mBench, given);
    driver::requireInputs(driver::inputsOf(*parsed.graph), given.inputs);
    return {buildEngine(mBench, given, std::move(parsed)), std::move(given.inputs)};
}

Owned<VEngine> Job::engine() const {
    if (driver::isPlanFile(path())) {
        return loadPlan(kBuildFlags | kShapeFlags);
    }
    driver::Model open = model();
    open.ranges.assumesOnes = true;
    return buildEngine(mBench, open, parse(mBench, open));
}

std::unique_ptr<driver::FileWriter> Job::openResult(char const* flag) const {
    return mArguments.has(flag) ? std::make_unique<driver::FileWriter>(mArguments.value(flag)) : nullptr;
}

void saveOutputs(driver::Arrays const& outputs, driver::FileWriter& file) {
    std::string const archive = driver::encodeNpz(outputs);
    file.write(archive.data(), archive.size());
    file.commit();
}

} // namespace kiln::command
