#include "core/builder/builder.h"

#include "core/builder/calibration/calibration.h"
#include "core/builder/calibration/error_budget.h"
#include "core/builder/calibration/fp32_tensors.h"
#include "core/builder/calibration/moments.h"
#include "core/builder/contest.h"
#include "core/builder/profile.h"
#include "core/builder/rewrite_driver.h"
#include "core/builder/splitter.h"
#include "core/graph/cancellation.h"
#include "core/graph/checks.h"
#include "core/graph/copy.h"
#include "core/schedule/homes.h"
#include "core/schedule/kernels.h"
#include "core/schedule/ladder.h"
#include "core/schedule/scheduler.h"

#include <sstream>

namespace kiln::core {
namespace {

/// Every build spells these out and its plan keeps them, because a plan that lacks one was made without it.
constexpr char const* kOnInNewPlans[] = {"report-saturation", kSharesWindows};

std::vector<Profile> profilesOf(BuildRequest const& request) {
    return request.profiles.empty() ? std::vector<Profile>(1)
                                    : std::vector(request.profiles.begin(), request.profiles.end());
}

/// The graph as calibration sees it.
std::unique_ptr<GraphImpl> merged(GraphImpl const& source, Profile const& profile, Target const& target) {
    std::unique_ptr<GraphImpl> graph = specialize(source, profile);
    applyFaultSetting(*graph, target.environment());
    if (!target.isReference()) {
        applyRewrites(*graph, target, kBeforeAllPhases, Phase::kCalibrate);
    }
    if (target.eightBitType()) {
        nameTensorsUniquely(*graph);
    }
    return graph;
}

/// Also notes the ranges and the reasons for float layers in `plan`.
std::unique_ptr<GraphImpl> optimized(Bench const& bench, Profile const& profile,
                                     std::optional<Findings> const& findings, Plan& plan) {
    Target const& target = bench.target;
    std::unique_ptr<GraphImpl> const graph = merged(bench.source, profile, target);
    Moments moments(bench, *graph, [&] { return merged(bench.source, bench.profile, target); });
    if (findings && target.eightBitType()) {
        Ranges ranges(*target.eightBitType(), *findings);
        applyRewrites(*graph, target, Phase::kCalibrate, kAfterAllPhases, &ranges, &moments);
        plan.remarks.merge(ranges.remarks);
        plan.ranges = findings->ranges;
    } else if (!target.isReference()) {
        if (findings) {
            nameTensorsUniquely(*graph);
            keepInFp32(*graph, findings->keptInFp32);
        }
        applyRewrites(*graph, target, Phase::kCalibrate, kAfterAllPhases, nullptr, &moments);
    }
    // The copy has just the shapes and names that loading the plan will give.
    return copyGraph(*graph);
}

Bench benchFor(std::shared_ptr<Platform> const& platform, GraphImpl const& graph, BuildRequest const& request,
               Target& target) {
    Profile const* const own = request.calibration != nullptr ? request.calibration->profile() : nullptr;
    return {platform, target, request, graph, own != nullptr ? *own : profilesOf(request)[0]};
}

std::optional<Findings> findingsFor(Bench const& bench) {
    if (searchesFp32Tensors(bench)) {
        std::unique_ptr<GraphImpl> const graph = merged(bench.source, bench.profile, bench.target);
        nameTensorsUniquely(*graph);
        return Findings{.keptInFp32 = findFp32Tensors(bench, *graph, *errorLimit(bench.target.environment()))};
    }
    return bench.target.eightBitType() ? calibrate(bench, *merged(bench.source, bench.profile, bench.target))
                                       : std::nullopt;
}

void warnOfUnusedPrecision(Target& target) {
    std::string const precision = target.environment().value("precision");
    if (target.precision() != precision && !target.isReference()) {
        target.environment().say(Severity::kWarning, "the back end '", target.backend(), "' has no ", precision,
                                 " and computes in ", target.precision());
    }
}

template <typename Item>
void warnOfUnknownNames(char const* key, std::vector<Item const*> const& items, EnvironmentImpl const& environment) {
    std::set<std::string> names;
    std::ranges::transform(items, std::inserter(names, names.end()), &Item::name);
    auto const isMatched = [&](std::string const& pattern) {
        return std::ranges::any_of(names, [&](std::string const& name) { return matches(pattern, name); });
    };
    for (std::string const& pattern : environment.list(key)) {
        // The name of a plugin before a dot, such as "cudnn.", may belong to another back end or machine.
        size_t const dot = pattern.find('.');
        bool const isForeign = dot != std::string::npos && !isMatched(pattern.substr(0, dot + 1) + "*");
        if (!names.empty() && !isMatched(pattern) && !isForeign) {
            environment.say(Severity::kWarning, "'", pattern, "' in ", key,
                            " matches nothing, so it has no effect; the nearest name is '", nearestOf(names, pattern),
                            "'");
        }
    }
}

Choice choiceOf(RatedOffer const& offer, Factors const& inputSymbols) {
    Choice choice{offer.tactic->name(), offer.proposal.variant, {}, offer.mostElements};
    for (size_t index = 0; offer.point != nullptr && index < inputSymbols.size(); ++index) {
        choice.point.push_back(offer.point->at(inputSymbols[index]));
    }
    for (RatedOffer const& part : offer.parts) {
        choice.parts.push_back(choiceOf(part, inputSymbols));
    }
    return choice;
}

Choices chooseTactics(PlanProfile const& profile, Target& target, Tuner& tuner, Splitter& splitter, CodeStore& code) {
    // Scheduling leaves traces in a graph, which would make plans differ with the effort spent.
    std::unique_ptr<GraphImpl> const graph = copyGraph(*profile.graph);
    Factors const inputSymbols = inputSymbolsOf(*graph);
    splitter.beginProfile(*graph);
    if (tuner.measures()) {
        tuner.beginRehearsal();
        std::unique_ptr<Schedule> const rehearsal = scheduleGraph(*graph, profile.hasFreeAxes, target, splitter);
        tuner.endRehearsal();
    }
    std::unique_ptr<Schedule> const schedule = scheduleGraph(*graph, profile.hasFreeAxes, target, splitter);
    createKernels(*schedule, target, code);
    reportHostSteps(*schedule, target);
    Choices choices;
    for (Step const* step : schedule->allSteps()) {
        // A copy between the sides is no choice.
        if (step->conversion == nullptr || step->inputs[0].side == step->outputs[0].side) {
            choices[step->name] = choiceOf(step->offer, inputSymbols);
            tuner.report(*step);
        }
    }
    return choices;
}

/// In the plan's last profile.
void expandSlowFusions(Plan& plan, Target& target, Tuner& tuner) {
    PlanProfile& profile = plan.profiles.back();
    std::string const key = text(kExpandedNodesSetting, plan.profiles.size() - 1);
    std::set<std::string> names;
    std::istringstream given(target.environment().value(key.c_str()));
    for (std::string name; std::getline(given, name);) {
        names.insert(name);
    }
    if (names.empty()) {
        names = slowFusionsOf(*profile.graph, profile.hasFreeAxes, target, tuner);
    }
    for (std::string const& name : names) {
        plan.settings[key] += name + "\n";
    }
    profile.graph = withExpanded(std::move(profile.graph), names);
}

void build(Bench const& bench, std::optional<Findings> const& findings, VByteSink& sink) {
    BuildRequest const& request = bench.request;
    Target& target = bench.target;
    Plan plan{.backend = target.backend(), .device = target.traits().identity, .notes = request.notes};
    for (char const* key : kPlanSettings) {
        plan.settings[key] = target.environment().value(key);
    }
    if (findings && target.eightBitType() && target.environment().flag(kMadeUpSetting)) {
        plan.settings[kMadeUpSetting] = "true";
    }
    for (char const* const key : kOnInNewPlans) {
        plan.settings[key] = target.environment().value(key);
    }
    TimingCache ownCache;
    CodeStore trialCode;
    CodeStore code({}, &trialCode);
    Tuner tuner(target, request.timingCache != nullptr ? static_cast<TimingCache&>(*request.timingCache) : ownCache,
                request.selector, trialCode);
    Splitter splitter(target, tuner);
    for (Profile const& profile : profilesOf(request)) {
        tuner.setProfile(static_cast<int32_t>(plan.profiles.size()));
        PlanProfile& made = plan.profiles.emplace_back(
            PlanProfile{optimized(bench, profile, findings, plan), {}, leavesAxesFree(profile, bench.source)});
        expandSlowFusions(plan, target, tuner);
        made.choices = chooseTactics(made, target, tuner, splitter, code);
    }
    throwIfCancelled();
    plan.code = code.contents();
    writePlan(plan, target.platform().catalog(), sink);
}

Target targetFor(std::shared_ptr<Platform> const& platform, BuildRequest const& request) {
    EnvironmentImpl const environment = platform->environment().with(settingsOf(request.settings));
    Settings spelledOut;
    for (char const* const key : kOnInNewPlans) {
        spelledOut[key] = environment.value(key, "true");
    }
    return {platform, environment.with(spelledOut), request.memory};
}

} // namespace

std::unique_ptr<GraphImpl> optimizeGraph(std::shared_ptr<Platform> const& platform, GraphImpl const& graph,
                                         BuildRequest const& request) {
    Target target = targetFor(platform, request);
    Plan unused;
    Bench const bench = benchFor(platform, graph, request, target);
    return optimized(bench, profilesOf(request)[0], findingsFor(bench), unused);
}

void buildPlan(std::shared_ptr<Platform> const& platform, GraphImpl const& graph, BuildRequest const& request,
               VByteSink& sink) {
    Target target = targetFor(platform, request);
    warnOfUnusedPrecision(target);
    warnOfUnknownNames("disable-rewrites", platform->catalog().rewrites(), target.environment());
    warnOfUnknownNames("disable-tactics", platform->catalog().tactics(), target.environment());
    Bench const bench = benchFor(platform, graph, request, target);
    build(bench, findingsFor(bench), sink);
}

void buildUncalibratedPlan(std::shared_ptr<Platform> const& platform, GraphImpl const& graph,
                           BuildRequest const& request, VByteSink& sink) {
    Target target = targetFor(platform, request);
    build(benchFor(platform, graph, request, target), std::nullopt, sink);
}

} // namespace kiln::core
