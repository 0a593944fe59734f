#pragma once

#include "core/schedule/schedule.h"

namespace kiln::core {

/// For each step, the last of the next few dozen that needs none of its results, however indirectly; or else itself.
std::vector<size_t> lastIndependentSteps(Schedule const& schedule);

} // namespace kiln::core
