#include "core/builder/calibration/error_budget.h"

#include "core/builder/rewrite_driver.h"
#include "core/graph/copy.h"

#include <charconv>
#include <span>

namespace kiln::core {
namespace {

/// Each measurement takes a build. So that the time grows only with the network's size, their number is bounded.
constexpr size_t kFirstGroups = 24;
constexpr size_t kSplits = 12;

struct Layer {
    std::string name;
    /// With only this layer in 8 bits, or its even share of its group's.
    double error;
    bool wasAlone;
};

enum class Samples { kChoosing, kAll };

struct Errors {
    double onChoosing;
    /// Empty when there are none, or they were not asked for.
    std::optional<double> onOthers;

    double judged() const { return onOthers.value_or(onChoosing); }
};

double worstError(Probe& probe, size_t states) {
    double worst = 0;
    for (size_t state = 0; state < states; ++state) {
        std::vector<float> const sums = probe.read<float>(state);
        double const error = sums[0] == 0 ? 0 : std::sqrt(sums[0] / sums[1]);
        worst = std::isnan(error) ? INFINITY : std::max(worst, error);
    }
    return worst;
}

Errors measureErrors(Bench const& bench, GraphImpl const& graph, Findings const& findings, Samples samples) {
    Target const& target = bench.target;
    std::unique_ptr<GraphImpl> const quantized = copyGraph(graph);
    Ranges ranges(*target.eightBitType(), findings);
    applyRewrites(*quantized, target, Phase::kCalibrate, Phase::kFuse, &ranges);

    Probe probe(bench, copyGraph(graph));
    std::vector<ValueInfo const*> const results =
        inlineGraph(*quantized, probe.graph(), {probe.graph().inputs().data(), graph.inputs().size()});
    size_t states = 0;
    for (size_t index = 0; index < results.size(); ++index) {
        if (isFloat(results[index]->type)) {
            states = 1 + probe.watch(kDeviationOp, {results[index], probe.outputs()[index], probe.weight()},
                                     Type::kFloat32, 2);
        }
    }
    if (states == 0) {
        fail("max-error needs a network with a floating output");
    }
    probe.build(target.precision());
    size_t batch = 0;
    auto const runUpTo = [&](int64_t weightLimit) {
        int64_t total = 0;
        for (int64_t weight = 0; total < weightLimit && (weight = probe.run(batch)) > 0; ++batch) {
            total += weight;
        }
        return total > 0;
    };
    if (!runUpTo(kChoosingWeight)) {
        fail("max-error needs calibration data to measure the error on; a cache is not enough");
    }
    Errors errors{worstError(probe, states), {}};
    probe.clearStates();
    if (samples == Samples::kAll && runUpTo(INT64_MAX)) {
        errors.onOthers = worstError(probe, states);
    }
    return errors;
}

/// Measures groups of layers, and then the halves of those that add the most. Errors add up as their squares.
std::vector<Layer> rankedByError(Bench const& bench, GraphImpl const& graph, std::vector<std::string> const& names,
                                 Findings findings) {
    std::multimap<double, std::span<std::string const>, std::greater<>> groups;
    size_t const firstGroups = std::min(kFirstGroups, names.size());
    size_t const splits = std::min(kSplits, names.size() - firstGroups);
    size_t done = 0;
    auto const measure = [&](std::span<std::string const> group) {
        std::ranges::for_each(names, [&](std::string const& name) { findings.keptInFloat[name]; });
        std::ranges::for_each(group, [&](std::string const& name) { findings.keptInFloat.erase(name); });
        groups.emplace(measureErrors(bench, graph, findings, Samples::kChoosing).onChoosing, group);
        bench.target.environment().progress("measuring errors", ++done, firstGroups + 2 * splits);
    };
    for (size_t group = 0; group < firstGroups; ++group) {
        size_t const first = group * names.size() / firstGroups;
        measure(std::span(names).subspan(first, (group + 1) * names.size() / firstGroups - first));
    }
    for (size_t split = 0; split < splits; ++split) {
        auto const worst = std::ranges::find_if(groups, [](auto const& group) { return group.second.size() > 1; });
        std::span<std::string const> const whole = groups.extract(worst).mapped();
        measure(whole.first(whole.size() / 2));
        measure(whole.subspan(whole.size() / 2));
    }
    std::vector<Layer> layers;
    for (auto const& [error, group] : groups) {
        for (std::string const& name : group) {
            layers.push_back({name, error / std::sqrt(group.size()), group.size() == 1});
        }
    }
    std::ranges::stable_sort(layers, std::greater(), &Layer::error);
    return layers;
}

} // namespace

std::string roundedText(double number) {
    char digits[32];
    return {digits, std::to_chars(digits, std::end(digits), number, std::chars_format::general, 3).ptr};
}

std::optional<double> errorLimit(EnvironmentImpl const& environment) {
    std::string const given = environment.value("max-error");
    double const limit = Environment(environment).number("max-error", 0);
    if (limit < 0) {
        fail("max-error must be a number from 0 up, not '", given, "'");
    }
    return given.empty() ? std::nullopt : std::optional(limit);
}

void meetErrorLimit(Bench const& bench, GraphImpl const& graph, std::set<std::string> const& layers, double limit,
                    Findings& findings) {
    auto const errorsOn = [&](Samples samples) { return measureErrors(bench, graph, findings, samples); };
    Errors const before = errorsOn(Samples::kAll);
    if (!before.onOthers) {
        bench.target.environment().say(Severity::kInfo,
                                       "max-error is judged on the samples that choose the layers, as "
                                       "there are no others; give more than ",
                                       kChoosingWeight);
    }
    if (std::max(before.onChoosing, before.judged()) <= limit) {
        return;
    }
    std::vector<Layer> const ranked = rankedByError(bench, graph, {layers.begin(), layers.end()}, findings);
    double squares = 0;
    std::ranges::for_each(ranked, [&](Layer const& layer) { squares += layer.error * layer.error; });
    auto const keepFirst = [&](size_t count) {
        findings.keptInFloat.clear();
        for (Layer const& layer : std::span(ranked).first(count)) {
            findings.keptInFloat[layer.name] =
                text("max-error is ", roundedText(limit),
                     layer.wasAlone ? " and it alone adds " : " and it adds about ", roundedText(layer.error), ", ",
                     roundedText(100 * layer.error * layer.error / squares), "% of all layers' squared error");
        }
    };
    // With all in float there is no error, so `enough` has always been seen to meet the limit.
    size_t enough = before.onChoosing <= limit ? 0 : ranked.size();
    for (size_t tooFew = 0; tooFew + 1 < enough;) {
        size_t const count = (tooFew + enough) / 2;
        keepFirst(count);
        (errorsOn(Samples::kChoosing).onChoosing <= limit ? enough : tooFew) = count;
    }
    keepFirst(enough);
    double after = errorsOn(Samples::kAll).judged();
    // The others only say no. Ever larger steps keep the choice from being fitted to them.
    for (size_t step = 1; after > limit && enough < ranked.size(); step *= 2) {
        enough = std::min(enough + step, ranked.size());
        keepFirst(enough);
        after = errorsOn(Samples::kAll).judged();
    }
    bench.target.environment().say(Severity::kInfo, enough, " of ", ranked.size(),
                                   " layers stay in float, which takes the error from ", roundedText(before.judged()),
                                   " to ", roundedText(after));
}

} // namespace kiln::core
