#pragma once

#include <kiln/sdk/host.h>
#include <nlohmann/json_fwd.hpp>

namespace kiln::driver {

/// VEngine::describe's JSON, with the facts of an 8-bit engine that core cannot give, as it knows no ops.
std::string describe(VEngine const& engine);

/// Whether a step of that description is a product of 8-bit operands.
bool multipliesBytes(nlohmann::ordered_json const& step);

} // namespace kiln::driver
