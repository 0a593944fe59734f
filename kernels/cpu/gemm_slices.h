// What the products over panels share: they sum a slice of the depth at a time, in tiles of rows.
#pragma once

#include "kernels/cpu/result.h"

namespace kiln::cpu {

constexpr int kTileRows = 6;

/// Each slice adds to the sums of those before it, and only the last is clamped.
inline Destination forSlice(Destination to, int64_t index, int64_t slices) {
    if (index > 0) {
        to.bias = nullptr;
        to.residual = to.data;
    }
    if (index + 1 < slices) {
        to.low = -INFINITY;
        to.high = INFINITY;
    }
    return to;
}

/// The part of the next slice that a tile fetches while it works.
struct Prefetch {
    char const* upcoming;
    /// In bytes, for each pair of steps.
    int64_t step;
};

/// Calls body(rows, prefetch) for each tile. They share the rows evenly: one of fewer than four would wait for its own
/// sums. They also share the fetching of the `upcoming` slice, which has `steps` of `stepBytes` each.
template <typename Body>
[[gnu::always_inline]] inline void forTiles(int64_t rows, void const* upcoming, int64_t steps, int64_t stepBytes,
                                            Body const& body) {
    int64_t const tiles = divideUp(rows, kTileRows);
    int64_t const height = rows / tiles;
    int64_t const tallerTiles = rows % tiles;
    Prefetch prefetch{static_cast<char const*>(upcoming), std::min<int64_t>(divideUp(2 * stepBytes, tiles), 64)};
    for (int64_t tile = 0, row = 0; tile < tiles; ++tile) {
        Range const own{row, row + height + (tile < tallerTiles ? 1 : 0)};
        body(own, prefetch);
        row = own.last;
        prefetch.upcoming += prefetch.step * (steps / 2);
    }
}

/// For a tile whose columns do not fill its vectors: store(destination) writes whole rows of a buffer instead.
template <int kRows, int64_t kWidth, typename Store>
void storeRagged(Destination const& to, int64_t rows, int64_t columns, Store const& store) {
    float buffer[kRows][kWidth] = {};
    float bias[kWidth] = {};
    if (to.bias != nullptr) {
        std::copy_n(to.bias, columns, bias);
    }
    for (int64_t line = 0; to.residual != nullptr && line < rows; ++line) {
        std::copy_n(to.residual + line * to.rowStride, columns, buffer[line]);
    }
    store(Destination{buffer[0], kWidth, bias, buffer[0], to.low, to.high});
    for (int64_t line = 0; line < rows; ++line) {
        std::copy_n(buffer[line], columns, to.data + line * to.rowStride);
    }
}

} // namespace kiln::cpu
