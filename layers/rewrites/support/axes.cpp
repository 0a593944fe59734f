#include "layers/rewrites/support/axes.h"

#include <kiln/ops/movement.h>

namespace kiln::rewrites {

Shape padded(Shape shape, size_t rank) {
    shape.insert(shape.begin(), rank - shape.size(), 1);
    return shape;
}

Ints identityOrder(size_t rank) { return axisOrder(Layout::kLinear, rank); }

Ints inverseOrder(Ints const& order) {
    Ints inverse(order.size());
    for (size_t axis = 0; axis < order.size(); ++axis) {
        inverse[order[axis]] = static_cast<int64_t>(axis);
    }
    return inverse;
}

Ints composeOrders(Ints const& first, Ints const& second) {
    Ints composed;
    for (int64_t const axis : second) {
        composed.push_back(first[axis]);
    }
    return composed;
}

std::optional<Shape> reshapedOperand(Shape const& operand, Shape const& from, Shape const& to) {
    Shape own = padded(operand, from.size());
    if (from == to) {
        return own;
    }
    if (volume(from) != volume(to) || volume(from) == 0) {
        return {};
    }
    // A block is a run of axes of `from` with the same elements as a run of axes of `to`.
    Shape result;
    bool spansBlock = true;
    bool repeatsOverBlock = true;
    for (size_t axis = 0; axis < from.size(); ++axis) {
        spansBlock = spansBlock && own[axis] == from[axis];
        repeatsOverBlock = repeatsOverBlock && own[axis] == 1;
        size_t end = result.size();
        while (end <= to.size() && volume(to, 0, end) != volume(from, 0, axis + 1)) {
            ++end;
        }
        if (end > to.size()) {
            continue;
        }
        if (!spansBlock && !repeatsOverBlock) {
            return {};
        }
        while (result.size() < end) {
            result.push_back(spansBlock ? to[result.size()] : 1);
        }
        spansBlock = repeatsOverBlock = true;
    }
    result.resize(to.size(), 1);
    return result;
}

Value transposeOperand(Graph const& graph, Value operand, Ints const& order) {
    return ops::transpose(graph, ops::reshape(graph, operand, padded(operand.shape(), order.size())), order);
}

} // namespace kiln::rewrites
