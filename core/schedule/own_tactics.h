// The two tactics that need no back end's code.
#pragma once

#include <kiln/abi/layer.h>
#include <kiln/abi/tactic.h>
#include <kiln/sdk/error.h>

namespace kiln::core {

/// Runs an op's reference on the host.
Owned<VTactic> makeReferenceTactic(VOp const& op);
/// A conversion that copies a dense tensor between the host and the device.
Owned<VTactic> makeTransferTactic(Direction direction);

} // namespace kiln::core
