// JSON for people and tools.
#pragma once

#include "core/runtime/engine.h"

namespace kiln::core {

void describeEngine(LoadedPlan const& loaded, VByteSink& sink);
/// Opens every back end that it can.
void describePlatform(Platform& platform, VByteSink& sink);

} // namespace kiln::core
