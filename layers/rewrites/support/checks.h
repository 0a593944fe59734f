// What rewrites need to know of nodes that fail on some data.
#pragma once

#include <kiln/abi/faults.h>
#include <kiln/abi/subgraphs.h>
#include <kiln/sdk/graph.h>

#include <cstring>

namespace kiln::rewrites {

inline bool asksForCheck(Attribute const& attribute) { return std::strcmp(attribute.name, kCheckedAttribute) == 0; }

/// A fault in such a graph must not refuse the build.
inline bool mayNeverRun(Graph const& graph) { return graph.raw().queryInterface(kSubgraphId, 1) != nullptr; }

} // namespace kiln::rewrites
