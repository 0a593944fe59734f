// A thread gives one element of the row-major output. Bound by its taps' scattered reads.
#pragma once

#include "filter.cuh"

/// The coordinate that stands in for one beyond the border; -1 for zero.
__device__ inline Index withinBorder(Int64 index, Int64 length) {
    if (index >= 0 && index < length) {
        return Index(index);
    }
    if (kBorder == kZeros || length == 0) {
        return -1;
    }
    if (kBorder == kClamp || length == 1) {
        return Index(index < 0 ? 0 : length - 1);
    }
    Int64 const period = kAlignsCorners ? 2 * length - 2 : 2 * length;
    Int64 const phase = opModulo(index, period);
    return Index(phase < length ? phase : period - phase - (kAlignsCorners ? 0 : 1));
}

KILN_KERNEL(grid_sample) {
    beginKernel();
    auto const x = a.x();
    auto const y = a.y();
    constexpr int kRank = decltype(x)::kRank;
    if (globalThread() >= y.count()) {
        return;
    }
    auto const output = unflatten(globalThread(), y.dims);
    auto point = output;
#pragma unroll
    for (int axis = 2; axis < kRank; ++axis) {
        point[axis - 1] = output[axis];
    }
    Pack<Filter, kRank> filters;
#pragma unroll
    for (int axis = 2; axis < kRank; ++axis) {
        point[kRank - 1] = kRank - 1 - axis;
        double const fraction = (double(a.grid().get(point)) + 1) / 2;
        double const length = x.dims[axis];
        double const coordinate = bounded(kAlignsCorners ? fraction * (length - 1) : __dmul_rn(fraction, length) - 0.5);
        filters[axis] =
            kInterpolation == kNearest ? Filter::point(Int64(rint(coordinate))) : Filter::around(coordinate, 1);
    }
    Accumulator sum = 0;
    forEachTap<2, -1>(
        filters, output, 1, [&](int axis, Int64 index) { return withinBorder(index, x.dims[axis]); },
        [&](auto const& input, Accumulator weight) { sum += weight * x.get(input); });
    y.set(sum, output);
}
