// Nodes that lay their inputs side by side. Where it can, an input's producer writes straight into place.
#pragma once

#include "core/schedule/homes.h"

namespace kiln::core {

bool isJoin(NodeImpl const& node);
/// The coordinates in a join's output at which each of its inputs starts.
std::vector<Shape> originsOf(NodeImpl const& join);
/// Whether `window` differs from the whole in nothing but shorter rows.
bool onlyWidensRows(Placement const& whole, Placement const& window, int64_t alignment);

/// False when the node is of another kind.
bool scheduleJoin(NodeImpl const& node, Scheduling& scheduling, Schedule& schedule, StepList& steps, Homes& homes);

} // namespace kiln::core
