// Paged attention on tensor cores, a page of 16 keys at a time, which goes straight from memory into registers.
//
// A warp's 16 rows are the heads of one group, so each key is read once. Where that leaves room, they are also those of
// the next tokens of a prompt, whose own warps then have nothing to do. Features are summed and produced in the order
// in which 16-byte loads bring them. Bound by memory when decoding, and for a prompt by reading pages from L2.
#pragma once

#include "paged.cuh"
#include "tensor_core.cuh"

constexpr int kRunTokens = 16 / kGroupHeads;

__device__ inline bool continuesRun(Arguments const& a, Index token) {
    return token % kRunTokens != 0 && token < a.warps()[0] && a.positions().get(token) > 0 &&
           a.positions().get(token) - 1 == a.positions().get(token - 1) &&
           a.sequences().get(token) == a.sequences().get(token - 1);
}

template <typename Combine>
__device__ float acrossRow(float number, Combine combine) {
    number = combine(number, __shfl_xor_sync(kWholeWarp, number, 1));
    return combine(number, __shfl_xor_sync(kWholeWarp, number, 2));
}

/// A lane's two rows.
struct Rows {
    Pack<unsigned, 4> queries[2][kFeatures / 32] = {};
    Stretch seen[2] = {};
    float greatest[2] = {-infinity(), -infinity()};
    float totals[2] = {};
    /// Column c of tile t is feature t / 8 * 64 + c * 8 + t % 8.
    Fragment<kFeatures> mixed = {};
};

__device__ inline Pack<unsigned, 4> loadWords(Element const* from) {
    return loadPack<4>(reinterpret_cast<unsigned const*>(from));
}

/// `start` is the position of the page's first key, and `keys` are those that any row sees.
__device__ inline void attendToPage(Rows& rows, Element const* page, int start, Stretch keys) {
    auto const keyOf = [](int own) { return own / 2 * 8 + lane() % 4 * 2 + own % 2; };
    Pack<unsigned, 4> values[kFeatures / 64][4] = {};
#pragma unroll
    for (int item = 0; item < kFeatures / 16; ++item) {
        // The others may hold NaN, which a weight of zero would not hide.
        if (keys.has(start + keyOf(item % 4))) {
            values[item / 4][item % 4] =
                loadWords(page + kValuesOffset + keyOf(item % 4) * kFeatures + item / 4 * 64 + lane() / 4 * 8);
        }
    }
    Fragment<16> scores = {};
#pragma unroll
    for (int item = 0; item < kFeatures / 16; ++item) {
        auto const key = loadWords(page + (item % 2 * 8 + lane() / 4) * kFeatures + item / 2 * 32 + lane() % 4 * 8);
        auto const& upper = rows.queries[0][item / 2];
        auto const& lower = rows.queries[1][item / 2];
        multiplyAdd<Element>(scores[item % 2], {upper[0], lower[0], upper[1], lower[1]}, key[0], key[1]);
        multiplyAdd<Element>(scores[item % 2], {upper[2], lower[2], upper[3], lower[3]}, key[2], key[3]);
    }

    Operand16 weights;
#pragma unroll
    for (int row = 0; row < 2; ++row) {
        float own[4];
        float greatest = rows.greatest[row];
#pragma unroll
        for (int key = 0; key < 4; ++key) {
            float const score = scores[key / 2][row * 2 + key % 2] * float(kScale * kLog2E);
            own[key] = rows.seen[row].has(start + keyOf(key)) ? score : -infinity();
            greatest = fmaxf(greatest, own[key]);
        }
        greatest = acrossRow(greatest, [](float left, float right) { return fmaxf(left, right); });
        float const kept = exp2f(rows.greatest[row] - shiftFor(greatest));
        rows.greatest[row] = greatest;
        rows.totals[row] *= kept;
#pragma unroll
        for (float& weight : own) {
            weight = exp2f(weight - shiftFor(greatest));
            rows.totals[row] += weight;
        }
        weights[row] = narrowPair<Element>(own[0], own[1]);
        weights[row + 2] = narrowPair<Element>(own[2], own[3]);
#pragma unroll
        for (auto& tile : rows.mixed) {
            tile[row * 2] *= kept;
            tile[row * 2 + 1] *= kept;
        }
    }
#pragma unroll
    for (int tile = 0; tile < kFeatures / 8; ++tile) {
        auto const pairOf = [&](int key) {
            return __byte_perm(values[tile / 8][key][tile % 8 / 2], values[tile / 8][key + 1][tile % 8 / 2],
                               tile % 2 == 0 ? 0x5410 : 0x7632);
        };
        multiplyAdd<Element>(rows.mixed[tile], weights, pairOf(0), pairOf(2));
    }
}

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

    Rows rows;
#pragma unroll
    for (int row = 0; row < 2; ++row) {
        if (offsetOf(row) < length) {
            rows.seen[row] = keysSeenFrom(position + offsetOf(row));
#pragma unroll
            for (int part = 0; part < kFeatures / 32; ++part) {
                auto const query =
                    convertPack<Element>(a.q().load<8>(token + offsetOf(row), headOf(row), part * 32 + lane() % 4 * 8));
                memcpy(&rows.queries[row][part], &query, sizeof query);
            }
        }
    }
    Stretch const keys = checkedKeys(a, sequence, position, position + length - 1);
    Stretch const pages = pagesOfSplit(keys, at[2], a.warps()[2]);
    for (int number = pages.first; number < pages.end; ++number) {
        if (Element const* const page = keysOf(a, sequence, number, at[1])) {
            attendToPage(rows, page, number * 16, keys);
        }
    }

#pragma unroll
    for (int row = 0; row < 2; ++row) {
        float const total = acrossRow(rows.totals[row], [](float left, float right) { return left + right; });
        bool const exists = offsetOf(row) < length;
        if (exists && lane() % 4 == 0) {
            storePack(a.totals().address(token + offsetOf(row), headOf(row), at[2], 0),
                      Pack<float, 2>{{rows.greatest[row], total}});
        }
#pragma unroll
        for (int part = 0; part < kFeatures / 32; ++part) {
            Pack<float, 8> features;
#pragma unroll
            for (int index = 0; index < 8; ++index) {
                features[index] = rows.mixed[part / 2 * 8 + index][row * 2 + part % 2];
            }
            if (exists && total != 0) {
                storePack(a.parts().address(token + offsetOf(row), headOf(row), at[2],
                                            part / 2 * 64 + (lane() % 4 * 2 + part % 2) * 8),
                          features);
            }
        }
    }
}
