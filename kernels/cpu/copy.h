// Copies between any strides and types.
//
// The innermost axis of the target and one other make a plane, which is cut into tiles that fit the L1 cache.
// Where the source runs along the other axis, 4-byte elements are transposed 4 x 4 in registers.
// Memory bandwidth bounds it, except between types, where the scalar conversion does.
#pragma once

#include "kernels/cpu/grid.h"

#include <kiln/abi/base.h>

namespace kiln::cpu {

/// Strides count elements.
struct Plane {
    Type type;
    int64_t rowStride;
    int64_t columnStride;
};

/// On the calling thread. Between types, the value goes through a double if either is floating.
void copyPlane(void const* from, Plane source, void* to, Plane target, int64_t rows, int64_t columns);

class StridedCopy {
public:
    /// Tensor 0 of `grid` is the source, and 1 the target.
    StridedCopy(Grid grid, Type from, Type to);

    void run(void const* from, void* to, int threads) const;

private:
    Grid mPlanes;
    Plane mSource;
    Plane mTarget;
    int64_t mRows;
    int64_t mColumns;
    int64_t mTileRows;
    int64_t mTileColumns;
};

} // namespace kiln::cpu
