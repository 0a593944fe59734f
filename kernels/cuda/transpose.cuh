// A copy between layouts whose contiguous axes differ. The input is contiguous along the columns and the
// output along the rows; a block passes a 64 x 64 tile through shared memory, with packs on both sides.
// Bound by memory.
#pragma once

KILN_KERNEL(transpose) {
    using Stored = decltype(a.y())::Stored;
    // An odd number of words in a row spreads a column over the banks.
    __shared__ Stored tile[kTile][kTile + (sizeof(Stored) < 4 ? 4 / sizeof(Stored) : 1)];
    beginKernel();
    Pack<Index, 3> const block = unflatten(Index(blockIdx.x), a.tiles());
    Index const firstRow = block[1] * kTile;
    Index const firstColumn = block[2] * kTile;

    constexpr int kReads = kTile * kTile / kReadWidth / kThreads;
    Pack<decltype(a.x())::Stored, kReadWidth> packs[kReads] = {};
    auto const readAt = [](int turn) { return (turn * kThreads + int(threadIdx.x)) * kReadWidth; };
#pragma unroll
    for (int turn = 0; turn < kReads; ++turn) {
        Index const row = firstRow + readAt(turn) / kTile;
        Index const column = firstColumn + readAt(turn) % kTile;
        if (row < a.rows() && column < a.columns()) {
            packs[turn] = a.x().load<kReadWidth>(block[0], row, column);
        }
    }
#pragma unroll
    for (int turn = 0; turn < kReads; ++turn) {
        auto const narrowed = a.y().narrow(packs[turn]);
#pragma unroll
        for (int lane = 0; lane < kReadWidth; ++lane) {
            tile[readAt(turn) / kTile][readAt(turn) % kTile + lane] = narrowed[lane];
        }
    }
    __syncthreads();

#pragma unroll
    for (int turn = 0; turn < kTile * kTile / kWriteWidth / kThreads; ++turn) {
        int const at = (turn * kThreads + threadIdx.x) * kWriteWidth;
        if (firstRow + at % kTile < a.rows() && firstColumn + at / kTile < a.columns()) {
            Pack<Stored, kWriteWidth> pack;
#pragma unroll
            for (int lane = 0; lane < kWriteWidth; ++lane) {
                pack[lane] = tile[at % kTile + lane][at / kTile];
            }
            a.y().store(pack, block[0], firstColumn + at / kTile, firstRow + at % kTile);
        }
    }
}
