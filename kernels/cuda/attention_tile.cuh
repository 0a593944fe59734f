// Tiles of queries, keys and values in shared memory.
//
// A tile is cut into panels whose rows are 128 bytes long and swizzled().
#pragma once

#include "tensor_core.cuh"

constexpr int kChunk = 16 / sizeof(Element);
constexpr bool kIsFloat8 = kSame<Element, Float8>;

template <int kRows, int kColumns, int kElementBytes = sizeof(Element)>
struct Tile {
    static constexpr int kChunks = kColumns * kElementBytes / 16;
    static constexpr int kPanels = (kChunks + 7) / 8;
    static constexpr int kPanelBytes = kRows * 128;
    static constexpr int kBytes = kPanels * kPanelBytes;

    char* base;

    __device__ char* at(int row, int chunk) const { return base + chunk / 8 * kPanelBytes + swizzled<128>(row, chunk); }
    /// The same tile from a later row on, which is a multiple of 8.
    __device__ Tile from(int row) const { return {base + row * 128}; }

    /// The whole block starts to copy `rows` tokens of one head, from `first` on. The rest of the tile becomes zero.
    template <int kWidth, typename Source>
    __device__ void load(Source source, Index batch, Index head, Index first, Index rows) const {
        constexpr int kRowsAtOnce = kThreads / 8;
        static_assert(kRows % kRowsAtOnce == 0);
        int const row = threadIdx.x / 8;
#pragma unroll
        for (int part = 0; part < kPanels * kRows; part += kRowsAtOnce) {
            int const chunk = part / kRows * 8 + threadIdx.x % 8;
            int const below = row + part % kRows;
            char* const to = at(row, threadIdx.x % 8) + part * 128;
            if (chunk >= kChunks) {
                continue;
            }
            if constexpr (kAligned) {
                copyChunk(to, source.address(batch, first + below, head, chunk * kChunk),
                          below < rows && chunk * kChunk < kWidth);
            } else {
#pragma unroll 1
                for (int index = 0, column = chunk * kChunk; index < kChunk; ++index, ++column) {
                    reinterpret_cast<Element*>(to)[index] = below < rows && column < kWidth
                                                                ? *source.address(batch, first + below, head, column)
                                                                : Element();
                }
            }
        }
    }
};

constexpr int kBlockQueries = 16 * kQueryWarps;
constexpr int kStageKeys = kWarpKeys * kKeyWarps;

using QueryTile = Tile<kBlockQueries, kHeadColumns>;
using KeyTile = Tile<kStageKeys, kHeadColumns>;
using ValueTile = Tile<kStageKeys, kValueColumns>;
using OutputTile = Tile<kBlockQueries, kValueColumns, kIsFloat8 ? 2 : sizeof(Element)>;

/// The result of one product is, narrowed, laid out as the left operand of the next.
template <int kKeys>
__device__ inline void narrow(Fragment<kKeys> const& weights, Operand16 (&narrowed)[kKeys / 16]) {
#pragma unroll
    for (int eight = 0; eight < kKeys / 8; ++eight) {
        narrowed[eight / 2][eight % 2 * 2] = narrowPair<Element>(weights[eight][0], weights[eight][1]);
        narrowed[eight / 2][eight % 2 * 2 + 1] = narrowPair<Element>(weights[eight][2], weights[eight][3]);
    }
}

/// Likewise in FP8, where that holds once the values are in the order of attention_float8.cuh.
template <int kKeys>
__device__ inline void narrow(Fragment<kKeys> const& weights, Operand16 (&narrowed)[kKeys / 32]) {
#pragma unroll
    for (int word = 0; word < kKeys / 8; ++word) {
        float const* const first = weights[word / 2 * 2] + word % 2 * 2;
        float const* const second = weights[word / 2 * 2 + 1] + word % 2 * 2;
        auto const bytes = convertPack<Float8>(Pack<float, 4>{{first[0], first[1], second[0], second[1]}});
        memcpy(&narrowed[word / 4][word % 4], &bytes, sizeof bytes);
    }
}
