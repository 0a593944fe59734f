// Pointwise programs over symbolic elements, so that arithmetic on shapes becomes Dims.
#pragma once

#include <kiln/sdk/layer.h>

#include <optional>

namespace kiln::layers {

/// The results of a program over the node's inputs, broadcast to `shape`, where Dims can express them.
std::optional<Shape> symbolicResults(Node node, Inference result, Program const& program, Shape const& shape);

/// States the elements of a pointwise node's output, of `shape`, where Dims can express them.
void inferElements(Node node, Inference result, Program const& program, Shape const& shape);

} // namespace kiln::layers
