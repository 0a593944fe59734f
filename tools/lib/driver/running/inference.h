// Runs an engine on arrays as users give them.
#pragma once

#include "tools/lib/driver/tensor_files/conversion.h"

#include <kiln/sdk/runner.h>

namespace kiln::driver {

/// Copies them to the device, in the types that the engine takes. Arrays that it has no input for are passed over.
void copyInputs(Runner& runner, Arrays const& inputs);
/// One inference, from inputs to outputs.
Arrays infer(VEngine const& engine, Arrays const& inputs);

} // namespace kiln::driver
