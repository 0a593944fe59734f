// Where element `flat` of a gather's output, or of a scatter's updates, lies in a.x(). Null for nowhere.
#pragma once

#include "indices.cuh"

#ifdef KILN_SLICES

/// Row r of the indices names slice r; its kCoordinates entries follow kBatchAxes shared axes.
__device__ inline auto* locate(Arguments const& a, Index flat) {
    auto const x = a.x();
    Index const row = flat / a.sliceSize();
    // With the indexed axes at length 1, the batch and the place in the slice give all other coordinates.
    auto others = x.dims;
#pragma unroll
    for (int k = 0; k < kCoordinates; ++k) {
        others[kBatchAxes + k] = 1;
    }
    auto position = unflatten(row / a.rowsPerBatch() * a.sliceSize() + flat % a.sliceSize(), others);
    bool isInside = true;
#pragma unroll
    for (int k = 0; k < kCoordinates; ++k) {
        position[kBatchAxes + k] = resolveIndex(a.indices().get(row, k), x.dims[kBatchAxes + k]);
        isInside = isInside && position[kBatchAxes + k] >= 0;
    }
    return isInside ? x.address(position) : nullptr;
}

#else

/// Each index replaces its own coordinate on kAxis.
__device__ inline auto* locate(Arguments const& a, Index flat) {
    auto const x = a.x();
    auto position = unflatten(flat, a.indices().dims);
    position[kAxis] = resolveIndex(a.indices().get(position), x.dims[kAxis]);
    bool isInside = true;
#pragma unroll
    for (int axis = 0; axis < x.kRank; ++axis) {
        isInside = isInside && position[axis] >= 0 && position[axis] < x.dims[axis];
    }
    return isInside ? x.address(position) : nullptr;
}

#endif
