// A thread gives one element of the output, in its memory order. Bound by memory and index arithmetic.
#pragma once

#include "kiln/ops/movement.h"

/// `place` counts from the first element that cropping leaves, of `length`. -1 for the fill value.
__device__ inline Index sourceOf(Index place, Index length) {
    if (place >= 0 && place < length) {
        return place;
    }
    if (kMode == kConstant || length <= 0) {
        return -1;
    }
    if (kMode == kEdge || length == 1) {
        return place < 0 ? 0 : length - 1;
    }
    Index const period = kMode == kWrap ? length : 2 * length - 2;
    Index const phase = opModulo(place, period);
    return phase < length ? phase : period - phase;
}

KILN_KERNEL(pad) {
    beginKernel();
    auto const y = a.y();
    if (globalThread() >= y.count()) {
        return;
    }
    auto const output = unflatten(globalThread(), y.dims);
    auto input = output;
    bool isData = true;
#pragma unroll
    for (int axis = 0; axis < y.kRank; ++axis) {
        Index const source = sourceOf(output[axis] - a.added()[axis], a.kept()[axis]);
        isData = isData && source >= 0;
        input[axis] = source + a.cropped()[axis];
    }
    y.set(isData ? a.x().get(input) : a.fill().get(0), output);
}
