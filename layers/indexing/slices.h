// The parts of the data that indices name. A scatter writes where the gather of the same name reads.
#pragma once

#include <kiln/ops/indexing.h>
#include <kiln/sdk/layer.h>

namespace kiln::layers {

constexpr int64_t kOutside = -1;

/// A negative index counts from the end.
inline int64_t positionOf(int64_t index, int64_t length, bool checked) {
    bool const isOutside = index < -length || index >= length;
    if (isOutside && checked) {
        fail(ops::indexFault(index, length));
    }
    return isOutside ? kOutside : index + (index < 0 ? length : 0);
}

/// Equal slices of the data, each by its number or kOutside.
struct Slices {
    Ints numbers;
    int64_t length;
};

/// For indices that each replace one coordinate of their own position.
Shape elementsShape(Node node, Inference result, int64_t axis);
Slices elementSlices(Run run, int64_t axis, bool checked);

/// For indices whose last axis holds coordinates.
Shape coordinatesShape(Node node, Inference result, int64_t batchAxes);
Slices coordinateSlices(Run run, int64_t batchAxes, bool checked);

} // namespace kiln::layers
