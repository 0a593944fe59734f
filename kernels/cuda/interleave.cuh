// A transpose with only a few rows, such as the three planes of an image. A thread reads a pack from each
// row and writes them interleaved, without shared memory. Bound by memory.
#pragma once

KILN_KERNEL(interleave) {
    beginKernel();
    Index const packs = a.columns() / kWidth;
    if (globalThread() >= a.batches() * packs) {
        return;
    }
    Index const batch = globalThread() / packs;
    Index const column = globalThread() % packs * kWidth;
    decltype(a.x().load<kWidth>(0, 0, 0)) rows[kRows];
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
        rows[row] = a.x().load<kWidth>(batch, row, column);
    }
#pragma unroll
    for (int first = 0; first < kRows * kWidth; first += kWidth) {
        auto mixed = rows[0];
#pragma unroll
        for (int lane = 0; lane < kWidth; ++lane) {
            mixed[lane] = rows[(first + lane) % kRows][(first + lane) / kRows];
        }
        a.y().store(mixed, batch, column * kRows + first);
    }
}
