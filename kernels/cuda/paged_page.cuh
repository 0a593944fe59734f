// A warp's attention to one page of 16 keys on tensor cores. The page goes straight from memory into registers, and
// features are summed and produced in the order in which 16-byte loads bring them.
#pragma once

#include "paged.cuh"
#include "tensor_core.cuh"

template <typename Combine>
__device__ float acrossRow(float number, Combine combine) {
    number = combine(number, __shfl_xor_sync(kWholeWarp, number, 1));
    return combine(number, __shfl_xor_sync(kWholeWarp, number, 2));
}

/// Of a lane's four in a page.
__device__ inline int keyOf(int own) { return own / 2 * 8 + lane() % 4 * 2 + own % 2; }

/// A lane's part of a page.
struct Page {
    Pack<unsigned, 4> keys[kFeatures / 16];
    Pack<unsigned, 4> values[kFeatures / 64][4];

    __device__ static Pack<unsigned, 4> wordsAt(Element const* from) {
        return loadPack<4>(reinterpret_cast<unsigned const*>(from));
    }
    __device__ void loadKeys(Element const* page) {
#pragma unroll
        for (int item = 0; item < kFeatures / 16; ++item) {
            keys[item] = wordsAt(page + (item % 2 * 8 + lane() / 4) * kFeatures + item / 2 * 32 + lane() % 4 * 8);
        }
    }
    __device__ void loadValues(Element const* page) {
#pragma unroll
        for (int item = 0; item < kFeatures / 16; ++item) {
            values[item / 4][item % 4] =
                wordsAt(page + kValuesOffset + keyOf(item % 4) * kFeatures + item / 4 * 64 + lane() / 4 * 8);
        }
    }
    __device__ void load(Element const* page) {
        loadKeys(page);
        loadValues(page);
    }

    /// They may hold NaN, which a weight of zero would not hide.
    __device__ void clearUnseenValues(int start, Stretch seen) {
        if (!seen.has(start) || !seen.has(start + 15)) {
#pragma unroll
            for (int item = 0; item < kFeatures / 16; ++item) {
                if (!seen.has(start + keyOf(item % 4))) {
                    values[item / 4][item % 4] = {};
                }
            }
        }
    }
};

/// A lane's one or two rows, of the warp's 8 or 16.
template <int kCount>
struct Rows {
    Pack<unsigned, 4> queries[2][kFeatures / 32] = {};
    Stretch seen[kCount] = {};
    float greatest[2] = {-infinity(), -infinity()};
    float totals[kCount] = {};
    /// Column c of tile t is feature t / 8 * 64 + c * 8 + t % 8. With one row, two tiles share a product's registers.
    Fragment<kFeatures * kCount / 2> mixed = {};

    __device__ float& mixedAt(int tile, int row, int column) {
        return kCount == 2 ? mixed[tile][row * 2 + column] : mixed[tile / 2][tile % 2 * 2 + column];
    }

    __device__ void takeQuery(int row, Arguments const& a, Index token, Index head) {
#pragma unroll
        for (int part = 0; part < kFeatures / 32; ++part) {
            auto const query = convertPack<Element>(a.q().load<8>(token, head, part * 32 + lane() % 4 * 8));
            memcpy(&queries[row][part], &query, sizeof query);
        }
    }

    /// `start` is the position of the page's first key, and `keys` are those that any row sees. Unless `next` is null,
    /// that page takes the place of this one, each part as soon as it is free.
    __device__ void attend(Page& page, int start, Stretch keys, Element const* next = nullptr) {
        Fragment<16> scores = {};
#pragma unroll
        for (int item = 0; item < kFeatures / 16; ++item) {
            auto const& key = page.keys[item];
            auto const& upper = queries[0][item / 2];
            auto const& lower = queries[1][item / 2];
            multiplyAdd<Element>(scores[item % 2], {upper[0], lower[0], upper[1], lower[1]}, key[0], key[1]);
            multiplyAdd<Element>(scores[item % 2], {upper[2], lower[2], upper[3], lower[3]}, key[2], key[3]);
        }
        if (next != nullptr) {
            page.loadKeys(next);
        }
        Operand16 weights = {};
#pragma unroll
        for (int row = 0; row < kCount; ++row) {
            weigh(row, scores, start, weights);
        }
        page.clearUnseenValues(start, keys);
        Operand16 const ofTile[2] = {{weights[0], weights[1], weights[2], weights[3]}, {0, weights[0], 0, weights[2]}};
#pragma unroll
        for (int tile = 0; tile < kFeatures / 8; ++tile) {
            auto const pairOf = [&](int key) {
                return __byte_perm(page.values[tile / 8][key][tile % 8 / 2],
                                   page.values[tile / 8][key + 1][tile % 8 / 2], tile % 2 == 0 ? 0x5410 : 0x7632);
            };
            multiplyAdd<Element>(mixed[tile * kCount / 2], ofTile[kCount == 1 ? tile % 2 : 0], pairOf(0), pairOf(2));
        }
        if (next != nullptr) {
            page.loadValues(next);
        }
    }

    /// All lanes call it.
    __device__ float totalOf(int row) const {
        return acrossRow(totals[row], [](float left, float right) { return left + right; });
    }

    /// Calls put(feature, sums) for the lane's part of a row, eight features at a time.
    template <typename Put>
    __device__ void giveMixed(int row, Put put) {
#pragma unroll
        for (int part = 0; part < kFeatures / 32; ++part) {
            Pack<float, 8> features;
#pragma unroll
            for (int index = 0; index < 8; ++index) {
                features[index] = mixedAt(part / 2 * 8 + index, row, part % 2);
            }
            put(part / 2 * 64 + (lane() % 4 * 2 + part % 2) * 8, features);
        }
    }

private:
    __device__ void weigh(int row, Fragment<16> const& scores, int start, Operand16& weights) {
        float own[4];
        float highest = greatest[row];
#pragma unroll
        for (int key = 0; key < 4; ++key) {
            float const score = scores[key / 2][row * 2 + key % 2] * float(kScoreScale * kLog2E);
            own[key] = seen[row].has(start + keyOf(key)) ? score : -infinity();
            highest = fmaxf(highest, own[key]);
        }
        highest = acrossRow(highest, [](float left, float right) { return fmaxf(left, right); });
        float const kept = exp2f(greatest[row] - shiftFor(highest));
        greatest[row] = highest;
        totals[row] *= kept;
#pragma unroll
        for (float& weight : own) {
            weight = exp2f(weight - shiftFor(highest));
            totals[row] += weight;
        }
        weights[row] = narrowPair<Element>(own[0], own[1]);
        weights[row + 2] = narrowPair<Element>(own[2], own[3]);
#pragma unroll
        for (int item = 0; item < kFeatures / 4; ++item) {
            mixedAt(item / 2, row, item % 2) *= kept;
        }
    }
};
