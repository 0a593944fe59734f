// Outputs that may share the memory of an input. See kiln/abi/state.h.
#pragma once

#include "core/schedule/schedule.h"

namespace kiln::core {

/// The input that an output of the graph updates, or null.
ValueInfo const* inputUpdatedBy(ValueInfo const& output);

/// Fails where giving a state's input and output one address would change the results.
void checkStates(Schedule const& schedule);

} // namespace kiln::core
