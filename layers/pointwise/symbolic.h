// Pointwise programs over symbolic elements, so that arithmetic on shapes becomes Dims.
#pragma once

#include <kiln/sdk/layer.h>

namespace kiln::layers {

/// States the elements of a pointwise node's output, of `shape`, where Dims can express them.
void inferElements(Node node, Inference result, Program const& program, Shape const& shape);

} // namespace kiln::layers
