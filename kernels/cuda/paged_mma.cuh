// Paged attention on the tensor cores of any GPU, in which each warp works by itself.
//
// A warp's 16 rows are the heads of one group, so each key is read once. Where that leaves room, they are also those of
// the next tokens of a run, whose own warps then have nothing to do. Bound by memory when decoding, and for a prompt by
// reading pages from L2.
#pragma once

#include "paged_page.cuh"

KILN_KERNEL(paged_mma) {
    beginKernel();
    Pack<Index, 3> const at = unflatten(Index(blockIdx.x) * (kThreads / kWarpSize) + warpNumber(), a.warps());
    Index const token = at[0];
    if (token >= a.warps()[0] || continuesRun(a, token)) {
        return;
    }
    int length = 1;
    while (continuesRun(a, token + length)) {
        ++length;
    }
    int const sequence = a.sequences().get(token);
    int const position = a.positions().get(token);
    auto const offsetOf = [](int row) { return (row * 8 + lane() / 4) / int(kGroupHeads); };
    auto const headOf = [&](int row) { return at[1] * int(kGroupHeads) + (row * 8 + lane() / 4) % int(kGroupHeads); };

    Rows<2> rows;
#pragma unroll
    for (int row = 0; row < 2; ++row) {
        if (offsetOf(row) < length) {
            rows.seen[row] = keysSeenFrom(position + offsetOf(row));
            rows.takeQuery(row, a, token + offsetOf(row), headOf(row));
        }
    }
    Stretch const keys = checkedKeys(a, sequence, position, position + length - 1);
    Stretch const pages = pagesOfSplit(keys, at[2], a.warps()[2]);
    for (int number = pages.first; number < pages.end; ++number) {
        if (Element const* const start = keysOf(a, sequence, number, at[1])) {
            Page page;
            page.load(start);
            rows.attend(page, number * 16, keys);
        }
    }

#pragma unroll
    for (int row = 0; row < 2; ++row) {
        float const total = rows.totalOf(row);
        bool const exists = offsetOf(row) < length;
        if (exists && lane() % 4 == 0) {
            storePack(a.totals().address(token + offsetOf(row), headOf(row), at[2], 0),
                      Pack<float, 2>{{rows.greatest[row], total}});
        }
        if (exists && total != 0) {
            rows.giveMixed(row, [&](int feature, Pack<float, 8> const& sums) {
                storePack(a.parts().address(token + offsetOf(row), headOf(row), at[2], feature), sums);
            });
        }
    }
}
