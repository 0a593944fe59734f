// Matrix products and implicit-GEMM convolutions with packed weights on sm_90a.
//
// A tile has 64 * kSlabs rows for each of a team's kTeamGroups warpgroups, and kColumns columns. One thread has the
// copy engine fill a ring of kStages stages, each kStepBytes deep: rows come through a tensor map (in im2col mode for
// windows), and weights as they were packed, the first ones while the previous kernel still runs. Blocks are
// persistent. With two teams, one multiplies while the other runs its epilogue.
//
// Large tiles are bound by the tensor cores, and smaller ones by the 64 bytes a clock that enter a multiprocessor, so a
// block keeps its weights where they fit (kKeepsWeights). Where tiles are too few to fill the GPU, a cluster of kSplits
// blocks shares out the depth of one tile, and adds up the parts in a fixed order.
#pragma once

#include "copy_engine.cuh"
#include "gemm_epilogue.cuh"
#include "warpgroup.cuh"

constexpr int kTeamWarps = 4 * kTeamGroups;
constexpr int kTileRows = 64 * kSlabs * kTeamGroups;
constexpr int kRowsBytes = kTileRows * kStepBytes;
constexpr int kWeightsBytes = kColumns * kStepBytes;

/// The blocks of a split tile own its pieces in turn. A piece is one line of one warp.
constexpr int kPieces = kTeamWarps * kLines;
constexpr int kPieceWords = kColumns / 16;
static_assert(kPieces % kSplits == 0 && kSplits <= kSteps && (kSplits == 1 || kTeams == 1));

struct Shared {
    char rows[kStages][kRowsBytes];
    char weights[kKeepsWeights ? kSteps : kStages][kWeightsBytes];
    uint4 parts[kSplits > 1 ? kPieces* kPieceWords* kWarpSize : 1];
    Barrier filled[kStages];
    Barrier emptied[kStages];
    Barrier turn[kTeams];
    Barrier received;
};
static_assert(sizeof(Shared) <= kSharedBytes);

/// A block's part of the work: its tile number n takes stages n * steps onwards of the ring.
struct Share {
    Arguments const& a;
    int rank = kSplits > 1 ? clusterRank() : 0;
    int firstStep = kSplits > 1 ? kSteps* rank / kSplits : 0;
    int steps = kSplits > 1 ? kSteps*(rank + 1) / kSplits - firstStep : kSteps;

    __device__ Index tileAt(int number) const { return blockIdx.x / kSplits + Index(number) * (gridDim.x / kSplits); }
    __device__ bool has(int number) const {
        return kSplits > 1 ? number == 0 : tileAt(number) < a.rowTiles() * kColumnTiles;
    }
    __device__ Index rowTile(int number) const {
        return kRowsFirst ? tileAt(number) % a.rowTiles() : tileAt(number) / kColumnTiles;
    }
    __device__ Index columnTile(int number) const {
        return kRowsFirst ? tileAt(number) / a.rowTiles() : tileAt(number) % kColumnTiles;
    }
    __device__ Index firstRow(int number) const { return rowTile(number) * kTileRows; }
};

struct Producer {
    Arguments const& a;
    TensorMap const& map;
    Shared& shared;
    Share share;

    __device__ char const* weightsOf(int number, int step) const {
        return reinterpret_cast<char const*>(a.weights().data) +
               (Int64(share.columnTile(number)) * kSteps + share.firstStep + step) * kWeightsBytes;
    }

    __device__ void loadWeights(int number, int step, int stage) const {
        Barrier& filled = shared.filled[stage];
        bool const isKept = kKeepsWeights && number > 0;
        filled.arriveExpecting(kRowsBytes + (isKept ? 0 : kWeightsBytes));
        if (!isKept) {
            copyBytes(shared.weights[kKeepsWeights ? step : stage], weightsOf(number, step), kWeightsBytes, filled);
        }
    }

    __device__ void loadRows(Index row, int step, int stage) const {
        int const channel = step % kTapSteps * (kStepBytes / sizeof(Element));
        if constexpr (kAxes > 0) {
            auto const pixel = unflatten(row, a.pixels());
            auto const corner = [&](int axis) { return int(pixel[axis + 1] * a.strides()[axis] - a.pads()[axis]); };
            int const tap = step / kTapSteps;
            copyPixels(shared.rows[stage], map, {int(pixel[0]), corner(0), corner(1)},
                       tap / a.window()[1] * a.dilations()[0], tap % a.window()[1] * a.dilations()[1], channel,
                       shared.filled[stage]);
        } else {
            copyBox(shared.rows[stage], map, row, channel, shared.filled[stage]);
        }
    }

    __device__ void run() const {
        prefetchMap(map);
        int const early = min(kStages, share.steps);
#pragma unroll 1
        for (int step = 0; step < early; ++step) {
            loadWeights(0, step, step);
        }
        if (early < share.steps && share.firstRow(0) == 0) {
            prefetchToL2(weightsOf(0, early), (share.steps - early) * kWeightsBytes);
        }
        awaitInputs();
        unsigned position = 0;
#pragma unroll 1
        for (int number = 0; share.has(number); ++number) {
            Index const row = share.firstRow(number);
#pragma unroll 1
            for (int step = 0; step < share.steps; ++step, ++position) {
                int const stage = position % kStages;
                if (position >= early) {
                    shared.emptied[stage].await(position / kStages - 1);
                    loadWeights(number, step, stage);
                }
                loadRows(row, share.firstStep + step, stage);
            }
        }
    }
};

/// Typed as floats, sums are at times copied between registers within the loop, and wgmma then waits for each copy.
using SumBits = Fragment<kColumns, int>[kSlabs];

struct Consumer {
    Arguments const& a;
    Shared& shared;
    Share share;
    int team;
    /// Within the team.
    int warp;

    __device__ void release(unsigned position) const {
        if (lane() == 0) {
            shared.emptied[position % kStages].arrive();
        }
    }

    __device__ void startStep(SumBits& sums, int step, int stage) const {
        UInt64 const rows = describePanel<kStepBytes>(shared.rows[stage] + warp / 4 * kSlabs * 64 * kStepBytes);
        UInt64 const weights = describePanel<kStepBytes>(shared.weights[kKeepsWeights ? step : stage]);
        fenceProducts();
#pragma unroll
        for (int depth = 0; depth < kStepBytes; depth += 32) {
#pragma unroll
            for (int slab = 0; slab < kSlabs; ++slab) {
                startProduct(sums[slab], rows + (slab * 64 * kStepBytes + depth) / 16, weights + depth / 16,
                             step > 0 || depth > 0);
            }
        }
        commitProducts();
    }

    __device__ void multiply(Sums& results, int number) const {
        SumBits sums;
        // Out of turn, a team could take an earlier phase of a stage for its own.
        if constexpr (kTeams > 1) {
            shared.turn[team].await(number / kTeams - (team == 0 ? 1 : 0));
        }
        unsigned position = unsigned(number) * share.steps;
#pragma unroll 1
        for (int step = 0; step < share.steps; ++step, ++position) {
            shared.filled[position % kStages].await(position / kStages);
            startStep(sums, step, position % kStages);
            awaitProducts<1>();
            if (step > 0) {
                release(position - 1);
            }
        }
        if (kTeams > 1 && lane() == 0) {
            shared.turn[(team + 1) % kTeams].arrive();
        }
        awaitProducts<0>();
        release(position - 1);
#pragma unroll
        for (auto& slab : sums) {
            pin(slab);
        }
        memcpy(results, sums, sizeof sums);
    }

    __device__ int pieceOf(int line) const { return warp * kLines + line; }
    __device__ bool owns(int line) const { return kSplits == 1 || pieceOf(line) % kSplits == share.rank; }
    __device__ uint4* partOf(int line, int sender, int word) const {
        return shared.parts + ((pieceOf(line) / kSplits * kSplits + sender) * kPieceWords + word) * kWarpSize + lane();
    }

    /// Leaves the whole sums in the lines that this block owns. A block cannot end while parts are on their way to it.
    __device__ void addParts(Sums& sums) const {
        auto const sumAt = [&](int line, int word, int index) -> Accumulator& {
            return sums[line / 2][word * 2 + index / 2][line % 2 * 2 + index % 2];
        };
#pragma unroll
        for (int item = 0; item < kLines * kPieceWords; ++item) {
            int const line = item / kPieceWords;
            int const word = item % kPieceWords;
            Accumulator const part[] = {sumAt(line, word, 0), sumAt(line, word, 1), sumAt(line, word, 2),
                                        sumAt(line, word, 3)};
            uint4 bits;
            memcpy(&bits, part, sizeof bits);
            if (owns(line)) {
                *partOf(line, share.rank, word) = bits;
            } else {
                sendToBlock(pieceOf(line) % kSplits, partOf(line, share.rank, word), bits, shared.received);
            }
        }
        shared.received.await(0);
#pragma unroll
        for (int line = 0; line < kLines; ++line) {
            if (!owns(line)) {
                continue;
            }
#pragma unroll
            for (int item = 0; item < kSplits * kPieceWords; ++item) {
                int const sender = item / kPieceWords;
                int const word = item % kPieceWords;
                auto const part = loadPack<4>(reinterpret_cast<Accumulator const*>(partOf(line, sender, word)));
#pragma unroll
                for (int index = 0; index < 4; ++index) {
                    sumAt(line, word, index) = sender == 0 ? part[index] : sumAt(line, word, index) + part[index];
                }
            }
        }
    }

    __device__ void run() const {
        awaitInputs();
#pragma unroll 1
        for (int number = team; share.has(number); number += kTeams) {
            Index const row = share.firstRow(number) + warp / 4 * kSlabs * 64 + warp % 4 * 16 + lane() / 4;
            auto const rowOf = [&](int line) { return owns(line) ? row + line / 2 * 64 + line % 2 * 8 : a.rows(); };
            Epilogue epilogue(a, rowOf, share.columnTile(number) * kColumns);
            Sums sums;
            multiply(sums, number);
            if constexpr (kSplits > 1) {
                addParts(sums);
            }
            epilogue.store(sums);
        }
    }
};

__device__ inline void initializeBarriers(Shared& shared) {
    int const index = threadIdx.x;
    if (index < kStages) {
        shared.filled[index].initialize(1);
        shared.emptied[index].initialize(kTeamWarps);
    }
    if (index < kTeams) {
        shared.turn[index].initialize(kTeamWarps);
    }
    if (kSplits > 1 && index == 0) {
        shared.received.initialize(1);
    }
    Barrier::publish();
    __syncthreads();
    if constexpr (kSplits > 1) {
        if (index == 0) {
            shared.received.arriveExpecting(sizeof shared.parts / kSplits * (kSplits - 1));
        }
        syncCluster();
    }
}

extern "C" __global__ void __launch_bounds__(kThreads, kResidentBlocks)
    gemm_wgmma(__grid_constant__ Arguments const a, __grid_constant__ TensorMap const map) {
    extern __shared__ __align__(1024) char memory[];
    Shared& shared = *reinterpret_cast<Shared*>(memory);
    releaseDependents();
    initializeBarriers(shared);
    int const warp = warpNumber();
    if (warp >= kTeams * kTeamWarps) {
        if constexpr (kConsumerRegisters > 0) {
            asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(int(kProducerRegisters)));
        }
        if (warp == kTeams * kTeamWarps && isElected()) {
            Producer{a, map, shared, {a}}.run();
        }
    } else {
        if constexpr (kConsumerRegisters > 0) {
            asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(int(kConsumerRegisters)));
        }
        Consumer{a, shared, {a}, warp / kTeamWarps, warp % kTeamWarps}.run();
    }
}
