#include "layers/indexing/slices.h"

#include "layers/common/numbers.h"
#include "layers/common/rules.h"
#include "layers/common/walk.h"

namespace kiln::layers {

Shape elementsShape(Node node, Inference result, int64_t axis) {
    Value const data = node.input();
    Value const indices = node.input(1);
    expectAxis(axis, data);
    expectIndices(indices, "the indices");
    expectRank(indices, data.rank(), "the indices");
    for (int64_t other = 0; other < data.rank(); ++other) {
        if (other != axis) {
            result.require(isAtMost(indices.dim(other), data.dim(other)), "the indices ", indices.shape(),
                           " are longer than the data ", data.shape(), " in axis ", other);
        }
    }
    return indices.shape();
}

Slices elementSlices(Run run, int64_t axis, bool checked) {
    Ints strides = stridesOf(run.input());
    int64_t const stride = std::exchange(strides[axis], 0);
    Ints offsets = offsetsOf(dimsOf(run.input(1)), strides);
    Ints const indices = loadInput<int64_t>(run, 1);
    for (size_t index = 0; index < indices.size(); ++index) {
        int64_t const position = positionOf(indices[index], run.input().dims[axis], checked);
        offsets[index] = position == kOutside ? kOutside : offsets[index] + position * stride;
    }
    return {std::move(offsets), 1};
}

Shape coordinatesShape(Node node, Inference result, int64_t batchAxes) {
    Value const data = node.input();
    Value const indices = node.input(1);
    expectIndices(indices, "the indices");
    expectAtLeastRank(indices, 1, "the indices");
    expectWithin(batchAxes, 0, std::min(data.rank(), indices.rank() - 1), "'batchAxes'");
    int64_t const width = toInt(indices.dim(-1));
    expectWithin(width, 0, data.rank() - batchAxes, "the length of the indices' last axis");
    for (int64_t axis = 0; axis < batchAxes; ++axis) {
        requireEqual(result, data.dim(axis), indices.dim(axis), "the batch lengths of the data and the indices");
    }
    return joined(axesOf(indices, 0, indices.rank() - 1), axesOf(data, batchAxes + width));
}

Slices coordinateSlices(Run run, int64_t batchAxes, bool checked) {
    TensorShape const& data = run.input();
    TensorShape const& rows = run.input(1);
    int64_t const width = rows.dims[rows.rank - 1];
    int64_t const rowsPerBatch = volume(rows, batchAxes, rows.rank - 1);
    Ints const indices = loadInput<int64_t>(run, 1);
    Ints numbers(volume(rows, 0, rows.rank - 1));
    for (int64_t row = 0; row < std::ssize(numbers); ++row) {
        int64_t number = row / rowsPerBatch;
        for (int64_t column = 0; column < width && number != kOutside; ++column) {
            int64_t const length = data.dims[batchAxes + column];
            int64_t const position = positionOf(indices[row * width + column], length, checked);
            number = position == kOutside ? kOutside : number * length + position;
        }
        numbers[row] = number;
    }
    return {std::move(numbers), volume(data, batchAxes + width)};
}

} // namespace kiln::layers
