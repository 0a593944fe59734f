#include "core/builder/contest.h"

#include "core/builder/splitter.h"
#include "core/graph/copy.h"
#include "core/schedule/expansion.h"
#include "core/schedule/scheduler.h"

namespace kiln::core {
namespace {

/// Of the fused node's time. An expansion must save more than the noise of timing, or the error of estimates.
constexpr double kMostTimedShare = 0.97;
constexpr double kMostEstimatedShare = 0.7;
/// An estimate can be this many times the time, where the tensors stay in the cache.
constexpr double kMostOverestimate = 1.5;

/// By the place of a composed node in the running order, which all copies of a graph share.
using Microseconds = std::map<size_t, double>;

/// Kiln's own ops stand for tensors of the model, which the build may narrow. An op of a domain is an operator of the
/// model: what it computes on its way stays in FP32, which no rewrite is left to see to.
std::vector<NodeImpl*> putPartsInPlace(NodeImpl const& node, GraphImpl& graph) {
    bool const hasDomain = std::string_view(node.op).find('.') != std::string_view::npos;
    size_t const firstPart = graph.nodeCount();
    std::vector<NodeImpl*> parts = replaceByParts(node, graph);
    for (NodeImpl const* part : hasDomain ? parts : std::vector<NodeImpl*>()) {
        for (ValueInfo const* input : part->inputs) {
            bool const isFromPart = input->producer != nullptr && implOf(input->producer).id >= firstPart;
            if (isFromPart && implOf(input).isInner && input->type == Type::kFloat32) {
                graph.setStorage(input, Type::kFloat32);
                // A product would round its factors to the build's precision, however they are stored.
                graph.setPrecision(part, part->hasPrecision ? part->precision : Type::kFloat32);
            }
        }
    }
    return parts;
}

/// A copy of the graph, in which the contenders are either all fused or all expanded.
class Heat {
public:
    Heat(GraphImpl const& graph, Microseconds const& contenders, bool expands)
        : mGraph(copyGraph(graph)), mExpands(expands) {
        std::vector<NodeImpl*> const order = mGraph->runningOrder();
        for (auto const& [place, unused] : contenders) {
            for (NodeImpl const* node : expands ? putPartsInPlace(*order[place], *mGraph) : std::vector{order[place]}) {
                mOwners[node->name] = place;
            }
        }
        mNodeCount = mGraph->nodeCount();
    }

    /// Without a tuner it estimates. A contender that has no steps is left out, and a fused one that no tactic takes
    /// never finishes: the scheduler's expansion of it would only keep wider tensors than its parts do.
    Microseconds run(bool hasFreeAxes, Target& target, Tuner* tuner) const {
        if (mOwners.empty()) {
            return {};
        }
        if (tuner == nullptr || !tuner->measures()) {
            Chooser chooser;
            return timesIn(*scheduleGraph(*mGraph, hasFreeAxes, target, chooser), nullptr);
        }
        Splitter splitter(target, *tuner);
        tuner->beginRehearsal();
        std::unique_ptr<Schedule> const rehearsal = scheduleGraph(*mGraph, hasFreeAxes, target, splitter);
        timesIn(*rehearsal, tuner);
        tuner->endRehearsal();
        return timesIn(*scheduleGraph(*mGraph, hasFreeAxes, target, splitter), tuner);
    }

private:
    /// The scheduler expands a node that has no tactic, and names the parts "NODE/1" and so on.
    std::optional<size_t> ownerOf(Step const& step) const {
        std::string name = step.name;
        while (implOf(step.node).id >= mNodeCount && !mOwners.contains(name) && name.find('/') != std::string::npos) {
            name.resize(name.rfind('/'));
        }
        return ownerOf(name);
    }

    std::optional<size_t> ownerOf(std::string const& node) const {
        return mOwners.contains(node) ? std::optional(mOwners.at(node)) : std::nullopt;
    }

    /// Of the node that gives the value, or what the value is a view of.
    std::optional<size_t> makerOf(ValueInfo const* value) const {
        Window window{};
        NodeInfo const* node = value->producer;
        while (node != nullptr && !ownerOf(node->name) && !node->inputs.empty() &&
               implOf(node).definition->view(*node, denseStrides(Value(node->inputs[0]).shape()), window)) {
            node = node->inputs[0]->producer;
        }
        return node != nullptr ? ownerOf(node->name) : std::nullopt;
    }

    /// A conversion counts for the contender that made its value, or else for the one whose step it prepares.
    Microseconds timesIn(Schedule const& schedule, Tuner* tuner) const {
        Microseconds totals;
        std::optional<size_t> next;
        for (auto step = schedule.steps.rbegin(); step != schedule.steps.rend(); ++step) {
            bool const converts = step->conversion != nullptr;
            next = converts ? next : ownerOf(*step);
            std::optional<size_t> const maker = converts ? makerOf(step->inputs[0].value) : std::nullopt;
            if (std::optional<size_t> const owner = maker ? maker : next) {
                bool const isUntaken = !mExpands && !converts && !mOwners.contains(step->name);
                totals[*owner] += isUntaken          ? std::numeric_limits<double>::infinity()
                                  : tuner != nullptr ? tuner->time(*step)
                                                     : step->offer.proposal.microseconds;
            }
        }
        return totals;
    }

    std::unique_ptr<GraphImpl> mGraph;
    bool mExpands;
    size_t mNodeCount = 0;
    /// By the name of a node, the place of the contender that it is or is part of.
    std::map<std::string, size_t> mOwners;
};

Microseconds composedNodesOf(GraphImpl const& graph, Target& target) {
    Microseconds found;
    for (size_t place = 0; NodeImpl const* node : graph.runningOrder()) {
        if (!node->definition->hasReference() && !target.tacticsFor(node->op, Side::kDevice).empty() &&
            !readsMostlyConstants({node->inputs.begin(), node->inputs.end()},
                                  node->outputs[node->outputs.size() - 1])) {
            found[place] = 0;
        }
        ++place;
    }
    return found;
}

/// Those of `expanded` that beat `fused`.
Microseconds winners(Microseconds expanded, Microseconds const& fused, double mostShare) {
    std::erase_if(expanded, [&](auto const& entry) {
        return !fused.contains(entry.first) || entry.second >= mostShare * fused.at(entry.first);
    });
    return expanded;
}

Microseconds fasterExpansions(GraphImpl const& graph, Microseconds const& contenders, bool hasFreeAxes, Target& target,
                              Tuner& tuner) {
    Microseconds const estimated = Heat(graph, contenders, true).run(hasFreeAxes, target, nullptr);
    Microseconds const fused = Heat(graph, estimated, false).run(hasFreeAxes, target, &tuner);
    if (!tuner.measures()) {
        return winners(estimated, fused, kMostEstimatedShare);
    }
    // An expansion that loses clearly by its estimate is not worth compiling.
    Microseconds const promising = winners(estimated, fused, kMostOverestimate);
    return winners(Heat(graph, promising, true).run(hasFreeAxes, target, &tuner), fused, kMostTimedShare);
}

} // namespace

std::set<std::string> slowFusionsOf(GraphImpl const& graph, bool hasFreeAxes, Target& target, Tuner& tuner) {
    Microseconds const contenders = composedNodesOf(graph, target);
    // A selector is promised each step once, and may want the fused one.
    if (contenders.empty() || target.isReference() || tuner.hasSelector()) {
        return {};
    }
    std::vector<NodeImpl*> const order = graph.runningOrder();
    std::set<std::string> names;
    for (auto const& [place, microseconds] : fasterExpansions(graph, contenders, hasFreeAxes, target, tuner)) {
        target.environment().say(Severity::kVerbose, labelOf(*order[place]), " is faster in parts: ", microseconds,
                                 " us");
        names.insert(order[place]->name);
    }
    return names;
}

std::unique_ptr<GraphImpl> withExpanded(std::unique_ptr<GraphImpl> graph, std::set<std::string> const& names) {
    if (names.empty()) {
        return graph;
    }
    for (NodeImpl const* node : graph->runningOrder()) {
        if (!node->definition->hasReference() && names.contains(node->name)) {
            putPartsInPlace(*node, *graph);
        }
    }
    return copyGraph(*graph);
}

} // namespace kiln::core
