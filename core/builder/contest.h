// Lets the nodes that a fusion stands for compete with the fusion's own tactic.
#pragma once

#include "core/builder/tuner.h"

#include <set>

namespace kiln::core {

/// The names of the composed nodes whose expansions are faster, at the optimum shapes.
std::set<std::string> slowFusionsOf(GraphImpl const& graph, bool hasFreeAxes, Target& target, Tuner& tuner);

/// With the composed nodes of these names replaced by their parts. A plan stores that graph, so a load needs to know
/// nothing of the contest.
std::unique_ptr<GraphImpl> withExpanded(std::unique_ptr<GraphImpl> graph, std::set<std::string> const& names);

} // namespace kiln::core
