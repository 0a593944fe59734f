// What a finished schedule needs before it can run.
#pragma once

#include "core/schedule/target.h"

namespace kiln::core {

/// Gives every step its kernel, compiling side by side.
void createKernels(Schedule& schedule, Target& target, VCodeStore& code);

/// Warns of the nodes that fell to the host.
void reportHostSteps(Schedule& schedule, Target const& target);

} // namespace kiln::core
