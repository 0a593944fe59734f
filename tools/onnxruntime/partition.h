// Decides which nodes Kiln takes, and which of them run as one engine.
#pragma once

#include "tools/onnxruntime/piece.h"
#include "tools/onnxruntime/workshop.h"

namespace kiln::ort {

/// No path leaves a group and comes back to it. One warning names the nodes that are in none.
std::vector<Nodes> groupsFor(Graph const* graph, Workshop const& workshop);

} // namespace kiln::ort
