// Cross-layer equalisation (Nagel et al., 2019), from data: between two convolutions, the small channels of a tensor
// get finer steps. The layer before multiplies each channel in its epilogue, and the weights after take that back.
#pragma once

#include "layers/rewrites/support/quantized.h"

namespace kiln::rewrites {

/// The width of a step for each channel of a convolution's input, whose largest has the given range. Empty where one
/// width for all is about as good, or where others than convolutions read the tensor.
Reals equalizedSteps(Graph const& graph, Value input, double range, Environment environment);

/// Its scale is 1, so the weights must be multiplied by the steps.
Activation quantizeEqualized(Graph const& graph, Value input, Reals const& steps);

} // namespace kiln::rewrites
