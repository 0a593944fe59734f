// Where a tile of kTileColumns columns lies among the groups of a tiled product. No tile has columns of two groups.
#pragma once

struct ColumnTile {
    static constexpr int kGroupTiles = kColumnTiles / kGroups;

    int group;
    /// Within the group.
    int offset;

    __device__ explicit ColumnTile(int number)
        : group(kGroups > 1 ? number / kGroupTiles : 0), offset((number - group * kGroupTiles) * kTileColumns) {}

    __device__ Index firstColumn() const { return Index(group) * kGroupColumns + offset; }
    __device__ Index endOfGroup() const { return Index(group + 1) * kGroupColumns; }

    /// Its part of the packed panel `number`.
    __device__ char const* weights(Arguments const& a, int number) const {
        return reinterpret_cast<char const*>(a.weights().data) +
               (Int64(number) * kPackedColumns + group * (kPackedColumns / kGroups) + offset) * kStepBytes;
    }
};
