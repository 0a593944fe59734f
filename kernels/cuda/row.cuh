// A team's row, in packs of kWidth that its members take in turn. With kPacks > 0 each member loads that
// many once and keeps them in registers; with 0 the row is too long for that, and is read at every visit.
#pragma once

#include "team.cuh"

/// `visit(column, slot)` for this member's packs. `slot` counts the packs that are kept, and is else 0.
template <typename Visit>
__device__ void forEachPack(Index columns, Visit visit) {
    if constexpr (kPacks > 0) {
#pragma unroll
        for (int slot = 0; slot < kPacks; ++slot) {
            if (Index const column = (slot * kTeam + teamMember()) * kWidth; column < columns) {
                visit(column, slot);
            }
        }
    } else {
#pragma unroll 4
        for (Index column = teamMember() * kWidth; column < columns; column += kTeam * kWidth) {
            visit(column, 0);
        }
    }
}

/// What `load(column, slot)` gives for each of this member's packs.
template <typename Load>
class RowOf {
public:
    using Item = decltype((*static_cast<Load*>(nullptr))(Index(), 0));

    __device__ RowOf(Index columns, Load load) : mLoad(load) {
        if constexpr (kPacks > 0) {
            forEachPack(columns, [&](Index column, int slot) { mKept[slot] = load(column, slot); });
        }
    }

    /// For a `load` from memory, in a row of `length` columns that exists. Where the length is fixed, members past its
    /// end load its last pack: the compiler takes the result of a load with a condition apart, element by element.
    __device__ RowOf(Index columns, Index length, Load load) : mLoad(load) {
        if constexpr (kPacks > 0 && kHasFixedLength) {
#pragma unroll
            for (int slot = 0; slot < kPacks; ++slot) {
                mKept[slot] = load(min(Index((slot * kTeam + teamMember()) * kWidth), length - Index(kWidth)), slot);
            }
        } else if constexpr (kPacks > 0) {
            forEachPack(columns, [&](Index column, int slot) { mKept[slot] = load(column, slot); });
        }
    }

    __device__ Item operator()(Index column, int slot) const { return kPacks > 0 ? mKept[slot] : mLoad(column, slot); }

private:
    Load mLoad;
    Pack<Item, kPacks> mKept = {};
};

/// Calls `visit` with each of this member's elements.
template <typename Row, typename Visit>
__device__ void forEachElement(Index columns, Row const& row, Visit visit) {
    forEachPack(columns, [&](Index column, int slot) {
        auto const pack = row(column, slot);
#pragma unroll
        for (int lane = 0; lane < kWidth; ++lane) {
            visit(pack[lane]);
        }
    });
}
