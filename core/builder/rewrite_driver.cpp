#include "core/builder/rewrite_driver.h"

#include "core/graph/cancellation.h"

#include <algorithm>
#include <set>

namespace kiln::core {
namespace {

/// Rewrites that undo each other reach this many changes for each node; sound ones need a few.
constexpr size_t kChangesPerNode = 50;

class Driver {
public:
    Driver(std::vector<VRewrite const*> rewrites, EnvironmentImpl const& environment)
        : mRewrites(std::move(rewrites)), mEnvironment(environment) {}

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
};

} // namespace

void applyRewrites(GraphImpl& graph, Target const& target, Phase first, Phase end, VRanges* ranges) {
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
        if (phase < first || phase >= end || (phase == Phase::kCalibrate && ranges == nullptr)) {
            continue;
        }
        environment.progress("fusing", done - 1, phases.size());
        graph.offerRanges(phase == Phase::kCalibrate ? ranges : nullptr);
        std::vector<VRewrite const*> active;
        std::ranges::copy_if(enabled, std::back_inserter(active), [&](VRewrite const* rewrite) {
            return rewrite->phase() == phase || rewrite->phase() == Phase::kSimplify;
        });
        Driver(std::move(active), environment).settle(graph);
    }
    graph.offerRanges(nullptr);
}

} // namespace kiln::core
