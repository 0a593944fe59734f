#pragma once

#include <kiln/ops/window.h>
#include <kiln/sdk/layer.h>

namespace kiln::layers {

/// Checks the shapes of the node's first two inputs, and gives that of their convolution, or of its transpose.
Shape convolvedShape(ops::Conv const& conv, Node node, Inference result, bool isTransposed = false);

} // namespace kiln::layers
