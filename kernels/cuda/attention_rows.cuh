// What every kernel for attention does with a warp's 16 queries, apart from the products: masks and the output.
#pragma once

#include "attention_softmax.cuh"

/// What one warp works on, and its results so far.
struct QueryRows {
    Arguments const& a;
    Index batch;
    Index head;
    Index firstQuery;
    RunningSoftmax softmax;

    template <int kKeys>
    __device__ void hideUnseen(Fragment<kKeys>& scores, Index firstKey) const {
        if (firstKey + kKeys <= a.keys() && (!kCausal || firstKey + kKeys - 1 <= firstQuery)) {
            return;
        }
#pragma unroll
        for (int index = 0; index < kKeys / 2; ++index) {
            Index const query = firstQuery + lane() / 4 + index / 2 % 2 * 8;
            Index const end = kCausal ? min(a.keys(), query + 1) : a.keys();
            if (index / 4 * 8 + index % 2 >= end - firstKey - lane() % 4 * 2) {
                scores[index / 4][index % 4] = -infinity();
            }
        }
    }

    template <typename T, int kWidth>
    __device__ void finish(Pack<T, kWidth> const& values, Index query, int column) const {
        a.y().store(a.epilogue<kWidth>(batch, query, head, column)(values), batch, query, head, column);
    }

    /// Passes the rows through the warp's own part of `tile`, so that they leave 16 bytes at a time.
    template <typename Stored>
    __device__ void storeInChunks(OutputTile tile) const {
        // The warp's queries lay there.
        __syncwarp();
#pragma unroll
        for (int pair = 0; pair < kValueSize / 4; ++pair) {
            float const* const sum = softmax.sums[pair / 2] + pair % 2 * 2;
            reinterpret_cast<unsigned*>(tile.at(lane() / 4 + pair % 2 * 8, pair / 2))[lane() % 4] =
                narrowPair<Stored>(sum[0], sum[1]);
        }
        __syncwarp();
        constexpr int kRowChunks = kValueSize / 8;
#pragma unroll
        for (int first = 0; first < 16 * kRowChunks; first += kWarpSize) {
            int const row = (first + lane()) / kRowChunks;
            int const chunk = (first + lane()) % kRowChunks;
            if (row < 16 && firstQuery + row < a.queries()) {
                auto const values = loadPack<8>(reinterpret_cast<Stored const*>(tile.at(row, chunk)));
                if constexpr (kHasEpilogue || kIsFloat8) {
                    finish(values, firstQuery + row, chunk * 8);
                } else {
                    storePack(reinterpret_cast<Stored*>(a.y().address(batch, firstQuery + row, head, chunk * 8)),
                              values);
                }
            }
        }
    }

    __device__ void storeFromRegisters() const {
        constexpr int kWidth = kValueSize % 2 == 0 ? 2 : 1;
#pragma unroll
        for (int index = 0; index < kValueColumns / 2; index += kWidth) {
            Index const query = firstQuery + lane() / 4 + index / 2 % 2 * 8;
            int const column = index / 4 * 8 + lane() % 4 * 2 + index % 2;
            if (query < a.queries() && column < kValueSize) {
                Pack<float, kWidth> part;
                memcpy(&part, &softmax.sums[index / 4][index % 4], sizeof part);
                finish(part, query, column);
            }
        }
    }

    template <typename Stored>
    __device__ void store(OutputTile tile) const {
        if constexpr (kIsFloat8) {
            storeInChunks<Float16>(tile);
        } else if constexpr (kHasEpilogue && kIs16Bit<Element> && kValueSize % 8 == 0) {
            storeInChunks<Element>(tile);
        } else if constexpr (kIs16Bit<Stored> && kIs16Bit<Element> && kValueSize % 8 == 0) {
            storeInChunks<Stored>(tile);
        } else {
            storeFromRegisters();
        }
    }
};

/// A lane's part of the mask for some keys. kMaskRows is 1 where it is the same for all queries, else 2.
template <int kKeys>
struct MaskPart {
    float terms[kKeys / 8][2 * kMaskRows];

    __device__ void load(QueryRows const& rows, Index firstKey) {
#pragma unroll
        for (int row = 0; row < kMaskRows; ++row) {
            Index const line = min(rows.firstQuery + lane() / 4 + row * 8, rows.a.queries() - 1);
#pragma unroll
            for (int column = 0; column < kKeys / 4; column += kMaskWidth) {
                Index const at = firstKey + lane() % 4 * 2 + column / 2 * 8 + column % 2;
                Pack<float, kMaskWidth> part{};
                if (at < rows.a.keys()) {
                    part = convertPack<float>(rows.a.mask().template load<kMaskWidth>(rows.batch, rows.head, line, at));
                }
                memcpy(&terms[column / 2][row * 2 + column % 2], &part, sizeof part);
            }
        }
    }

    /// Scales the scores of its first kUsed keys, and adds to them.
    template <int kUsed>
    __device__ void apply(float (*scores)[4]) const {
#pragma unroll
        for (int index = 0; index < kUsed / 2; ++index) {
            float& score = scores[index / 4][index % 4];
            float const term = kHasMask ? terms[index / 4][index % (2 * kMaskRows)] : 0;
            score = kMaskReplaces && term <= float(kReplacingMask) ? term : fmaf(score, kScale, term);
        }
    }
};
