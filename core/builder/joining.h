// Nodes that lay their inputs side by side. Where it can, an input's producer writes straight into place.
#pragma once

#include "core/builder/step_list.h"

namespace kiln::core {

bool isJoin(NodeImpl const& node);

/// False when the node is of another kind.
bool scheduleJoin(NodeImpl const& node, Scheduling& scheduling, Schedule& schedule, StepList& steps);

} // namespace kiln::core
