// Which tensors have no negative element, whatever the network's inputs are.
#pragma once

#include <kiln/sdk/graph.h>

namespace kiln::rewrites {

/// Proved from the ops that give it, such as a ReLU and then a pool. Calibration data could only suggest it.
bool isNeverNegative(Value value);

} // namespace kiln::rewrites
