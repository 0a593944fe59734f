// Each round runs the 16-bit graph beside the FP32 one and compares every tensor. The nodes at which the error grows
// most are then kept, twice as many as in the round before. So the rounds grow with the logarithm of the layers.
#include "core/builder/calibration/fp32_tensors.h"

#include "core/builder/calibration/error_budget.h"
#include "core/builder/rewrite_driver.h"
#include "core/graph/copy.h"

#include <cmath>

namespace kiln::core {
namespace {

using Names = std::set<std::string>;

/// Half of FP16's range, as other inputs may go further than the data.
constexpr float kNearOverflow = 32752;
/// Only masks hold such numbers, and a rewrite keeps those.
constexpr float kMaskMagnitude = 1e9F;
/// Stands for a tensor that has become infinite or NaN.
constexpr double kRuined = 1e6;

bool isReducible(ValueInfo const* value) { return value->type == Type::kFloat32; }

/// Of the nodes and values that have no type of their own yet. With `isForced`, of all.
void giveType(GraphImpl& graph, NodeImpl const& node, Type type, bool isForced) {
    if (isForced || !node.hasPrecision) {
        graph.setPrecision(&node, type);
    }
    for (GraphImpl* subgraph : node.subgraphs) {
        for (ValueInfo const* value : subgraph->computedValues()) {
            if (isReducible(value) && (isForced || !value->hasStorage)) {
                subgraph->setStorage(value, type);
            }
        }
        for (NodeImpl const* inner : subgraph->runningOrder()) {
            giveType(*subgraph, *inner, type, isForced);
        }
    }
}

/// The graph as the engine will run it, with its 16-bit type spelled out so that it can run beside one in FP32.
std::unique_ptr<GraphImpl> reduced(Bench const& bench, GraphImpl const& source, Names const& kept) {
    Type const type = bench.target.precision() == "bf16" ? Type::kBFloat16 : Type::kFloat16;
    std::unique_ptr<GraphImpl> graph = copyGraph(source);
    keepInFp32(*graph, kept);
    applyRewrites(*graph, bench.target, Phase::kCalibrate, kAfterAllPhases);
    for (NodeImpl const* node : graph->runningOrder()) {
        giveType(*graph, *node, type, false);
        for (Span<ValueInfo const*> const values : {node->inputs, node->outputs}) {
            for (ValueInfo const* value : values) {
                if (isReducible(value) && !value->hasStorage && !value->isInput && !value->isOutput) {
                    graph->setStorage(value, type);
                }
            }
        }
    }
    return graph;
}

/// Calls afterBatch(the weight so far) for each.
template <typename Function>
void runAll(Probe& probe, Function const& afterBatch) {
    probe.build("fp32");
    int64_t total = 0;
    size_t batch = 0;
    for (int64_t weight = probe.run(batch); weight > 0; weight = probe.run(++batch)) {
        afterBatch(total += weight);
    }
    if (total == 0) {
        fail("the calibration data holds no sample");
    }
}

/// The first overflow would ruin all that follows it, and so hide the others from the rounds.
Names nearOverflow(Bench const& bench, GraphImpl const& graph) {
    Probe probe(bench, copyGraph(graph));
    std::vector<std::pair<ValueInfo const*, size_t>> states;
    for (ValueInfo const* value : probe.values()) {
        if (isReducible(value) && !value->shape.empty() && Value(value).dim(-1).isConstant() &&
            Value(value).count() != 0) {
            states.emplace_back(value,
                                probe.watch(kChannelPeaksOp, {value}, Type::kFloat32, toInt(Value(value).dim(-1))));
        }
    }
    Names names;
    if (!states.empty()) {
        runAll(probe, [](int64_t) {});
    }
    for (auto const& [value, state] : states) {
        if (float const peak = std::ranges::max(probe.read<float>(state));
            peak > kNearOverflow && peak < kMaskMagnitude) {
            names.insert(value->name);
        }
    }
    return names;
}

/// From the state of kDeviationOp. A tensor that is not finite in FP32 either tells nothing.
double errorOf(std::vector<float> const& sums) {
    if (sums[0] == 0 || !std::isfinite(sums[1])) {
        return 0;
    }
    return std::isfinite(sums[0]) ? std::min<double>(std::sqrt(sums[0] / sums[1]), kRuined) : kRuined;
}

struct Errors {
    /// By tensor name, on the batches that choose.
    std::map<std::string, double> ofTensors;
    /// Of the worst output, on those batches or on the others.
    double ofOutputs = 0;
};

/// Every tensor of `trial` becomes an output of it.
Errors compare(Bench const& bench, GraphImpl const& graph, GraphImpl& trial) {
    Probe probe(bench, copyGraph(graph));
    std::map<std::string, ValueInfo const*> exactOnes;
    for (ValueInfo const* value : probe.values()) {
        exactOnes[value->name] = value;
    }
    std::vector<ValueInfo const*> expected = probe.outputs();
    size_t const outputs = expected.size();
    for (ValueInfo const* value : trial.computedValues()) {
        if (isReducible(value) && exactOnes.contains(value->name)) {
            trial.makeOutput(value, text("compared tensor ", expected.size()));
            expected.push_back(exactOnes.at(value->name));
        }
    }
    std::vector<ValueInfo const*> const found =
        inlineGraph(trial, probe.graph(), {probe.graph().inputs().data(), graph.inputs().size()});
    std::map<size_t, size_t> states;
    for (size_t index = 0; index < found.size(); ++index) {
        if (isFloat(found[index]->type) &&
            (index < outputs || Value(found[index]).shape() == Value(expected[index]).shape())) {
            states[index] =
                probe.watch(kDeviationOp, {found[index], expected[index], probe.weight()}, Type::kFloat32, 2);
        }
    }
    if (states.empty() || states.begin()->first >= outputs) {
        fail("max-error needs a network with a floating output");
    }
    std::map<size_t, std::vector<float>> early;
    runAll(probe, [&](int64_t weight) {
        for (auto const& [index, state] : early.empty() || weight <= kChoosingWeight ? states : decltype(states)()) {
            early[index] = probe.read<float>(state);
        }
    });
    Errors errors;
    for (auto const& [index, sums] : early) {
        errors.ofTensors[expected[index]->name] = errorOf(sums);
        if (index < outputs) {
            std::vector<float> const all = probe.read<float>(states.at(index));
            if (!std::isfinite(all[1])) {
                fail("max-error cannot be measured: the calibration data makes '", graph.outputs()[index].name,
                     "' NaN or infinite in FP32");
            }
            double const ofLater = all[1] > sums[1] ? errorOf({all[0] - sums[0], all[1] - sums[1]}) : 0;
            errors.ofOutputs = std::max({errors.ofOutputs, errorOf(sums), errorOf(all), ofLater});
        }
    }
    return errors;
}

/// Adds the tensors of the `count` nodes at which the error grows most. False when there are none left.
bool keepWorst(GraphImpl const& trial, Errors const& errors, size_t count, Names& kept) {
    auto const largestOf = [&](Span<ValueInfo const*> values) {
        double largest = 0;
        for (ValueInfo const* value : values) {
            largest =
                errors.ofTensors.contains(value->name) ? std::max(largest, errors.ofTensors.at(value->name)) : largest;
        }
        return largest;
    };
    std::multimap<double, NodeImpl const*, std::greater<>> byGrowth;
    for (NodeImpl const* node : trial.runningOrder()) {
        byGrowth.emplace(std::pow(largestOf(node->outputs), 2) - std::pow(largestOf(node->inputs), 2), node);
    }
    size_t taken = 0;
    for (auto entry = byGrowth.begin(); entry != byGrowth.end() && taken < count; ++entry) {
        size_t const before = kept.size();
        for (Span<ValueInfo const*> const values : {entry->second->inputs, entry->second->outputs}) {
            for (ValueInfo const* value : values) {
                if (errors.ofTensors.contains(value->name)) {
                    kept.insert(value->name);
                }
            }
        }
        taken += kept.size() > before ? 1 : 0;
    }
    return taken > 0;
}

} // namespace

bool searchesFp32Tensors(Bench const& bench) {
    EnvironmentImpl const& environment = bench.target.environment();
    std::string const asked = environment.value("precision");
    return (asked == "fp16" || asked == "bf16") && bench.target.precision() == asked &&
           !environment.value("max-error").empty() && environment.value("quantize.weights").empty() &&
           bench.request.calibration != nullptr && bench.request.calibration->hasData();
}

std::set<std::string> findFp32Tensors(Bench const& bench, GraphImpl const& graph, double limit) {
    if (!bench.target.traits().canRun) {
        fail("calibration data cannot be run on a device that only compiles");
    }
    Names all;
    for (ValueInfo const* value : graph.computedValues()) {
        if (isReducible(value)) {
            all.insert(value->name);
        }
    }
    Names kept = bench.target.precision() == "fp16" ? nearOverflow(bench, graph) : Names();
    for (size_t count = 1; kept != all; count *= 2) {
        std::unique_ptr<GraphImpl> const trial = reduced(bench, graph, kept);
        Errors const errors = compare(bench, graph, *trial);
        bench.target.environment().say(Severity::kInfo, "with ", kept.size(), " of ", all.size(),
                                       " tensors in FP32, the error is ", roundedText(errors.ofOutputs));
        if (errors.ofOutputs <= limit) {
            break;
        }
        if (!keepWorst(*trial, errors, count, kept)) {
            kept = all;
        }
    }
    return kept;
}

void keepInFp32(GraphImpl& graph, std::set<std::string> const& names) {
    auto const isKept = [&](ValueInfo const* value) {
        return value->data == nullptr && isReducible(value) && names.contains(value->name);
    };
    for (NodeImpl const* node : graph.runningOrder()) {
        if (std::ranges::any_of(node->inputs, isKept) || std::ranges::any_of(node->outputs, isKept)) {
            giveType(graph, *node, Type::kFloat32, true);
            for (Span<ValueInfo const*> const values : {node->inputs, node->outputs}) {
                for (ValueInfo const* value : values) {
                    if (isKept(value) || (value->data != nullptr && isReducible(value))) {
                        graph.setStorage(value, Type::kFloat32);
                    }
                }
            }
        }
    }
}

} // namespace kiln::core
