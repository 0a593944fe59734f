// Indices that come from tensors. None of them can lead outside the tensor that it indexes.
#pragma once

/// A negative index counts from the end. -1 for one that is out of range.
__device__ inline Index resolveIndex(Int64 index, Index length) {
    return index < -Int64(length) || index >= length ? -1 : Index(index < 0 ? index + length : index);
}
