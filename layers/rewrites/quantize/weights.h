// Rounds the weights of a float convolution or matmul to 8 bits.
#pragma once

#include "layers/rewrites/support/quantized.h"

namespace kiln::rewrites {

/// Symmetric, with a scale for each output channel. Empty when a weight is not finite.
///
/// `means` and `factors` have a number for each input channel, or none. With the input's means, the corrections take
/// out what rounding adds to each output on average. The weights are first multiplied by the factors, for an input
/// that will be divided by them.
std::optional<Weights> roundWeights(Graph const& graph, Node layer, Type type, Span<float> means,
                                    Environment environment, Reals const& factors = {});

} // namespace kiln::rewrites
