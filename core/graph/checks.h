// The checks that nodes make of their data: see abi/faults.h.
#pragma once

#include "core/graph/graph.h"
#include "core/loader/environment.h"

namespace kiln::core {

bool isChecked(NodeInfo const& node);

/// Takes the checks off all nodes, those of subgraphs too, if the setting "data-faults" asks for that.
void applyFaultSetting(GraphImpl const& graph, EnvironmentImpl const& environment);

} // namespace kiln::core
