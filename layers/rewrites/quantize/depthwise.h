// A depthwise convolution in INT8. It mixes no channels, so each channel of its input has steps of its own at no cost.
#pragma once

#include "layers/rewrites/support/quantized.h"

namespace kiln::rewrites {

/// Whether it is such a convolution, and rounding its input can join the epilogue of the one before.
bool isDepthwiseAfterConv(Node layer);

/// False, with the reason noted, where it stays in float.
bool useEightBitDepthwise(Graph const& graph, Node layer, Environment environment);

} // namespace kiln::rewrites
