// Building the subgraphs of If and Loop.
#pragma once

#include <kiln/sdk/graph.h>

#include <functional>
#include <map>

namespace kiln::lowering {

/// The subgraphs of one node, and the values of their parent that they use. Add their own inputs first.
class Captures {
public:
    explicit Captures(std::vector<Graph> subgraphs) : mSubgraphs(std::move(subgraphs)) {}

    /// `outer` as subgraph number `index` sees it. Constants and shapes are copied, and so stay known; any
    /// other value becomes an input of all the subgraphs.
    Value inside(Value outer, size_t index = 0);
    /// What the node must be given after its own inputs.
    Values const& outer() const { return mOuter; }

private:
    std::vector<Graph> mSubgraphs;
    Values mOuter;
    std::map<ValueInfo const*, Values> mInner;
};

void markOutputs(Graph const& subgraph, Values const& outputs);

/// What the body of a loop has to work with.
struct Iteration {
    Graph const& graph;
    Captures& captures;
    /// An int64 scalar.
    Value number;
    Values state;

    /// Position `index`, a scalar of the body, of an outer value's `axis`.
    Value element(Value outer, Value index, int64_t axis = 0) const;
};

/// Gives the next state, of unchanged shapes, then the values to stack.
using LoopBody = std::function<Values(Iteration const&)>;

/// Runs `body` `count` times. Gives the last state, then the stacked values with `count` as their first axis.
Values repeat(Graph const& graph, Dim count, Values const& state, LoopBody const& body);

} // namespace kiln::lowering
