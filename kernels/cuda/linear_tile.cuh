// Which rows of weights make a tile of a linear node, and what becomes of their sums.
//
// A tile's upper and lower halves hold rows whose sums belong together: those of a gate and of what it opens
// (kIsPaired), or the two features that the rotary embedding turns (kWritesCache). Otherwise they follow each other.
#pragma once

#include "faults.cuh"

template <int kRows>
struct WeightTile {
    int number;

    __device__ static int matrixAt(int place) { return kIsPaired ? place / (kRows / 2) : 0; }

    /// The row of that matrix, which may lie past its end.
    __device__ int rowAt(int place) const {
        int const pair = number * (kRows / 2) + place % (kRows / 2);
        if constexpr (kWritesCache) {
            return (pair / int(kHalfHead) * 2 + place / (kRows / 2)) * int(kHalfHead) + pair % int(kHalfHead);
        } else {
            return kIsPaired ? pair : number * kRows + place;
        }
    }
};

/// `Fused` is Arguments, which has these members only with kWritesCache.
template <int kWidth, typename Fused>
__device__ auto headWriter(Fused const& a, Index token, int column) {
    int const head = column / int(2 * kHalfHead);
    int const feature = column % int(2 * kHalfHead);
    auto const cosines = convertPack<float>(a.cosines().template load<kWidth>(token, feature));
    auto const sines = convertPack<float>(a.sines().template load<kWidth>(token, feature));
    int const slot = a.slots().get(token);
    return [=, &a](Pack<float, kWidth> low, Pack<float, kWidth> high) {
        int const part = head >= kQueryHeads + kKeyHeads;
#pragma unroll
        for (int index = 0; index < kWidth; ++index) {
            float const turned = low[index] * cosines[index] - high[index] * sines[index];
            high[index] = part == 0 ? high[index] * cosines[index] + low[index] * sines[index] : high[index];
            low[index] = part == 0 ? turned : low[index];
        }
        Index const page = slot / int(kPageTokens);
        if (head < kQueryHeads) {
            a.queries().store(low, token, head, feature);
            a.queries().store(high, token, head, feature + int(kHalfHead));
        } else if (page >= a.cachePages()) {
            raiseFault(a.fault());
        } else if (slot >= 0) {
            int const group = head - int(kQueryHeads) - part * int(kKeyHeads);
            a.cache().store(low, page, part, group, slot % int(kPageTokens), feature);
            a.cache().store(high, page, part, group, slot % int(kPageTokens), feature + int(kHalfHead));
        }
    };
}

/// Starts to load all that the results need, and gives the function that takes a token's sums of kWidth rows from
/// `place` on in each half of the tile. It does nothing for a token or a row that does not exist.
template <int kWidth, int kRows, typename Fused>
__device__ auto finisherFor(Fused const& a, Index token, WeightTile<kRows> tile, int place) {
    using Sums = Pack<float, kWidth>;
    int const upper = tile.rowAt(place);
    int const lower = tile.rowAt(place + kRows / 2);
    bool const exists = token < a.tokens() && upper < kColumns;
    token = min(token, a.tokens() - 1);
    auto const ofUpper = a.template epilogue<kWidth>(token, min(upper, int(kColumns) - kWidth));
    auto const ofLower = a.template epilogue<kWidth>(token, min(lower, int(kColumns) - kWidth));
    if constexpr (kWritesCache) {
        return [=, write = headWriter<kWidth>(a, token, upper)](Sums const& above, Sums const& below) {
            if (exists) {
                write(convertPack<float>(ofUpper(above)), convertPack<float>(ofLower(below)));
            }
        };
    } else if constexpr (kIsPaired) {
        return [=, &a](Sums const& above, Sums const& below) {
            if (exists) {
                a.y().store(ofUpper(above, below), token, upper);
            }
        };
    } else {
        return [=, &a](Sums const& above, Sums const& below) {
            if (exists) {
                a.y().store(ofUpper(above), token, upper);
            }
            if (exists && lower < kColumns) {
                a.y().store(ofLower(below), token, lower);
            }
        };
    }
}
