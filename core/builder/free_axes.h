// Ranges and optima for the lengths of inputs, where a profile gives none.
#pragma once

#include "core/graph/copy.h"

namespace kiln::core {

using Narrowed = std::unordered_map<Atom const*, SymbolBounds>;

/// As an optimum, it asks for a guess.
constexpr int64_t kNoHint = -1;

/// Gives every length of the inputs bounds. One without a limit gets those that the graph itself sets, such as the
/// length of a table of positions, and one without a hint gets an optimum at which the graph can run.
void completeBounds(GraphImpl const& graph, Narrowed& narrowed);

} // namespace kiln::core
