// The simpler nodes that stand in for one that has no tactic.
#pragma once

#include "core/builder/target.h"

namespace kiln::core {

struct Expansion {
    /// In running order.
    std::vector<NodeImpl*> parts;
    /// One for each of the node's outputs.
    std::vector<ValueInfo const*> results;
};

/// Adds the parts to the node's graph, where nothing uses them. Nothing when the op has none.
std::optional<Expansion> expand(NodeImpl const& node, Target const& target);

} // namespace kiln::core
