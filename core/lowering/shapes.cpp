#include "core/lowering/shapes.h"

#include <kiln/ops/pointwise.h>

#include <algorithm>
#include <unordered_set>

namespace kiln::lowering {

namespace {

/// The product of `whole` over that of `known`. Equal factors cancel first, which keeps a constant constant.
Dim remainingLength(Shape whole, Shape const& known) {
    Dim divisor = 1;
    for (Dim const length : known) {
        auto const same = std::ranges::find(whole, length);
        if (same != whole.end()) {
            whole.erase(same);
        } else {
            divisor = divisor * length;
        }
    }
    return floorDiv(volume(whole), divisor);
}

/// True when no input's elements and no result of the run go into `value`.
bool followsFromShapes(Value value) {
    std::unordered_set<ValueInfo const*> seen;
    for (Values pending{value}; !pending.empty();) {
        Value const next = pending.back();
        pending.pop_back();
        if (next.isConstant() || !seen.insert(next.info()).second) {
            continue;
        }
        if (next.isInput() || !next.hasElements()) {
            return false;
        }
        std::ranges::copy(next.producer().inputs(), std::back_inserter(pending));
    }
    return true;
}

/// Exporters write "the end" as a number so large that sums with it would saturate.
Dim clampedBound(Dim bound, Dim length, Dim low, Dim high) {
    constexpr int64_t kFar = INT64_MAX / 2;
    if (bound.isConstant() && (bound.value > kFar || bound.value < -kFar)) {
        return bound.value > 0 ? high : minOf(low, high);
    }
    return minOf(maxOf(bound + isLess(bound, 0) * length, low), high);
}

} // namespace

Ints axesBetween(int64_t first, int64_t last) {
    Ints axes;
    for (int64_t axis = first; axis < last; ++axis) {
        axes.push_back(axis);
    }
    return axes;
}

Ints checkedAxes(Ints axes, int64_t rank) {
    for (auto axis = axes.begin(); axis != axes.end(); ++axis) {
        if (*axis < -rank || *axis >= rank) {
            fail("axis ", *axis, " is out of range for rank ", rank);
        }
        *axis += *axis < 0 ? rank : 0;
        if (std::find(axes.begin(), axis, *axis) != axis) {
            fail("axis ", *axis, " is given twice");
        }
    }
    return axes;
}

Shape part(Shape const& shape, int64_t first, int64_t last) {
    last = std::clamp<int64_t>(last, 0, std::ssize(shape));
    return {shape.begin() + std::clamp<int64_t>(first, 0, last), shape.begin() + last};
}

Shape joined(Shape front, Shape const& back) {
    front.insert(front.end(), back.begin(), back.end());
    return front;
}

void requireRank(Value value, int64_t rank, char const* role) {
    if (value.rank() != rank) {
        fail(role, " must have ", rank, " axes, but has the shape ", value.shape());
    }
}

Value scalarOf(Graph const& graph, Dim dim, Type type) {
    return ops::cast(graph, ops::literal(graph, {dim}, {}), type);
}

Value shapeOf(Graph const& graph, Shape const& shape, Type type) {
    return ops::literal(graph, shape, {std::ssize(shape)}, type);
}

Value filled(Graph const& graph, Shape const& shape, double number, Type type) {
    return ops::expand(graph, graph.scalar(number, type), shape);
}

Value positions(Graph const& graph, Dim length, int64_t rank) {
    return ops::reshape(graph, ops::iota(graph, length), joined({length}, Shape(rank - 1, 1)));
}

Value reshapeWithWildcards(Graph const& graph, Value input, Shape shape, bool zeroCopies, Value source) {
    if (std::ranges::count(shape, Dim(-1)) > 1) {
        fail("the shape ", shape, " has more than one -1");
    }
    // Allowing for wildcards in a computed length puts the input's whole shape into its expression, which
    // would double at every reshape of a network.
    bool const areComputed = source && followsFromShapes(source);
    Shape known;
    Shape inferred;
    for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
        Dim& length = shape[axis];
        bool const isPlain = !length.isConstant() && (areComputed || rangeOf(length).min >= 0);
        if (isPlain) {
            graph.require(isAtMost(0, length),
                          "a length that is computed from shapes must not be negative in a reshape");
        }
        if (zeroCopies && axis < input.rank() && length != input.dim(axis)) {
            if (isPlain) {
                graph.require(maxOf(isLess(0, length), isEqual(input.dim(axis), 0)),
                              text("a computed length of 0 in ", shape, " would copy an axis of ", input.shape()));
            } else {
                length = length + isEqual(length, 0) * input.dim(axis);
            }
        }
        inferred.push_back(isPlain ? 0 : isEqual(length, -1));
        known.push_back(select(inferred.back(), 1, length));
    }
    Dim const remaining = remainingLength(input.shape(), known);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
        shape[axis] = select(inferred[axis], remaining, shape[axis]);
    }
    return ops::reshape(graph, input, shape);
}

Value mergeAxes(Graph const& graph, Value input, int64_t first, int64_t last) {
    Shape const shape = input.shape();
    return ops::reshape(graph, input,
                        joined(joined(part(shape, 0, first), {volume(part(shape, first, last))}), part(shape, last)));
}

Value flatten(Graph const& graph, Value input) { return mergeAxes(graph, input, 0); }

Value squeeze(Graph const& graph, Value input, Ints const& axes) {
    Ints const removed = checkedAxes(axes, input.rank());
    Shape shape;
    for (int64_t axis = 0; axis < input.rank(); ++axis) {
        if (std::ranges::count(removed, axis) == 0) {
            shape.push_back(input.dim(axis));
        } else if (input.dim(axis) != 1) {
            graph.require(isEqual(input.dim(axis), 1),
                          text("axis ", axis, " of the shape ", input.shape(), " must have length 1 to be removed"));
        }
    }
    return ops::reshape(graph, input, shape);
}

Value unsqueeze(Graph const& graph, Value input, Ints const& axes) {
    int64_t const rank = input.rank() + std::ssize(axes);
    Ints const added = checkedAxes(axes, rank);
    Shape shape;
    for (int64_t axis = 0, kept = 0; axis < rank; ++axis) {
        shape.push_back(std::ranges::count(added, axis) != 0 ? 1 : input.dim(kept++));
    }
    return ops::reshape(graph, input, shape);
}

Value withRank(Graph const& graph, Value input, int64_t rank) {
    return unsqueeze(graph, input, axesBetween(0, rank - input.rank()));
}

Value alongAxis(Graph const& graph, Value operand, Value target, int64_t axis) {
    if (operand.rank() == 0) {
        return operand;
    }
    int64_t const trailing = target.rank() - static_cast<int64_t>(target.axis(axis)) - operand.rank();
    for (int64_t index = 0; index < operand.rank(); ++index) {
        Dim const length = operand.dim(index);
        Dim const fits = trailing < 0 ? 0 : isEqual(length, target.dim(-trailing - operand.rank() + index));
        if (trailing < 0 || (fits != 1 && length != 1)) {
            graph.require(trailing < 0 ? 0 : maxOf(fits, isEqual(length, 1)),
                          text("the shape ", operand.shape(), " does not fit ", target.shape(), " at axis ", axis));
        }
    }
    return ops::reshape(graph, operand, joined(operand.shape(), Shape(trailing, 1)));
}

Value swapAxes(Graph const& graph, Value input, int64_t first, int64_t second) {
    Ints order = axesBetween(0, input.rank());
    std::swap(order[input.axis(first)], order[input.axis(second)]);
    return ops::transpose(graph, input, order);
}

Value moveAxis(Graph const& graph, Value input, int64_t from, int64_t to) {
    auto const source = static_cast<int64_t>(input.axis(from));
    auto const target = static_cast<int64_t>(input.axis(to));
    Ints order = axesBetween(0, input.rank());
    order.erase(order.begin() + source);
    order.insert(order.begin() + target, source);
    return source == target ? input : ops::transpose(graph, input, order);
}

Value flip(Graph const& graph, Value input, int64_t axis) {
    return sliceBetween(graph, input, axis, INT64_MAX, INT64_MIN, -1);
}

Value pick(Graph const& graph, Value input, int64_t axis, Dim index) {
    return squeeze(graph, ops::slice(graph, input, axis, index, 1), {axis});
}

Value stack(Graph const& graph, Values inputs, int64_t axis) {
    if (inputs.empty()) {
        fail("there is nothing to stack");
    }
    for (Value& input : inputs) {
        input = unsqueeze(graph, input, {axis});
    }
    return ops::concat(graph, inputs, axis);
}

Values split(Graph const& graph, Value input, int64_t axis, Shape const& lengths) {
    Dim total = 0;
    for (Dim const length : lengths) {
        total = total + length;
    }
    if (total != input.dim(axis)) {
        graph.require(isEqual(total, input.dim(axis)),
                      text("the parts ", lengths, " do not add up to axis ", axis, " of ", input.shape()));
    }
    Values parts;
    Dim start = 0;
    for (Dim const length : lengths) {
        parts.push_back(ops::slice(graph, input, axis, start, length));
        start = start + length;
    }
    return parts;
}

Values splitEvenly(Graph const& graph, Value input, int64_t axis, int64_t parts) {
    return split(graph, input, axis, Shape(parts, floorDiv(input.dim(axis), parts)));
}

Value tile(Graph const& graph, Value input, Shape const& repeats) {
    if (std::ssize(repeats) != input.rank()) {
        fail("the repeats ", repeats, " do not match the shape ", input.shape());
    }
    for (int64_t axis = 0; axis < input.rank(); ++axis) {
        if (repeats[axis] != 1) {
            Value const opened = unsqueeze(graph, input, {axis});
            Shape shape = opened.shape();
            shape[axis] = repeats[axis];
            input = mergeAxes(graph, ops::expand(graph, opened, shape), axis, axis + 2);
        }
    }
    return input;
}

Value sliceBetween(Graph const& graph, Value input, int64_t axis, Dim start, Dim end, Dim step) {
    graph.require(1 - isEqual(step, 0), "the step of a slice must not be 0");
    Dim const length = input.dim(axis);
    Dim const backward = isLess(step, 0);
    Dim const first = clampedBound(start, length, 0, length - backward);
    Dim const last = clampedBound(end, length, -backward, length - backward);
    Dim const count = maxOf(ceilDiv(last - first, step), 0);
    if (count == length && step == 1) {
        return input;
    }
    // A step past the end is never taken, but would overflow a stride.
    return ops::slice(graph, input, axis, maxOf(first, 0), count, rangeOf(count).max <= 1 ? 1 : step);
}

Value padAxis(Graph const& graph, Value input, int64_t axis, Dim before, Dim after, double fill) {
    if (before == 0 && after == 0) {
        return input;
    }
    ops::Pad pad{Shape(input.rank(), 0), Shape(input.rank(), 0)};
    pad.before[input.axis(axis)] = before;
    pad.after[input.axis(axis)] = after;
    return graph.add(pad, {input, graph.scalar(fill, input.type())});
}

} // namespace kiln::lowering
