// Carrying axes and broadcast operands from one side of a view to the other.
#pragma once

#include <kiln/sdk/graph.h>

#include <optional>

namespace kiln::rewrites {

/// With leading axes of length 1, up to `rank`.
Shape padded(Shape shape, size_t rank);

Ints identityOrder(size_t rank);
Ints inverseOrder(Ints const& order);

/// The order of a transpose by `first` and then by `second`.
Ints composeOrders(Ints const& first, Ints const& second);

/// `operand` broadcasts to `from`, which is reshaped to `to`. Gives the shape in which it broadcasts to `to`
/// alike; there is none when the reshape mixes an axis that it spans with one that it repeats along.
std::optional<Shape> reshapedOperand(Shape const& operand, Shape const& from, Shape const& to);

/// Transposes an operand as the tensor that it broadcasts to is transposed.
Value transposeOperand(Graph const& graph, Value operand, Ints const& order);

} // namespace kiln::rewrites
