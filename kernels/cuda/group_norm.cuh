// Group and instance norm of a channels-last image, in tiles of whole groups (image_tile.cuh). Threads, then blocks,
// then sharers combine their means and their squares about those means, so nothing cancels where a mean is far from
// zero. Bound by memory; a small image by latency.
#pragma once

#include "image_tile.cuh"

constexpr int kGroups = kSlice / kGroupChannels;

struct Moments {
    float count;
    float mean;
    /// The sum of the squared distances from the mean.
    float squares;
};

/// Of this team's group, from `partAt(item)`. Item 0 is the last to be empty.
template <typename Team, typename PartAt>
__device__ Moments combine(PartAt partAt) {
    float const pivot = partAt(0, min(Team::number(), kGroups - 1)).mean;
    float count = 0;
    float shift = 0;
    Team::forEachItem([&](int, int item) {
        Moments const part = partAt(item, Team::number());
        count += part.count;
        shift += part.count * (part.mean - pivot);
    });
    count = Team::sum(count);
    float const mean = pivot + Team::sum(shift) / fmaxf(count, 1);
    float squares = 0;
    Team::forEachItem([&](int, int item) {
        Moments const part = partAt(item, Team::number());
        squares += part.squares + part.count * (part.mean - mean) * (part.mean - mean);
    });
    return {count, mean, Team::sum(squares)};
}

__device__ inline void survey(Arguments const& a, Tile const& tile, Batch& batch,
                              Findings<Moments, kGroups>& findings) {
    __shared__ ByChannel allMeans;
    __shared__ ByChannel allSquares;
    __shared__ float counts[kThreads];
    float count = 0;
    Pack<float, kWidth> means = {};
    Pack<float, kWidth> squares = {};
    tile.forEachBatch([&](Index first) {
        batch.load(a, tile, first);
        if (first == tile.begin && first < tile.end) {
            means = widen(batch.sources[0]());
        }
        Pack<float, kWidth> shifts = {};
        tile.forEachPixel(first, [&](int slot, Index) {
            auto const values = widen(batch.sources[slot]());
            ++count;
#pragma unroll
            for (int lane = 0; lane < kWidth; ++lane) {
                float const distance = values[lane] - means[lane];
                shifts[lane] += distance;
                squares[lane] += distance * distance;
            }
        });
        float const share = 1 / fmaxf(count, 1);
#pragma unroll
        for (int lane = 0; lane < kWidth; ++lane) {
            means[lane] += shifts[lane] * share;
            squares[lane] -= shifts[lane] * share * shifts[lane];
        }
    });
    allMeans.put(means);
    allSquares.put(squares);
    counts[threadIdx.x] = count;
    __syncthreads();

    using Team = Teams<kGroups, kGroupChannels * kDown>;
    Moments const moments = combine<Team>([&](int item, int group) {
        int const row = item / int(kGroupChannels);
        int const channel = group * int(kGroupChannels) + item % int(kGroupChannels);
        return Moments{counts[row * kAcross], allMeans.get(row, channel), allSquares.get(row, channel)};
    });
    if (Team::leads()) {
        findings.put(a, Team::number(), moments);
    }
}

KILN_KERNEL(group_norm) {
    __shared__ Findings<Moments, kGroups> findings;
    __shared__ float2 meansAndFactors[kGroups];
    Tile const tile(a);
    releaseDependents();
    if (!kReadsOnlyConstants) {
        awaitInputs();
    }
    TileEpilogue const epilogues(a, tile);
    findings.open();
    if (kReadsOnlyConstants) {
        awaitInputs();
    }
    Batch batch;
    if constexpr (kSurveys) {
        survey(a, tile, batch, findings);
    }
    if constexpr (kWrites) {
        findings.await();
        using Team = Teams<kGroups, kSharers>;
        Moments const whole = combine<Team>([&](int sharer, int group) { return findings.get(a, sharer, group); });
        if (Team::leads()) {
            meansAndFactors[Team::number()] = {whole.mean, rsqrtf(whole.squares / whole.count + float(kEpsilon))};
        }
        __syncthreads();
        float2 own[kWidth];
#pragma unroll
        for (int lane = 0; lane < kWidth; ++lane) {
            own[lane] = meansAndFactors[(int(tile.channel - tile.firstChannel) + lane) / int(kGroupChannels)];
        }
        epilogues.forEachPixel(a, tile, batch, [&](Index pixel, Pack<float, kWidth> values, auto const& epilogue) {
            if constexpr (kGivesInput) {
                a.copy().store(values, tile.image, pixel, tile.channel);
            }
#pragma unroll
            for (int lane = 0; lane < kWidth; ++lane) {
                values[lane] = (values[lane] - own[lane].x) * own[lane].y;
            }
            auto const results = epilogue(values);
            a.y().store(results, tile.image, pixel, tile.channel);
            if constexpr (kGivesTwin) {
                a.twin().store(a.twinProgram<kWidth>(tile.image, pixel, tile.channel)(results), tile.image, pixel,
                               tile.channel);
            }
        });
    }
}
