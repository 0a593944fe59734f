// Copies each window of an image in any layout and type into one dense, aligned row, for a product whose rows cannot
// be fetched where they lie. A thread gathers 16 bytes of a row, in the weights' own order. Any prologue runs on
// the way. Bound by memory, and by the cache where windows overlap.
#pragma once

KILN_KERNEL(gemm_unfold) {
    constexpr int kWidth = 16 / sizeof(Element);
    auto const x = a.x();
    auto const rows = a.unfolded();
    Index const row = globalThread() / (rows.dims[1] / kWidth);
    Index const first = globalThread() % (rows.dims[1] / kWidth) * kWidth;
    beginKernel();
    if (row >= rows.dims[0]) {
        return;
    }
    auto const pixel = unflatten(row, a.pixels());
    decltype(a.prologue<kWidth>(0, 0)(Pack<decltype(x)::Stored, kWidth>())) values{};
#pragma unroll
    for (int index = 0; index < kWidth; ++index) {
        auto const tap = unflatten((first + index) % kTaps, a.window());
        Pack<Index, kAxes + 2> position{{pixel[0], (first + index) / kTaps}};
        bool exists = position[1] < x.dims[1];
#pragma unroll
        for (int axis = 0; axis < kAxes; ++axis) {
            position[axis + 2] = pixel[axis + 1] * a.strides()[axis] - a.pads()[axis] + tap[axis] * a.dilations()[axis];
            exists = exists && isWithin(position[axis + 2], x.dims[axis + 2]);
        }
        if (exists) {
            values[index] = a.prologue<1>(position[0], position[1])(splat<1>(*x.address(position)))[0];
        }
    }
    rows.store(values, {{row, first}});
}
