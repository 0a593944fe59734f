#pragma once

#include <kiln/sdk/host.h>

namespace kiln::driver {

/// VEngine::describe's JSON, with the facts of an 8-bit engine that core cannot give, as it knows no ops.
std::string describe(VEngine const& engine);

} // namespace kiln::driver
