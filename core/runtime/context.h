#pragma once

#include "core/runtime/engine.h"

namespace kiln::core {

Owned<VContext> makeContext(std::shared_ptr<LoadedPlan const> loaded, bool withMemory);

} // namespace kiln::core
