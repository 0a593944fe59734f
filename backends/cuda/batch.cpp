#include "backends/cuda/batch.h"

namespace kiln::cuda {
namespace {

/// Of the result, with the stride of either factor.
struct Axis {
    Dim length = 1;
    Dim left = 0;
    Dim right = 0;
};

Dim strideAlong(Operand const& operand, Shape result, int64_t axis) {
    std::copy(operand.shape.end() - 2, operand.shape.end(), result.end() - 2);
    return stretchesOf(operand, {result, {{axis}}}, 0).front().stride;
}

/// The rows, and then the items from the innermost outwards. Neighbours that both factors cross evenly are joined.
std::vector<Axis> joinedAxes(Operand const& left, Operand const& right, Shape const& result) {
    std::vector<Axis> axes{{left.shape.end()[-2], left.strides.end()[-2], 0}};
    for (int64_t axis = std::ssize(result) - 3; axis >= 0; --axis) {
        if (result[axis] == 1) {
            continue;
        }
        Axis const next{result[axis], strideAlong(left, result, axis), strideAlong(right, result, axis)};
        Axis& last = axes.back();
        if (last.length == 1 && next.right == 0 && left.strides.back() == 1 && rangeOf(next.left).min > 0) {
            last = next;
        } else if (next.left == last.left * last.length && next.right == last.right * last.length) {
            last.length = last.length * next.length;
        } else {
            axes.push_back(next);
        }
    }
    return axes;
}

bool canBeMapped(Factor const& factor) {
    size_t const inner = factor.isTransposed() ? kItemAxes : kItemAxes + 1;
    int const width = vectorWidth(factor.type);
    // Tensor cores transpose only 16-bit elements.
    bool fits = factor.strides[inner] == 1 && isMultipleOf(factor.offset, width) &&
                (!factor.isTransposed() || sizeOf(factor.type) == 2);
    for (size_t axis = 0; axis < factor.shape.size(); ++axis) {
        Dim const stride = factor.strides[axis];
        fits = fits && (axis == inner || factor.shape[axis] == 1 ||
                        (isMultipleOf(stride, width) && rangeOf(stride).min >= (axis < kItemAxes ? 0 : 1)));
    }
    return fits;
}

} // namespace

Shape Factor::ownItems() const {
    Shape lengths;
    for (size_t axis = 0; axis < kItemAxes; ++axis) {
        lengths.push_back((shape[axis] - 1) * minOf(strides[axis], 1) + 1);
    }
    return lengths;
}

std::optional<Batch> Batch::of(Operand const& left, Operand const& right, Shape const& result) {
    std::vector<Axis> axes = joinedAxes(left, right, result);
    Dim const depth = left.shape.back();
    if (axes.size() > 1 + kItemAxes || rangeOf(depth).min < 1) {
        return std::nullopt;
    }
    axes.resize(1 + kItemAxes);
    Batch batch{{left}, {right}};
    batch.left.shape = {axes[3].length, axes[2].length, axes[1].length, axes[0].length, depth};
    batch.left.strides = {axes[3].left, axes[2].left, axes[1].left, axes[0].left, left.strides.back()};
    batch.right.shape = {axes[3].length, axes[2].length, axes[1].length, result.back(), depth};
    batch.right.strides = {axes[3].right, axes[2].right, axes[1].right, right.strides.back(), right.strides.end()[-2]};
    return canBeMapped(batch.left) && canBeMapped(batch.right) ? std::optional(batch) : std::nullopt;
}

} // namespace kiln::cuda
