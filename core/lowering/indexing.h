// Layers that choose elements by position or by value, in terms of the built-in ops.
#pragma once

#include <kiln/sdk/graph.h>

namespace kiln::lowering {

/// `values` holds off and on. The new axis is `axis` of the result, and a negative index counts from `depth`.
Value oneHot(Graph const& graph, Value indices, Dim depth, Value values, int64_t axis);
/// Reverses the first `lengths` elements along `axis`; there is a length for each position on `batchAxis`.
Value reverseSequences(Graph const& graph, Value input, Value lengths, int64_t batchAxis, int64_t axis);

/// Minus infinity for all but the `count` highest along `axis`.
Value keepHighest(Graph const& graph, Value scores, int64_t axis, Dim count);

/// The inputs and the attribute of ops::Nms.
struct Suppression {
    Value boxes;
    Value scores;
    Value limitPerClass;
    Value overlapThreshold;
    Value scoreThreshold;
    bool centered = false;
};

/// The scores, with minus infinity for each box that was suppressed or scored too low.
Value keepSurvivors(Graph const& graph, Suppression const& suppression);

} // namespace kiln::lowering
