// Putting the constants of schedules where their steps read them.
#pragma once

#include "core/schedule/target.h"

namespace kiln::core {

/// Sets the constant buffers' addresses, and gives the memory behind them. Equal ones share it.
std::vector<std::shared_ptr<void const>> loadConstants(std::vector<Schedule*> const& schedules, Target& target,
                                                       VSite& deviceSite);

} // namespace kiln::core
