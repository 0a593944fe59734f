// What the commands share: the way from their arguments to a model, its inputs and an engine.
#pragma once

#include "tools/command/arguments.h"
#include "tools/command/console.h"
#include "tools/command/flags.h"
#include "tools/driver/files.h"
#include "tools/driver/inputs.h"
#include "tools/driver/model.h"
#include "tools/driver/timings_watcher.h"

namespace kiln::command {

/// An engine with inputs that it takes.
struct Workload {
    Owned<VEngine> engine;
    driver::Arrays inputs;
};

enum class MissingInputs { kFail, kMakeUp };

class Job {
public:
    explicit Job(Arguments const& arguments);

    Arguments const& arguments() const { return mArguments; }
    driver::Workbench const& bench() const { return mBench; }
    /// Only filled for --html.
    driver::TimingsWatcher const& watcher() const { return mWatcher; }
    /// The MODEL or PLAN operand.
    std::string const& path() const { return mArguments.operands().at(0); }
    /// As `verify MODEL --plan FILE` has. The plan is then the engine, and decides how inputs are read.
    bool hasPlanBesideModel() const { return !mArguments.givenFlags(kVerifyFlags).empty() && mArguments.has("plan"); }
    std::string enginePath() const { return hasPlanBesideModel() ? mArguments.value("plan") : path(); }
    bool isPlan() const { return hasPlanBesideModel() || driver::isPlanFile(path()); }
    bool hasInputs() const { return mArguments.has("inputs") || mArguments.has("input"); }

    /// With the inputs that the arguments give. Fails for a plan.
    driver::Model model() const;
    /// Loads the plan, or builds the model. Inputs are only made up when none are given.
    Workload workload(MissingInputs missing) const;
    Owned<VEngine> engine() const;

    /// The file that `flag` names, if it is given. Open it before the work: it fails if it cannot be written.
    std::unique_ptr<driver::FileWriter> openResult(char const* flag) const;

private:
    driver::Arrays readInputs(std::function<driver::InputSpecs()> const& specs) const;
    driver::Arrays makeUpInputs(VEngine const& engine) const;
    Owned<VEngine> loadPlan(unsigned refusedFlags, Settings const& settings = {}) const;

    Arguments const& mArguments;
    ConsoleLog mLog;
    /// Builds write to it.
    mutable driver::TimingsWatcher mWatcher;
    driver::Workbench mBench;
};

void saveOutputs(driver::Arrays const& outputs, driver::FileWriter& file);

} // namespace kiln::command
