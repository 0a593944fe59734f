#pragma once

#include <kiln/sdk/graph.h>

namespace kiln::cuda {

/// Whether all that becomes of a very negative number in `value` is to count for nothing, as in the scores of a
/// softmax. It then makes no difference that FP16 cuts it short.
bool mayHoldMask(Value value);

} // namespace kiln::cuda
