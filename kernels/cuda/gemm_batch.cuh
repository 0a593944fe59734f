// What gemm_wgmma.cuh needs for a batch of products, both of whose factors come through tensor maps.
//
// The maps spend their axes on the items, so they cannot permute the columns as packing does. The epilogue's lanes
// trade their sums instead. A transposed factor stays so in shared memory, where the tensor cores can read it either
// way.
#pragma once

#include "tma.cuh"
#include "warpgroup.cuh"

/// One step of kTileLines rows or columns in shared memory. Transposed, it is boxes of kBoxLines with a row for each
/// element of the depth.
template <bool kIsTransposed, int kTileLines, int kBoxLines>
struct FactorTile {
    static constexpr int kRowBytes = kIsTransposed ? kBoxLines * sizeof(Element) : kStepBytes;
    static constexpr int kBoxBytes = kBoxLines * kStepBytes;
    using Place = Panel<kRowBytes>;

    __device__ static Place at(char const* start) { return kIsTransposed ? Place(start, kBoxBytes) : Place(start); }
    __device__ static Place deeper(Place place, int bytes) {
        return place.moved(kIsTransposed ? bytes / sizeof(Element) * kRowBytes : bytes);
    }

    /// `ownItems` has a 1 for each axis along which the factor is broadcast.
    __device__ static void load(char* to, TensorMap const& map, Pack<Index, 3> item, Pack<Index, 3> ownItems, int line,
                                int depth, Barrier& barrier) {
        Pack<int, 3> const own{{int(min(item[0], ownItems[0] - 1)), int(min(item[1], ownItems[1] - 1)),
                                int(min(item[2], ownItems[2] - 1))}};
#pragma unroll
        for (int first = 0; first < kTileLines; first += kBoxLines) {
            copyItemBox(to + first * kStepBytes, map, own, kIsTransposed ? depth : line + first,
                        kIsTransposed ? line + first : depth, barrier);
        }
    }
};
