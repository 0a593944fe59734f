#include "core/builder/calibration/error_budget.h"

#include "core/builder/rewrite_driver.h"
#include "core/graph/copy.h"

#include <charconv>
#include <span>

namespace kiln::core {
namespace {

/// Ranking the layers takes a run for each, so it reads only the first batches, up to this weight.
constexpr int64_t kRankingWeight = 16;

struct Layer {
    std::string name;
    /// With only this layer in 8 bits.
    double error;
};

double measureError(Bench const& bench, GraphImpl const& graph, Findings const& findings, int64_t weightLimit) {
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
    int64_t total = 0;
    for (size_t batch = 0; total < weightLimit; ++batch) {
        int64_t const weight = probe.run(batch);
        if (weight == 0) {
            break;
        }
        total += weight;
    }
    if (total == 0) {
        fail("max-error needs calibration data to measure the error on; a cache is not enough");
    }
    double worst = 0;
    for (size_t state = 0; state < states; ++state) {
        std::vector<float> const sums = probe.read<float>(state);
        double const error = sums[0] == 0 ? 0 : std::sqrt(sums[0] / sums[1]);
        worst = std::isnan(error) ? INFINITY : std::max(worst, error);
    }
    return worst;
}

std::vector<Layer> rankedByError(Bench const& bench, GraphImpl const& graph, std::set<std::string> const& names,
                                 Findings findings) {
    for (std::string const& name : names) {
        findings.keptInFloat[name];
    }
    std::vector<Layer> layers;
    for (std::string const& name : names) {
        findings.keptInFloat.erase(name);
        layers.push_back({name, measureError(bench, graph, findings, kRankingWeight)});
        findings.keptInFloat[name];
        bench.target.environment().progress("measuring errors", layers.size(), names.size());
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
    double const before = measureError(bench, graph, findings, INT64_MAX);
    if (before <= limit) {
        return;
    }
    std::vector<Layer> const ranked = rankedByError(bench, graph, layers, findings);
    double squares = 0;
    std::ranges::for_each(ranked, [&](Layer const& layer) { squares += layer.error * layer.error; });
    auto const keepFirst = [&](size_t count) {
        findings.keptInFloat.clear();
        for (Layer const& layer : std::span(ranked).first(count)) {
            findings.keptInFloat[layer.name] =
                text("max-error is ", roundedText(limit), " and it alone adds ", roundedText(layer.error), ", ",
                     roundedText(100 * layer.error * layer.error / squares), "% of all layers' squared error");
        }
    };
    // With all in float there is no error, so `enough` has always been seen to meet the limit.
    size_t enough = ranked.size();
    double after = 0;
    for (size_t tooFew = 0; tooFew + 1 < enough;) {
        size_t const count = (tooFew + enough) / 2;
        keepFirst(count);
        double const error = measureError(bench, graph, findings, INT64_MAX);
        (error <= limit ? enough : tooFew) = count;
        after = error <= limit ? error : after;
    }
    keepFirst(enough);
    bench.target.environment().say(Severity::kInfo, enough, " of ", ranked.size(),
                                   " layers stay in float, which takes the error from ", roundedText(before), " to ",
                                   roundedText(after));
}

} // namespace kiln::core
