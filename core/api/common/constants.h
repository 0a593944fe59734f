#pragma once

#include <kiln/sdk/graph.h>

namespace kiln::api {

/// Each with its graph. A subgraph holds copies of the outer constants that it uses, under their names.
std::vector<std::pair<Graph, Value>> constantsWithin(Graph const& graph);

} // namespace kiln::api
