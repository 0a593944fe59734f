// What calibration knows of a float convolution or matmul, and the 8-bit form of its input.
#pragma once

#include "layers/rewrites/support/quantized.h"

#include <kiln/abi/magnitudes.h>

namespace kiln::rewrites {

/// Null in a subgraph.
VRanges* rangesOf(Graph const& graph);
VMagnitudes* magnitudesOf(Graph const& graph);

/// Null when nothing in its form keeps the layer from 8 bits.
char const* obstacleOf(Node layer);
/// Likewise, but whatever its groups and channels.
char const* obstacleBesideShapeOf(Node layer);

/// In INT8, a tensor without negative elements is unsigned, which makes its steps half as wide.
Type stepsTypeOf(Value value, Type target);

Activation quantize(Graph const& graph, Value value, double range, Type target);

/// Of the channels that the layer sums over.
Span<float> inputMeans(VRanges& ranges, Node layer);

} // namespace kiln::rewrites
