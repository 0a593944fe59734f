// Layers that several source formats have, in terms of the built-in ops.
#pragma once

#include <kiln/ops/reduction.h>

namespace kiln::lowering {

/// NumPy's product: an operand with one axis is a vector.
Value matrixProduct(Graph const& graph, Value left, Value right);
Value einsum(Graph const& graph, std::string const& equation, Values const& operands);
/// `axes` may be negative and in any order. With none, the result is `input`.
Value reduceAxes(Graph const& graph, Value input, ops::Reduction kind, Ints const& axes, bool keepsAxes);
/// Over the axes from `firstAxis` on, without gain or bias.
Value normalize(Graph const& graph, Value input, int64_t firstAxis, double epsilon, bool centered = true);
/// input * gain + bias, both along `axis`. Either may be null.
Value scaleAndShift(Graph const& graph, Value input, Value gain, Value bias, int64_t axis = 1);

/// `gain` and `bias` may be null.
struct BatchStatistics {
    Value gain;
    Value bias;
    Value mean;
    Value variance;
    double epsilon = 0;
};

Value batchNormalize(Graph const& graph, Value input, BatchStatistics const& statistics, int64_t axis = 1);
/// Exempts values from a build's reduced precision, and their nodes from rewrites.
void keepOwnType(Graph const& graph, Values const& values);
/// input / (bias + alpha * the mean square in a window) ^ beta. The window slides over `input` reshaped to `view`.
Value normalizeByNeighbours(Graph const& graph, Value input, Shape const& view, Ints const& window, double alpha,
                            double beta, double bias);
/// The same, with a window of `size` channels.
Value normalizeAcrossChannels(Graph const& graph, Value input, int64_t size, double alpha, double beta, double bias);

struct Padding {
    Shape before;
    Shape after;
};

/// Divides each total in two; an odd one leaves its larger half after the data, or else before it.
Padding halve(Shape const& totals, bool moreAfter);
/// The padding with which each spatial length becomes ceil(length / stride).
Padding samePadding(Shape const& lengths, Ints const& window, Ints const& strides, Ints const& dilations,
                    bool moreAfter = true);

} // namespace kiln::lowering
