// Group and instance norm of a channels-last image, in tiles of whole groups (image_tile.cuh). Threads, channels,
// groups and then sharers combine their means and their squares about those means, so nothing cancels where a mean is
// far from zero. Bound by memory; a small image by latency.
#pragma once

#include "image_tile.cuh"

constexpr int kGroups = kSlice / kGroupChannels;

struct Moments {
    float count;
    float mean;
    /// The sum of the squared distances from the mean.
    float squares;
};

/// What `partAt(number, item)` gives for this team's number, combined. Item 0 is the last to be empty. Its mean is the
/// pivot: being one of the parts, it cannot lie further from the whole's mean than the spread allows.
template <typename Team, typename PartAt>
__device__ Moments combine(PartAt partAt) {
    float const pivot = partAt(Team::existingNumber(), 0).mean;
    float count = 0;
    float shift = 0;
    float squares = 0;
    Team::forEachItem([&](int, int item) {
        Moments const part = partAt(Team::number(), item);
        float const distance = part.mean - pivot;
        count += part.count;
        shift += part.count * distance;
        squares += part.squares + part.count * distance * distance;
    });
    count = Team::sum(count);
    shift = Team::sum(shift);
    float const distance = __fdividef(shift, fmaxf(count, 1));
    return {count, pivot + distance, Team::sum(squares) - distance * shift};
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
        float const share = __fdividef(1, fmaxf(count, 1));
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

    using ChannelTeam = Teams<kSlice, kDown>;
    Moments const ofChannel = combine<ChannelTeam>([&](int channel, int row) {
        return Moments{counts[row * kAcross], allMeans.get(row, channel), allSquares.get(row, channel)};
    });
    if constexpr (kGroupChannels == 1) {
        if (ChannelTeam::leads()) {
            findings.put(a, ChannelTeam::number(), ofChannel);
        }
    } else {
        __shared__ Moments ofChannels[kSlice];
        if (ChannelTeam::leads()) {
            ofChannels[ChannelTeam::number()] = ofChannel;
        }
        __syncthreads();
        using GroupTeam = Teams<kGroups, kGroupChannels>;
        Moments const ofGroup =
            combine<GroupTeam>([&](int group, int channel) { return ofChannels[group * kGroupChannels + channel]; });
        if (GroupTeam::leads()) {
            findings.put(a, GroupTeam::number(), ofGroup);
        }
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
        Moments const whole = combine<Team>([&](int group, int sharer) { return findings.get(a, sharer, group); });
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
