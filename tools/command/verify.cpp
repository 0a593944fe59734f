#include "tools/command/commands.h"
#include "tools/lib/console/json.h"
#include "tools/lib/driver/running/description.h"
#include "tools/lib/driver/running/inference.h"
#include "tools/lib/driver/running/made_up_inputs.h"
#include "tools/lib/driver/verifying/verifier.h"

#include <fmt/core.h>

#include <set>

namespace kiln::command {
namespace {

/// Of a precision, or of a type that the model itself computes in.
double toleranceOf(std::string const& format) {
    static std::map<std::string, double> const kTolerances = {
        {"tf32", 1e-2},     {"fp16", 2e-2}, {"float16", 2e-2}, {"bf16", 1e-1},
        {"bfloat16", 1e-1}, {"int8", 2e-1}, {"float8", 2e-1},
    };
    return kTolerances.contains(format) ? kTolerances.at(format) : 1e-4;
}

struct StepSummary {
    std::set<std::string> ops;
    std::set<std::string> tactics;
    std::set<std::string> types;
    bool multipliesBytes = false;

    void add(Json const& steps) {
        for (Json const& step : steps) {
            ops.insert(step.value("op", ""));
            multipliesBytes = multipliesBytes || driver::multipliesBytes(step);
            tactics.insert(step.value("tactic", ""));
            for (Json const& output : step.at("outputs")) {
                types.insert(output.value("type", ""));
            }
            add(step.value("body", Json::array()));
        }
    }
};

double defaultTolerance(Job const& job, Json const& engine, StepSummary const& steps) {
    double tolerance = std::max(toleranceOf(engine.at("precision")),
                                toleranceOf(job.bench().environment().flag("tf32") ? "tf32" : "fp32"));
    for (std::string const& type : steps.types) {
        tolerance = std::max(tolerance, toleranceOf(type));
    }
    // Unsigned bytes are no sign of this, as pictures have them too.
    return steps.multipliesBytes ? std::max(tolerance, toleranceOf("int8")) : tolerance;
}

Strings allRewrites(Job const& job) {
    Json const description = Json::parse(job.bench().describePlugins());
    Strings rewrites;
    for (Json const& plugin : description.at("plugins")) {
        rewrites.insert(rewrites.end(), plugin.at("rewrites").begin(), plugin.at("rewrites").end());
    }
    return rewrites;
}

std::string summarize(driver::Difference const& difference) {
    bool const hasNorm = std::isfinite(difference.relativeError) && difference.relativeError > 0;
    std::string const norm = fmt::format("relative error {:.2e}", difference.relativeError);
    if (difference.fault.empty()) {
        return hasNorm ? norm : "equal";
    }
    return hasNorm ? norm + "; " + difference.fault : difference.fault;
}

/// True when there are any.
bool reportOverflows(driver::Verifier const& verifier) {
    std::vector<driver::Peak> const overflows = verifier.findOverflows();
    if (overflows.empty()) {
        return false;
    }
    std::string flags;
    for (driver::Peak const& overflow : overflows) {
        flags += " --keep-fp32 " + shellWord(overflow.tensor);
    }
    printLine(fmt::format("The first tensor that overflows FP16 is '{}': it reaches {:.4g}, and FP16 ends at {}.",
                          overflows[0].tensor, overflows[0].magnitude, driver::kLargestHalf));
    printLine("To keep those that overflow in FP32:" + flags);
    return true;
}

void reportCulprits(Job const& job, driver::Verifier const& verifier, StepSummary const& steps) {
    // Both are looked for: a fused kernel goes away with its tactic, and with the rewrite that made it.
    auto const tactic = verifier.findFaultyTactic({steps.tactics.begin(), steps.tactics.end()});
    auto const rewrite = verifier.findFaultyRewrite(allRewrites(job));
    if (tactic) {
        printLine(text("The outputs are right without the tactic '", *tactic, "': --set ",
                       shellWord("disable-tactics=" + *tactic)));
    }
    if (rewrite) {
        printLine(text("The outputs are right without the rewrite '", *rewrite, "': --set ",
                       shellWord("disable-rewrites=" + *rewrite)));
    }
    if (!tactic && !rewrite) {
        printLine("Switching off one tactic or one rewrite does not make the outputs right.");
    }
}

/// One inference of the engine.
struct Trial {
    Arrays inputs;
    Arrays outputs;
};

/// Made-up inputs try every profile, unless --shape has chosen one of a plan's.
std::vector<Trial> runTrials(Job const& job, Workload workload) {
    std::vector<Trial> trials;
    trials.push_back({std::move(workload.inputs), {}});
    bool const triesAll = !job.hasInputs() && !(job.isPlan() && job.arguments().has("shape"));
    for (size_t profile = 1; triesAll && profile < workload.engine->profileCount(); ++profile) {
        trials.push_back({driver::makeUpInputs(*workload.engine, profile, {}), {}});
    }
    for (Trial& trial : trials) {
        trial.outputs = driver::infer(*workload.engine, trial.inputs);
    }
    return trials;
}

bool reportOutputs(driver::Verifier const& verifier, Arrays const& outputs) {
    bool isRight = true;
    Table table;
    for (auto const& [name, difference] : verifier.compareOutputs(outputs)) {
        table.push_back({name, difference.fault.empty() ? "ok" : "WRONG", summarize(difference)});
        isRight = isRight && difference.fault.empty();
    }
    printTable(table, "  ");
    return isRight;
}

void requirePlanOfModel(Job const& job, driver::Model const& model) {
    for (driver::InputSpec const& input : driver::inputsOf(*parse(job.bench(), model).graph)) {
        if (!model.inputs.contains(input.name)) {
            fail("the plan '", job.enginePath(), "' lacks the input '", input.name, "' of '", job.path(),
                 "'; give the model and the --output flags that it was built with");
        }
    }
}

void judge(Job const& job, Json const& engine, driver::Model model, Trial trial) {
    StepSummary steps;
    for (Json const& profile : engine.at("profiles")) {
        steps.add(profile.at("steps"));
    }
    Strings shapes;
    for (auto const& [name, array] : trial.inputs) {
        shapes.push_back(text(name, " ", array.shape));
    }
    model.inputs = std::move(trial.inputs);
    if (job.isPlan()) {
        requirePlanOfModel(job, model);
    }
    double const tolerance = job.arguments().number("tolerance", defaultTolerance(job, engine, steps));
    driver::Verifier verifier(job.bench(), std::move(model), tolerance);

    printLine(fmt::format("{} against the reference{}, with a tolerance of {:g}:", deviceLine(engine),
                          engine.at("profiles").size() > 1 ? " on " + driver::join(shapes, ", ") : "", tolerance));
    bool const isRight = reportOutputs(verifier, trial.outputs);
    bool const hasFp16 = steps.types.contains("float16") || engine.at("precision") == "fp16";
    bool const overflows = (hasFp16 || job.bench().setting("precision") == "fp16") && reportOverflows(verifier);
    if (isRight) {
        return;
    }
    if (steps.ops.contains("random")) {
        printLine("The model draws random numbers, and each back end draws its own.");
    }
    // Further builds would say nothing about this file, which may be from other weights or settings.
    if (job.isPlan()) {
        fail("the plan '", job.enginePath(), "' differs from the reference of '", job.path(),
             "'; if it was built from that model, give its build's flags in place of --plan to look for the cause");
    }
    if (auto const first = verifier.findFirstDivergence()) {
        printLine(text("The first layer that diverges is '", first->layer, "', in its output '", first->tensor,
                       "': ", summarize(first->difference)));
    }
    if (!overflows || !hasFp16) {
        reportCulprits(job, verifier, steps);
    }
    fail("the engine for '", job.path(), "' differs from the reference");
}

} // namespace

void verifyCommand(Job const& job) {
    driver::Model model = job.model();
    if (job.isPlan()) {
        model.profiles = driver::StatedProfiles(1);
        model.keptInFp32.clear();
    } else if (!job.hasInputs()) {
        model.inputsAreHints = true; // So that the search for a cause builds engines like the first.
    }
    Workload workload = job.workload(MissingInputs::kMakeUp);
    Json const engine = describe(*workload.engine);
    for (Trial& trial : runTrials(job, std::move(workload))) {
        judge(job, engine, model, std::move(trial));
    }
}

} // namespace kiln::command
