// What a rewrite can learn of the graph that it was given.
#pragma once

namespace kiln {

/// For VGraph::queryInterface, with version 1. The answer is the graph itself if it is a branch or a loop's body, which
/// a run may never enter, and else null.
constexpr char const* kSubgraphId = "kiln.subgraph";

} // namespace kiln
