// The memory planner.
#pragma once

#include "core/schedule/step_list.h"

namespace kiln::core {

/// Gives each temporary its place in an arena, at its largest size. Those whose lifetimes do not meet
/// share memory, and an output takes over an input that ends with its step where the tactic allows that.
/// On a device, independent steps share as little as an arena of that size allows. Beside free axes, the temporaries
/// whose sizes vary get slots instead, which each run sizes.
void planArenas(Schedule& schedule, Scheduling const& scheduling);

} // namespace kiln::core
