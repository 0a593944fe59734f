// Turns a graph into a schedule. The builder and the loader of a plan both come through here.
#pragma once

#include "core/schedule/chooser.h"

namespace kiln::core {

/// The steps have no kernels yet. Expansions may add nodes to the graph, which its outputs do not need.
std::unique_ptr<Schedule> scheduleGraph(GraphImpl& graph, bool hasFreeAxes, Target& target, Chooser& chooser);

} // namespace kiln::core
