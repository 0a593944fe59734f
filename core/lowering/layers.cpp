#include "core/lowering/layers.h"

#include "core/lowering/shapes.h"
#include "core/lowering/term.h"

#include <kiln/ops/matmul.h>
#include <kiln/ops/window.h>

#include <algorithm>

namespace kiln::lowering {

Value matrixProduct(Graph const& graph, Value left, Value right) {
    if (right.rank() == 1) {
        return squeeze(graph, matrixProduct(graph, left, unsqueeze(graph, right, {1})), {-1});
    }
    if (left.rank() == 1) {
        return squeeze(graph, ops::matmul(graph, unsqueeze(graph, left, {0}), right), {-2});
    }
    return ops::matmul(graph, left, right);
}

Value reduceAxes(Graph const& graph, Value input, ops::Reduction kind, Ints const& axes, bool keepsAxes) {
    if (axes.empty()) {
        return input;
    }
    Ints rising = checkedAxes(axes, input.rank());
    std::ranges::sort(rising);
    Value const reduced = ops::reduce(graph, input, kind, rising);
    return keepsAxes ? reduced : squeeze(graph, reduced, rising);
}

Value normalize(Graph const& graph, Value input, int64_t firstAxis, double epsilon, bool centered) {
    return graph.add(ops::Normalize{static_cast<int64_t>(input.axis(firstAxis)), epsilon, centered}, {input});
}

Value scaleAndShift(Graph const& graph, Value input, Value gain, Value bias, int64_t axis) {
    auto const aligned = [&](Value operand) {
        return alongAxis(graph, emit(graph, Term(operand).as(input.type())), input, axis);
    };
    Term const product = gain ? input * aligned(gain) : Term(input);
    return emit(graph, bias ? product + aligned(bias) : product);
}

Value batchNormalize(Graph const& graph, Value input, BatchStatistics const& statistics, int64_t axis) {
    Type const wide = input.type() == Type::kFloat64 ? Type::kFloat64 : Type::kFloat32;
    auto const widened = [&](Value value, double absent) { return (value ? Term(value) : Term(absent)).as(wide); };
    Value const gain =
        emit(graph, widened(statistics.gain, 1) / squareRoot(widened(statistics.variance, 1) + statistics.epsilon));
    Value const bias = emit(graph, widened(statistics.bias, 0) - widened(statistics.mean, 0) * gain);
    return scaleAndShift(graph, input, gain, bias, axis);
}

void keepOwnType(Graph const& graph, Values const& values) {
    for (Value const value : values) {
        graph.raw().setStorage(value.info(), value.type());
    }
}

Value normalizeByNeighbours(Graph const& graph, Value input, Shape const& view, Ints const& window, double alpha,
                            double beta, double bias) {
    Value const image = ops::reshape(graph, emit(graph, input * input), view);
    Shape totals;
    for (Dim const length : window) {
        totals.push_back(length - 1);
    }
    Padding const padding = halve(totals, true);
    Ints const ones(window.size(), 1);
    ops::Pool pool{ops::Pooling::kAverage, window, ones, ones, padding.before, padding.after};
    pool.countsPadding = true;
    Value const means = ops::reshape(graph, graph.add(pool, {image}), input.shape());
    return emit(graph, input * power(means * alpha + bias, -beta));
}

Value normalizeAcrossChannels(Graph const& graph, Value input, int64_t size, double alpha, double beta, double bias) {
    // The channels become the first spatial axis of one image.
    Shape const view{input.dim(0), 1, input.dim(1), volume(input.shape(), 2)};
    return normalizeByNeighbours(graph, input, view, {size, 1}, alpha, beta, bias);
}

Padding halve(Shape const& totals, bool moreAfter) {
    Padding padding;
    for (Dim const total : totals) {
        padding.before.push_back(floorDiv(total, 2));
        padding.after.push_back(total - padding.before.back());
    }
    if (!moreAfter) {
        std::swap(padding.before, padding.after);
    }
    return padding;
}

Padding samePadding(Shape const& lengths, Ints const& window, Ints const& strides, Ints const& dilations,
                    bool moreAfter) {
    if (window.size() != lengths.size() || strides.size() != lengths.size() || dilations.size() != lengths.size()) {
        fail("the window ", window, ", strides ", strides, " and dilations ", dilations,
             " need one entry for each of the lengths ", lengths);
    }
    Shape totals;
    for (size_t axis = 0; axis < lengths.size(); ++axis) {
        Dim const reach = (Dim(window[axis]) - 1) * dilations[axis] + 1;
        totals.push_back(maxOf((ceilDiv(lengths[axis], strides[axis]) - 1) * strides[axis] + reach - lengths[axis], 0));
    }
    return halve(totals, moreAfter);
}

} // namespace kiln::lowering
