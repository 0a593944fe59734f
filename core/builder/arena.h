// The memory planner.
#pragma once

#include "core/builder/schedule.h"

namespace kiln::core {

/// Gives each temporary its place in an arena, at its largest size. Those whose lifetimes do not meet
/// share memory, and an output takes over an input that ends with its step where the tactic allows that.
/// With `favorsBranches`, independent steps share as little as an arena of that size allows.
void planArenas(Schedule& schedule, bool favorsBranches);

} // namespace kiln::core
