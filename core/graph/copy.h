// Copying a graph by adding its nodes again, so that the shape rules see what is now known.
#pragma once

#include "core/graph/dim_map.h"
#include "core/graph/graph.h"

namespace kiln::core {

/// Adds what `source`'s outputs need to `target`, with `inputs` for its inputs, and gives the outputs.
std::vector<ValueInfo const*> inlineGraph(GraphImpl const& source, GraphImpl& target, Span<ValueInfo const*> inputs);

/// A graph of its own. The inputs' symbols get the `narrowed` bounds; one with a single value becomes it.
std::unique_ptr<GraphImpl> copyGraph(GraphImpl const& source,
                                     std::unordered_map<Atom const*, SymbolBounds> const& narrowed = {});

} // namespace kiln::core
