// Whatever one operator of a model computes on its way is FP32, however many nodes it becomes.
#pragma once

#include <kiln/sdk/graph.h>

namespace kiln::lowering {

inline bool isHalf(Type type) { return type == Type::kFloat16 || type == Type::kBFloat16; }

/// Of the nodes between an operator's `inputs` and `outputs`, either of which may hold nulls: whether they would round
/// to 16 bits before the end, even once they are fused. The operator must then be lowered again from FP32 inputs.
bool roundsOnItsWay(Values const& inputs, Values const& outputs);

/// Those of `inputs` in whose memory an output may carry on, and which so cannot be widened.
Values resumedInputs(Values const& inputs, Values const& outputs);

/// Marks what those nodes compute for each other, as abi/inner_values.h describes.
void markInnerValues(Graph const& graph, Values const& inputs, Values const& outputs);

} // namespace kiln::lowering
