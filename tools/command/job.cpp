#include "tools/command/job.h"

#include "tools/driver/inputs.h"
#include "tools/driver/numpy.h"

#include <algorithm>

namespace kiln::command {
namespace {

driver::InputFiles inputFiles(Job const& job) {
    return {job.arguments().value("inputs"), job.arguments().values("input"),
            driver::imageFormatFromSettings(job.bench())};
}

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
    refuseOverwriting(mBench.setting("timing-cache"), "timing-cache");
    refuseOverwriting(mBench.setting("calibration.cache"), "calibration-cache");
}

driver::Model Job::model() const {
    if (driver::isPlanFile(path())) {
        fail("'", path(), "' is a plan; this command needs the model that it was built from");
    }
    driver::Model model = driver::modelFromSettings(mBench, path());
    model.inputs = driver::readInputs(inputFiles(*this), [&] { return driver::inputsOf(*parse(mBench, model).graph); });
    return model;
}

Owned<VEngine> Job::loadPlan() const {
    if (Strings const flags = mArguments.givenFlags(kBuildFlags); !flags.empty()) {
        throw UsageError(text("'", path(), "' is a plan, which ", driver::join(flags, " and "),
                              " cannot change; build again from the model"));
    }
    return driver::about(text("'", path(), "'"), [&] { return mBench.host().loadFile(path()); });
}

Workload Job::workload(MissingInputs missing) const {
    bool const makesUp = missing == MissingInputs::kMakeUp && !mArguments.has("inputs") && !mArguments.has("input");
    if (makesUp) {
        Workload workload{engine(), {}};
        ShapeRanges const shapes = driver::modelFromSettings(mBench, path()).ranges.shapes;
        for (auto const& entry : shapes) {
            driver::findInput(driver::inputsOf(*workload.engine), entry.first);
        }
        workload.inputs = driver::sampleInputs(*workload.engine, shapes);
        return workload;
    }
    if (driver::isPlanFile(path())) {
        Workload workload{loadPlan(), {}};
        driver::InputSpecs const specs = driver::inputsOf(*workload.engine);
        workload.inputs = driver::readInputs(inputFiles(*this), [&] { return driver::InputSpecs(specs); });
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
        return loadPlan();
    }
    driver::Model open = model();
    open.ranges.assumesOnes = true;
    return buildEngine(mBench, open, parse(mBench, open));
}

void Job::refuseOverwriting(std::string const& target, char const* flag) const {
    Strings sources = mArguments.operands();
    sources.insert(sources.end(), {mBench.setting("weights"), mBench.setting("calibration.data"),
                                   mArguments.value("inputs"), mArguments.value("config")});
    for (std::string const& entry : mArguments.values("input")) {
        sources.insert(sources.end(), {entry, entry.substr(entry.find('=') + 1)});
    }
    if (std::ranges::any_of(sources, [&](std::string const& source) { return driver::isSameFile(source, target); })) {
        throw UsageError(text("--", flag, " would overwrite '", target, "', which this command reads"));
    }
}

std::unique_ptr<driver::FileWriter> Job::openResult(char const* flag) const {
    if (!mArguments.has(flag)) {
        return nullptr;
    }
    refuseOverwriting(mArguments.value(flag), flag);
    return std::make_unique<driver::FileWriter>(mArguments.value(flag));
}

void saveOutputs(driver::Arrays const& outputs, driver::FileWriter& file) {
    std::string const archive = driver::encodeNpz(outputs);
    file.write(archive.data(), archive.size());
    file.commit();
}

} // namespace kiln::command
