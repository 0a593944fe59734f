// The simpler nodes that stand in for one that has no tactic.
#pragma once

#include "core/schedule/target.h"

namespace kiln::core {

struct Expansion {
    /// In running order.
    std::vector<NodeImpl*> parts;
    /// One for each of the node's outputs.
    std::vector<ValueInfo const*> results;
};

/// Adds the parts to the node's graph, where nothing uses them. Nothing when the op has none.
std::optional<Expansion> expand(NodeImpl const& node, Target const& target);

/// For the rewrites: puts the parts in the node's place, and gives them. Nothing changes when the op has none.
std::vector<NodeImpl*> replaceByParts(NodeImpl const& node, GraphImpl& graph);

} // namespace kiln::core
