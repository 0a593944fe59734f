#include "core/builder/rewrite_driver.h"

#include "core/builder/calibration/ranges.h"
#include "core/graph/cancellation.h"
#include "core/schedule/expansion.h"

#include <kiln/abi/moments.h>

#include <algorithm>
#include <set>

namespace kiln::core {
namespace {

/// Rewrites that undo each other reach this many changes for each node; sound ones need a few.
constexpr size_t kChangesPerNode = 50;

class Driver {
public:
    /// A node of one of `expanded` that no rewrite takes gives way to its parts.
    Driver(std::vector<VRewrite const*> rewrites, EnvironmentImpl const& environment,
           std::set<VOp const*> expanded = {})
        : mRewrites(std::move(rewrites)), mEnvironment(environment), mExpanded(std::move(expanded)) {}

    void settle(GraphImpl& graph) {
        std::vector<NodeImpl*> order = graph.runningOrder();
        size_t changesLeft = (order.size() + 20) * kChangesPerNode;
        while (pass(order, graph, changesLeft)) {
            order = graph.runningOrder();
        }
        for (NodeImpl const* node : order) {
            for (GraphImpl* subgraph : node->subgraphs) {
                settle(*subgraph);
            }
        }
    }

private:
    /// True when it changed the graph.
    bool pass(std::vector<NodeImpl*> const& order, GraphImpl& graph, size_t& changesLeft) {
        size_t const before = changesLeft;
        std::vector<NodeImpl*> pending(order.rbegin(), order.rend());
        while (!pending.empty()) {
            throwIfCancelled();
            NodeImpl& node = *pending.back();
            pending.pop_back();
            visit(node, graph, pending, changesLeft);
        }
        return changesLeft != before;
    }

    /// New nodes are visited next, so that a chain is fused in one pass.
    void visit(NodeImpl& node, GraphImpl& graph, std::vector<NodeImpl*>& pending, size_t& changesLeft) {
        for (VRewrite const* rewrite : mRewrites) {
            if (node.isRemoved || (*rewrite->op() != '\0' && std::strcmp(rewrite->op(), node.op) != 0)) {
                continue;
            }
            graph.beginRewrite();
            bool const changed = apply(*rewrite, node, graph);
            std::vector<NodeImpl*> const added = graph.endRewrite();
            if (changed) {
                if (--changesLeft == 0) {
                    fail("the rewrites never settle; the last was '", rewrite->name(), "' on ", labelOf(node));
                }
                mEnvironment.say(Severity::kVerbose, "rewrite '", rewrite->name(), "' changed ", labelOf(node));
                pending.insert(pending.end(), added.rbegin(), added.rend());
            }
        }
        if (!node.isRemoved && mExpanded.contains(node.definition)) {
            std::vector<NodeImpl*> const parts = replaceByParts(node, graph);
            if (node.isRemoved && --changesLeft == 0) {
                fail("the expansion of ", labelOf(node), " never ends");
            }
            pending.insert(pending.end(), parts.rbegin(), parts.rend());
        }
    }

    bool apply(VRewrite const& rewrite, NodeImpl const& node, GraphImpl& graph) const {
        try {
            Checked checked;
            return checked(rewrite.apply(node, graph, mEnvironment, checked));
        } catch (Error const& error) {
            fail("rewrite '", rewrite.name(), "' failed on ", labelOf(node), ": ", error.what());
        }
    }

    std::vector<VRewrite const*> mRewrites;
    EnvironmentImpl const& mEnvironment;
    std::set<VOp const*> mExpanded;
};

/// The ops of a domain, as "acme.Gate", that the device has no tactic for, and that no later rewrite may look for.
/// Kiln's own ops stay whole until they are scheduled, as the rewrites make them from such parts.
std::set<VOp const*> opsToExpand(Target const& target, std::vector<VRewrite const*> const& enabled, Phase phase) {
    Catalog const& catalog = target.platform().catalog();
    std::set<VOp const*> ops;
    for (Plugin const* const plugin : catalog.plugins()) {
        for (Owned<VOp> const& op : plugin->ops) {
            std::string_view const name = op->name();
            auto const runs = [&](VTactic const* tactic) {
                return tactic->op() == name && (tactic->device() == target.backend() || *tactic->device() == '*');
            };
            auto const mayLookFor = [&](VRewrite const* rewrite) {
                return rewrite->phase() > phase &&
                       (rewrite->op() == name ||
                        std::ranges::count(plugin->rewrites, rewrite, &Owned<VRewrite>::get) > 0);
            };
            if (name.find('.') != std::string_view::npos && std::ranges::none_of(catalog.tactics(), runs) &&
                std::ranges::none_of(enabled, mayLookFor)) {
                ops.insert(op.get());
            }
        }
    }
    return ops;
}

} // namespace

void applyRewrites(GraphImpl& graph, Target const& target, Phase first, Phase end, Ranges* ranges, VMoments* moments) {
    EnvironmentImpl const& environment = target.environment();
    std::vector<VRewrite const*> enabled = target.platform().catalog().rewrites();
    std::erase_if(enabled,
                  [&](VRewrite const* rewrite) { return environment.lists("disable-rewrites", rewrite->name()); });
    std::ranges::stable_sort(enabled, {}, &VRewrite::phase);
    std::set<Phase> phases;
    std::ranges::transform(enabled, std::inserter(phases, phases.end()), &VRewrite::phase);
    size_t done = 0;
    for (Phase const phase : phases) {
        ++done;
        if (phase < first || phase >= end || (phase == Phase::kCalibrate && ranges == nullptr) ||
            (phase == kLearnPhase && moments == nullptr)) {
            continue;
        }
        environment.progress("fusing", done - 1, phases.size());
        Ranges* const offered = phase == Phase::kCalibrate ? ranges : nullptr;
        graph.offerRanges(offered, offered);
        graph.offerMoments(phase == kLearnPhase ? moments : nullptr);
        std::vector<VRewrite const*> active;
        std::ranges::copy_if(enabled, std::back_inserter(active), [&](VRewrite const* rewrite) {
            return rewrite->phase() == phase || rewrite->phase() == Phase::kSimplify;
        });
        Driver(active, environment).settle(graph);
        if (std::set<VOp const*> expanded = opsToExpand(target, enabled, phase); !expanded.empty()) {
            Driver(std::move(active), environment, std::move(expanded)).settle(graph);
        }
    }
    graph.offerRanges(nullptr, nullptr);
    graph.offerMoments(nullptr);
}

} // namespace kiln::core
