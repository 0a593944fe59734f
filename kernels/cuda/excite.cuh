// Squeeze and excitation of a channels-last image, in tiles (image_tile.cuh). The first product is linear, so each
// block multiplies its own share of the means, and all blocks of an image share their kHidden sums just once. Each then
// needs only its slice of either weights, which it loads before the previous kernel ends. Bound by memory; a small
// image by latency.
#pragma once

#include "image_tile.cuh"

/// kRows rows of a matrix, from one of its elements on, times a vector of kDepth numbers. A team takes each row, in
/// packs of kPack.
template <int kRows, int kDepth, int kPack, typename Matrix>
class VectorProduct {
public:
    using Team = Teams<kRows, kDepth / kPack>;

    __device__ VectorProduct(Matrix matrix, Index firstRow, Index firstColumn)
        : mMatrix(matrix), mRow(firstRow + Team::existingNumber()), mColumn(firstColumn) {
        // Without a condition: see Tile::loadable().
#pragma unroll
        for (int turn = 0; kIsKept && turn < Team::kTurns; ++turn) {
            mKept[turn] = load(min(Team::itemAt(turn), kDepth / kPack - 1));
        }
    }

    /// All threads call it, and each gets its team's sum.
    __device__ float operator()(float const* vector) const {
        float sum = 0;
        Team::template forEachItem<kIsKept ? Team::kTurns : 8>([&](int turn, int item) {
            auto const weights = widen(kIsKept ? mKept[kIsKept ? turn : 0] : load(item));
            auto const numbers = loadPack<kPack>(vector + item * kPack);
#pragma unroll
            for (int lane = 0; lane < kPack; ++lane) {
                sum += weights[lane] * numbers[lane];
            }
        });
        return Team::sum(sum);
    }

private:
    using Weights = Pack<typename Matrix::Stored, kPack>;
    static constexpr bool kIsKept = Team::kTurns * (sizeof(Weights) < 4 ? 4 : sizeof(Weights)) <= kMostKeptWeightBytes;

    __device__ Weights load(int item) const { return mMatrix.template load<kPack>(mRow, mColumn + item * kPack); }

    Matrix mMatrix;
    Index mRow;
    Index mColumn;
    Weights mKept[kIsKept ? Team::kTurns : 1];
};

/// Fills `means` with this tile's share of each channel's mean.
__device__ inline void survey(Arguments const& a, Tile const& tile, Batch& batch, float* means) {
    __shared__ ByChannel allSums;
    Pack<float, kWidth> sums = {};
    tile.forEachBatch([&](Index first) {
        batch.load(a, tile, first);
        tile.forEachPixel(first, [&](int slot, Index) {
            auto const values = widen(batch.sources[slot]());
#pragma unroll
            for (int lane = 0; lane < kWidth; ++lane) {
                sums[lane] += values[lane];
            }
        });
    });
    allSums.put(sums);
    __syncthreads();
    using Team = Teams<kSlice, kDown>;
    float sum = 0;
    Team::forEachItem([&](int, int row) { sum += allSums.get(row, Team::number()); });
    sum = Team::sum(sum);
    if (Team::leads()) {
        means[Team::number()] = sum * (1 / float(a.pixels()));
    }
    __syncthreads();
}

KILN_KERNEL(excite) {
    __shared__ Findings<float, kHidden> findings;
    /// The means, and later the gates.
    __shared__ alignas(16) float ofChannels[kSlice];
    __shared__ alignas(16) float hidden[kHidden];
    using First = VectorProduct<kHidden, kSlice, kWidth, decltype(a.v())>;
    using Second = VectorProduct<kSlice, kHidden, kHiddenWidth, decltype(a.w())>;
    using HiddenTeam = Teams<kHidden, kSharers>;
    Tile const tile(a);
    releaseDependents();
    if (!kReadsOnlyConstants) {
        awaitInputs();
    }
    First const first(a.v(), 0, tile.firstChannel);
    Second const second(a.w(), tile.firstChannel, 0);
    auto const squeeze = a.squeeze<1>(tile.image, HiddenTeam::existingNumber());
    auto const gate = a.gate<1>(tile.image, tile.firstChannel + Second::Team::existingNumber());
    TileEpilogue const epilogues(a, tile);
    findings.open();
    if (kReadsOnlyConstants) {
        awaitInputs();
    }
    Batch batch;
    if constexpr (kSurveys) {
        survey(a, tile, batch, ofChannels);
        float const sum = first(ofChannels);
        if (First::Team::leads()) {
            findings.put(a, First::Team::number(), sum);
        }
    }
    if constexpr (kWrites) {
        findings.await();
        float sum = 0;
        HiddenTeam::forEachItem([&](int, int sharer) { sum += findings.get(a, sharer, HiddenTeam::number()); });
        sum = HiddenTeam::sum(sum);
        if (HiddenTeam::leads()) {
            hidden[HiddenTeam::number()] = squeeze(splat<1>(sum))[0];
        }
        __syncthreads();
        sum = second(hidden);
        if (Second::Team::leads()) {
            ofChannels[Second::Team::number()] = gate(splat<1>(sum))[0];
        }
        __syncthreads();
        auto const gates = loadPack<kWidth>(ofChannels + (tile.channel - tile.firstChannel));
        epilogues.forEachPixel(a, tile, batch, [&](Index pixel, auto const& values, auto const& epilogue) {
            a.y().store(epilogue(values, gates), tile.image, pixel, tile.channel);
        });
    }
}
