// Matrix products and implicit-GEMM convolutions on sm_90a.
//
// A tile has 64 * kSlabs rows for each of a team's kTeamGroups warpgroups, and kColumns columns. One thread has the
// TMA fill a ring of kStages stages, each kStepBytes deep: rows come through a tensor map (in im2col mode for
// windows), and weights as they were packed, the first ones while the previous kernel still runs. Blocks are
// persistent. With two teams, one multiplies while the other runs its epilogue.
//
// Large tiles are bound by the tensor cores, and smaller ones by the 64 bytes a clock that enter a multiprocessor, so a
// block keeps its weights where they fit (kKeepsWeights). Where tiles are too few to fill the GPU, a cluster of kSplits
// blocks shares out the depth of one tile, and adds up the parts in a fixed order.
//
// Weights that are no constants come through a tensor map too (kMapsWeights), once the previous kernel has ended.
// With kIsBatched each item has weights of its own, and no tile has rows of two items: see gemm_batch.cuh.
//
// The TMA is slow to fetch short rows again for each tap. So with kSlideTaps > 1 a step fetches its pixels once for a
// whole line of the window, whose taps read them from kSlideRows further on each. A tile's rows are then pixels of
// padded lines, and those that start no window give no result.
//
// In FP32 a step has two panels of weights, and the rows pass through registers to be split: see corrected.cuh.
#pragma once

#include "corrected.cuh"
#include "gemm_batch.cuh"
#include "gemm_columns.cuh"
#include "gemm_epilogue.cuh"
#include "gemm_prologue.cuh"
#include "tma.cuh"
#include "warpgroup.cuh"

constexpr int kTeamWarps = 4 * kTeamGroups;
constexpr int kTileRows = 64 * kSlabs * kTeamGroups;
constexpr int kFetchedRows = kTileRows + (kSlideTaps - 1) * kSlideRows;
/// Whole swizzle patterns.
constexpr int kRowsBytes = (kFetchedRows + 7) / 8 * 8 * kStepBytes;
constexpr int kPanelBytes = kColumns * kStepBytes;
constexpr int kStepPanels = kPanels * kSlideTaps;
constexpr int kWeightsBytes = kStepPanels * kPanelBytes;
static_assert(kSlideTaps == 1 || (kPanels == 1 && kSplits == 1 && !kHasPrologue));

using RowsTile = FactorTile<kRowsAreTransposed, kTileRows, kBoxRows>;
using WeightsTile = FactorTile<kWeightsAreTransposed, kColumns, kBoxColumns>;

/// The blocks of a split tile own its pieces in turn. A piece is one line of one warp.
constexpr int kPieces = kTeamWarps * kLines;
constexpr int kPieceWords = kColumns / 16;
static_assert(kPieces % kSplits == 0 && kSplits <= kSteps && (kSplits == 1 || kTeams == 1));

struct StageBarriers {
    Barrier filled;
    Barrier emptied;
};

struct Shared {
    char rows[kStages][kRowsBytes];
    char weights[kKeepsWeights ? kSteps / kSlideTaps : kStages][kWeightsBytes];
    uint4 parts[kSplits > 1 ? kPieces* kPieceWords* kWarpSize : 1];
    StageBarriers stages[kStages];
    Barrier turn[kTeams];
    Barrier received;
};
static_assert(sizeof(Shared) <= kSharedBytes);

/// A place in the ring.
struct Cursor {
    int stage;
    unsigned phase;

    __device__ explicit Cursor(unsigned position) : stage(position % kStages), phase(position / kStages) {}

    /// Gives the change of `stage`.
    __device__ int advance() {
        bool const wraps = stage == kStages - 1;
        stage = wraps ? 0 : stage + 1;
        phase += wraps;
        return wraps ? 1 - kStages : 1;
    }
};

/// A block's part of the work: its tile number n takes stages n * steps onwards of the ring.
struct Share {
    Arguments const& a;
    int rank = kSplits > 1 ? clusterRank() : 0;
    int firstStep = kSplits > 1 ? kSteps* rank / kSplits : 0;
    int steps = kSplits > 1 ? kSteps*(rank + 1) / kSplits - firstStep : a.steps();

    __device__ Index tileAt(int number) const { return blockIdx.x / kSplits + Index(number) * (gridDim.x / kSplits); }
    __device__ bool has(int number) const {
        return kSplits > 1 ? number == 0 : tileAt(number) < a.rowTiles() * a.columnTiles();
    }
    __device__ Index rowTile(int number) const {
        return kRowsFirst ? tileAt(number) % a.rowTiles() : tileAt(number) / a.columnTiles();
    }
    __device__ ColumnTile columns(int number) const {
        return ColumnTile(kRowsFirst ? tileAt(number) / a.rowTiles() : tileAt(number) % a.columnTiles());
    }
    __device__ Index itemTiles() const { return (a.itemRows() + kTileRows - 1) / kTileRows; }
    __device__ Index item(int number) const { return kIsBatched ? rowTile(number) / itemTiles() : 0; }
    /// Within its item.
    __device__ Index firstRow(int number) const { return (rowTile(number) - item(number) * itemTiles()) * kTileRows; }
};

/// Of the rows, and perhaps of the weights.
struct TensorMaps {
    TensorMap each[1 + kMapsWeights];

    __device__ TensorMap const& rows() const { return each[0]; }
    __device__ TensorMap const& weights() const { return each[kMapsWeights]; }
};

struct Producer {
    Arguments const& a;
    TensorMaps const& maps;
    Shared& shared;
    Share share;

    /// Among all the panels of a column, in which a tap's steps lie together.
    __device__ int panelOf(int step, int panel) const {
        return kSlideTaps > 1 ? (step / kTapSteps * kSlideTaps + panel) * kTapSteps + step % kTapSteps
                              : (share.firstStep + step) * kPanels + panel;
    }

    __device__ char const* weightsOf(int number, int step, int panel) const {
        return share.columns(number).weights(a, panelOf(step, panel));
    }

    __device__ int bandOf(int number) const { return share.columns(number).offset / (4 * epilogueForm.run); }
    __device__ int depthOf(int step, int panel = 0) const {
        return panelOf(step, panel) * (kStepBytes / sizeof(Element));
    }

    __device__ void loadWeights(int number, int step, int stage) const {
        Barrier& filled = shared.stages[stage].filled;
        bool const isKept = kKeepsWeights && number > 0;
        filled.arriveExpecting(kFetchedRows * kStepBytes + (isKept ? 0 : kWeightsBytes));
#pragma unroll
        for (int panel = 0; panel < kStepPanels && !isKept; ++panel) {
            char* const to = shared.weights[kKeepsWeights ? step : stage] + panel * kPanelBytes;
            if constexpr (kMapsWeights) {
                copyColumns(to, maps.weights(), bandOf(number), depthOf(step, panel), filled);
            } else {
                copyBytes(to, weightsOf(number, step, panel), kPanelBytes, filled);
            }
        }
    }

    /// The map of a grouped product has the groups for its images, and the batch as one more axis.
    __device__ void loadRows(Index row, int group, int step, int stage) const {
        int const channel = step % kTapSteps * (kStepBytes / sizeof(Element));
        if constexpr (kAxes > 0) {
            auto const pixel = unflatten(row, a.fetchedPixels());
            auto const tap = unflatten(step / kTapSteps * kSlideTaps, a.window());
            constexpr int kFirst = kGroups > 1 ? 1 : 0;
            Pack<int, kFirst + kAxes> corner{{int(pixel[0])}};
            Pack<short, kFirst + kAxes> offset{};
#pragma unroll
            for (int axis = 0; axis < kAxes; ++axis) {
                corner[kFirst + axis] = pixel[axis + 1] * a.strides()[axis] - a.pads()[axis];
                offset[kFirst + axis] = tap[axis] * a.dilations()[axis];
            }
            copyPixels(shared.rows[stage], maps.rows(), kGroups > 1 ? group : int(pixel[0]), corner, offset, channel,
                       shared.stages[stage].filled);
        } else {
            copyBox<kStreamsRows>(shared.rows[stage], maps.rows(), row, channel, shared.stages[stage].filled);
        }
    }

    __device__ void loadBatch() const {
        Cursor cursor(0);
#pragma unroll 1
        for (int number = 0; share.has(number); ++number) {
            Pack<Index, 3> const item = unflatten(share.item(number), a.items());
            int const row = share.firstRow(number);
            int const column = share.columns(number).offset;
#pragma unroll 1
            for (int step = 0; step < share.steps; ++step, cursor.advance()) {
                StageBarriers& stage = shared.stages[cursor.stage];
                stage.emptied.await(cursor.phase - 1);
                stage.filled.arriveExpecting(kRowsBytes + kWeightsBytes);
                RowsTile::load(shared.rows[cursor.stage], maps.rows(), item, a.leftItems(), row, depthOf(step),
                               stage.filled);
                WeightsTile::load(shared.weights[cursor.stage], maps.weights(), item, a.rightItems(), column,
                                  depthOf(step), stage.filled);
            }
        }
    }

    /// A block's rows wait behind its prefetches, so the blocks that start on the same columns share these out.
    __device__ void prefetchWeights(int firstStep) const {
        Index const sharers = kRowsFirst ? a.rowTiles() : max(int(gridDim.x / kSplits / kColumnTiles), 1);
#pragma unroll 1
        for (Index step = firstStep + share.rowTile(0); step < share.steps; step += sharers) {
#pragma unroll
            for (int panel = 0; panel < kStepPanels; ++panel) {
                if constexpr (kMapsWeights) {
                    prefetchColumns(maps.weights(), bandOf(0), depthOf(step, panel));
                } else {
                    prefetchToL2(weightsOf(0, step, panel), kPanelBytes);
                }
            }
        }
    }

    __device__ void run() const {
        for (TensorMap const& map : maps.each) {
            prefetchMap(map);
        }
        if constexpr (kIsBatched) {
            awaitInputs();
            return loadBatch();
        }
        int const early = kMapsWeights ? 0 : min(kStages, share.steps);
#pragma unroll 1
        for (int step = 0; step < early; ++step) {
            loadWeights(0, step, step);
        }
        prefetchWeights(early);
        awaitInputs();
        Cursor cursor(0);
#pragma unroll 1
        for (int number = 0; share.has(number); ++number) {
            Index const row = share.firstRow(number);
#pragma unroll 1
            for (int step = 0; step < share.steps; ++step, cursor.advance()) {
                if (number > 0 || step >= early) {
                    shared.stages[cursor.stage].emptied.await(cursor.phase - 1);
                    loadWeights(number, step, cursor.stage);
                }
                loadRows(row, share.columns(number).group, share.firstStep + step, cursor.stage);
            }
        }
    }
};

/// Typed as floats, sums are at times copied between registers within the loop, and wgmma then waits for each copy.
using SumBits = Fragment<kColumns, int>[kSlabs];
using StepPanel = Panel<kStepBytes>;
using GroupPrologue = Prologue<128, 64 * kSlabs>;

struct Consumer {
    Arguments const& a;
    Shared& shared;
    Share share;
    int team;
    /// Within the team.
    int warp;

    __device__ static void arrive(Barrier& barrier) {
        if (lane() == 0) {
            barrier.arrive();
        }
    }

    __device__ static void startStep(SumBits& sums, RowsTile::Place rows, WeightsTile::Place weights, bool adds) {
        fenceProducts();
#pragma unroll
        for (int place = 0; place < kSlideTaps * kStepBytes; place += 32) {
            int const tap = place / kStepBytes;
            int const depth = place % kStepBytes;
#pragma unroll
            for (int slab = 0; slab < kSlabs; ++slab) {
                // The swizzle goes by the address, so an operand may start at any row.
                auto const first = rows.moved(kStepBytes, slab * 64 + tap * kSlideRows);
                startProduct(sums[slab], RowsTile::deeper(first, depth).descriptor(),
                             WeightsTile::deeper(weights.moved(kPanelBytes, tap), depth).descriptor(),
                             adds || place > 0);
            }
        }
        commitProducts();
    }

    /// Out of turn, a team could take an earlier phase of a stage for its own.
    __device__ void awaitTurn(int number) const {
        if constexpr (kTeams > 1) {
            shared.turn[team].await(number / kTeams - (team == 0 ? 1 : 0));
        }
    }

    __device__ void passTurn() const {
        if constexpr (kTeams > 1) {
            arrive(shared.turn[(team + 1) % kTeams]);
        }
    }

    __device__ GroupPrologue prologueOf(int number) const {
        return {a, share.firstRow(number) + warp / 4 * kSlabs * 64, share.firstStep};
    }

    /// It overlaps the products of the step before.
    __device__ void applyPrologue(GroupPrologue& prologue, int stage, int step) const {
        if constexpr (kHasPrologue) {
            prologue.apply(shared.rows[stage] + warp / 4 * kSlabs * 64 * kStepBytes, share.firstStep + step);
            publishToProducts();
            asm volatile("bar.sync %0, 128;" ::"r"(1 + team * int(kTeamGroups) + warp / 4) : "memory");
        }
    }

    /// The tensor cores idle while a step works out its addresses, so each step only moves those of the one before.
    __device__ void multiply(Sums& results, int number) const {
        SumBits sums;
        Cursor cursor(unsigned(number) * share.steps);
        auto rows = RowsTile::at(shared.rows[cursor.stage] + warp / 4 * kSlabs * 64 * kStepBytes);
        auto weights = WeightsTile::at(shared.weights[kKeepsWeights ? 0 : cursor.stage]);
        StageBarriers* current = &shared.stages[cursor.stage];
        StageBarriers* previous = current;
        GroupPrologue prologue = prologueOf(number);
        awaitTurn(number);
#pragma unroll 1
        for (int step = 0; step < share.steps; ++step) {
            current->filled.await(cursor.phase);
            applyPrologue(prologue, cursor.stage, step);
            startStep(sums, rows, weights, step > 0);
            int const distance = cursor.advance();
            rows = rows.moved(kRowsBytes, distance);
            weights = weights.moved(kWeightsBytes, kKeepsWeights ? 1 : distance);
            awaitProducts<1>();
            if (step > 0) {
                arrive(previous->emptied);
            }
            previous = current;
            current += distance;
        }
        passTurn();
        awaitProducts<0>();
        arrive(previous->emptied);
#pragma unroll
        for (auto& slab : sums) {
            pin(slab);
        }
        memcpy(results, sums, sizeof sums);
    }

    /// A template, as only FP32 kernels have these products.
    template <typename Bits>
    __device__ void startCorrectedStep(Bits& sums, char const* rows, StepPanel weights) const {
        constexpr int kDepths = kStepBytes / 32;
        Operand16 rounded[kDepths][kSlabs];
        Operand16 corrections[kDepths][kSlabs];
#pragma unroll
        for (int item = 0; item < kDepths * kSlabs; ++item) {
            int const row = (warp / 4 * kSlabs + item % kSlabs) * 64 + warp % 4 * 16 + lane() % 16;
            loadMatrices(rounded[item / kSlabs][item % kSlabs],
                         rows + swizzled<kStepBytes>(row, item / kSlabs * 2 + lane() / 16));
        }
#pragma unroll
        for (int item = 0; item < kDepths * kSlabs; ++item) {
            int const depth = item / kSlabs;
            int const slab = item % kSlabs;
            splitOperand(rounded[depth][slab], corrections[depth][slab]);
            fenceProducts();
            startRounded(sums[slab], rounded[depth][slab], weights.moved(depth * 32).descriptor(), depth > 0);
        }
        fenceProducts();
#pragma unroll
        for (int item = 0; item < kDepths * kSlabs; ++item) {
            startCorrection(sums[item % kSlabs], corrections[item / kSlabs][item % kSlabs],
                            weights.moved(kPanelBytes + item / kSlabs * 32).descriptor(), true);
        }
        commitProducts();
    }

    /// A warpgroup waits for each of its steps, and another one keeps the tensor cores busy while it adds and splits.
    template <typename Bits>
    __device__ void multiplyCorrected(Sums& totals, int number) const {
        Cursor cursor(unsigned(number) * share.steps);
        memset(totals, 0, sizeof totals);
        GroupPrologue prologue = prologueOf(number);
        awaitTurn(number);
#pragma unroll 1
        for (int step = 0; step < share.steps; ++step, cursor.advance()) {
            Bits sums;
            shared.stages[cursor.stage].filled.await(cursor.phase);
            applyPrologue(prologue, cursor.stage, step);
            startCorrectedStep(sums, shared.rows[cursor.stage],
                               StepPanel(shared.weights[kKeepsWeights ? step : cursor.stage]));
            awaitProducts<0>();
            arrive(shared.stages[cursor.stage].emptied);
#pragma unroll
            for (int slab = 0; slab < kSlabs; ++slab) {
                pin(sums[slab]);
#pragma unroll
                for (int item = 0; item < kColumns / 2; ++item) {
                    totals[slab][item / 4][item % 4] += __int_as_float(sums[slab][item / 4][item % 4]);
                }
            }
        }
        passTurn();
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

    /// The product's row for one of a tile, or a.rows() or more if it has none.
    __device__ Index productRow(int number, Index row) const {
        if constexpr (kSlideTaps > 1) {
            Index const width = a.pixels()[kAxes];
            auto const pixel = unflatten(row, Pack<Index, 2>{{0, a.fetchedPixels()[kAxes]}});
            return pixel[1] < width ? pixel[0] * width + pixel[1] : a.rows();
        } else {
            return !kIsBatched || row < a.itemRows() ? share.item(number) * a.itemRows() + row : a.rows();
        }
    }

    __device__ void run() const {
        awaitInputs();
#pragma unroll 1
        for (int number = team; share.has(number); number += kTeams) {
            Index const row = share.firstRow(number) + warp / 4 * kSlabs * 64 + warp % 4 * 16 + lane() / 4;
            auto const rowOf = [&](int line) {
                return owns(line) ? productRow(number, row + line / 2 * 64 + line % 2 * 8) : a.rows();
            };
            ColumnTile const columns = share.columns(number);
            Epilogue epilogue(a, rowOf, columns.firstColumn(), kIsBatched ? a.columns() : columns.endOfGroup());
            Sums sums;
            if constexpr (kPanels > 1) {
                multiplyCorrected<SumBits>(sums, number);
            } else {
                multiply(sums, number);
            }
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
        shared.stages[index].filled.initialize(1);
        shared.stages[index].emptied.initialize(kTeamWarps);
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
    gemm_wgmma(__grid_constant__ Arguments const a, __grid_constant__ TensorMaps const maps) {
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
            Producer{a, maps, shared, {a}}.run();
        }
    } else {
        if constexpr (kConsumerRegisters > 0) {
            asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(int(kConsumerRegisters)));
        }
        Consumer{a, shared, {a}, warp / kTeamWarps, warp % kTeamWarps}.run();
    }
}
