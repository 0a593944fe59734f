#include "backends/cublas/batches.h"

#include <algorithm>

namespace kiln::cublas {
namespace {

Matrix matrixOf(TensorShape const& shape) {
    int64_t const rows = shape.dims[shape.rank - 2];
    int64_t const columns = shape.dims[shape.rank - 1];
    bool const isRowMajor = columns == 1 || shape.strides[shape.rank - 1] == 1;
    // A lone row or column has a stride of 0, but still needs a pitch that spans it.
    int64_t const pitch =
        isRowMajor ? std::max(shape.strides[shape.rank - 2], columns) : std::max(shape.strides[shape.rank - 1], rows);
    return {rows, columns, isRowMajor, pitch};
}

/// The innermost comes first. Neighbours that all three tensors cross with one stride are one axis.
std::vector<BatchAxis> mergedAxes(TensorShape const& left, TensorShape const& right, TensorShape const& result) {
    Ints const leftStrides = broadcastStrides(left, result.rank);
    Ints const rightStrides = broadcastStrides(right, result.rank);
    std::vector<BatchAxis> axes;
    for (int axis = result.rank - 3; axis >= 0; --axis) {
        BatchAxis const next{result.dims[axis], {leftStrides[axis], rightStrides[axis], volume(result, axis + 1)}};
        if (!axes.empty() && next.strides.left == axes.back().strides.left * axes.back().length &&
            next.strides.right == axes.back().strides.right * axes.back().length) {
            axes.back().length *= next.length;
        } else if (next.length != 1) {
            axes.push_back(next);
        }
    }
    return axes;
}

} // namespace

Batches::Batches(TensorShape const& leftShape, TensorShape const& rightShape, TensorShape const& resultShape)
    : left(matrixOf(leftShape)), right(matrixOf(rightShape)), outer(mergedAxes(leftShape, rightShape, resultShape)) {
    // Matrices that share their right operand and follow each other are one taller matrix.
    if (!outer.empty() && outer.front().strides.right == 0 && left.isRowMajor) {
        BatchAxis const axis = outer.front();
        int64_t const pitch = left.rows == 1 ? std::max(axis.strides.left, left.columns) : left.pitch;
        if (axis.strides.left == left.rows * pitch) {
            left = {left.rows * axis.length, left.columns, true, pitch};
            outer.erase(outer.begin());
        }
    }
    if (!outer.empty()) {
        auto const longest = std::ranges::max_element(outer, {}, &BatchAxis::length);
        inner = *longest;
        outer.erase(longest);
    }
}

int64_t Batches::callCount() const {
    int64_t count = 1;
    for (BatchAxis const& axis : outer) {
        count *= axis.length;
    }
    return count;
}

Steps Batches::offsetsOf(int64_t call) const {
    Steps offsets;
    for (BatchAxis const& axis : outer) {
        int64_t const index = call % axis.length;
        call /= axis.length;
        offsets.left += index * axis.strides.left;
        offsets.right += index * axis.strides.right;
        offsets.result += index * axis.strides.result;
    }
    return offsets;
}

} // namespace kiln::cublas
