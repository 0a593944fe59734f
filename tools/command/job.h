// What the commands share: the way from their arguments to a model, its inputs and an engine.
#pragma once

#include "tools/command/flags.h"
#include "tools/lib/console/arguments.h"
#include "tools/lib/console/console.h"
#include "tools/lib/driver/building/model.h"
#include "tools/lib/driver/building/timings_watcher.h"
#include "tools/lib/driver/files.h"
#include "tools/lib/driver/tensor_files/inputs.h"

namespace kiln::command {

/// An engine with inputs that it takes.
struct Workload {
    Owned<VEngine> engine;
    Arrays inputs;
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
    std::unique_ptr<FileWriter> openResult(char const* flag) const;

private:
    struct GivenInputs {
        Arrays arrays;
        bool hasPictures = false;
    };

    GivenInputs readInputs(std::function<driver::InputSpecs()> const& specs) const;
    Arrays makeUpInputs(VEngine const& engine) const;
    Owned<VEngine> loadPlan(unsigned refusedFlags, Settings const& settings = {}) const;

    Arguments const& mArguments;
    ConsoleLog mLog;
    /// Builds write to it.
    mutable driver::TimingsWatcher mWatcher;
    driver::Workbench mBench;
};

void saveOutputs(Arrays const& outputs, FileWriter& file);

} // namespace kiln::command
