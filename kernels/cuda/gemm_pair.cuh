// Two products in a row on sm_90a, the second of which takes the first one's results from the registers.
//
// A persistent block takes tiles of 64 rows for each of its kWarpGroups warpgroups, and keeps them whole in shared
// memory. The wide tensor between the products is made in chunks of kColumns columns. A chunk passes through the first
// epilogue, is stored if others need it (kGivesFirst), and is then one step of the second product, whose depth is
// packed in the order in which the lanes hold it. One thread has the TMA fetch the rows, and another one both weights
// of each chunk, which stay if they all fit. The warpgroups drift apart, so that one's epilogue overlaps another's
// products. Bound by memory, or by a costly epilogue.
#pragma once

#include "gemm_epilogue.cuh"
#include "gemm_ring.cuh"
#include "warpgroup.cuh"

constexpr int kTileRows = 64 * kWarpGroups;
constexpr int kChunkBytes = kColumns * sizeof(Middle);
constexpr bool kKeepsWeights = kStages == kChunks;
/// The chunks by which the requests for a residual run ahead.
constexpr int kLead = 2;
static_assert(kSlabs == 1 && epilogueForm.width * sizeof(Middle) == 16);

struct ChunkWeights {
    char first[kSteps][kColumns * kStepBytes];
    char second[secondForm.columns * kChunkBytes];
};

struct Shared {
    char rows[kRowStages][kSteps][kTileRows * kStepBytes];
    ChunkWeights weights[kStages];
    RingBarriers<kRowStages> rowRing;
    RingBarriers<kStages> weightRing;
};
static_assert(sizeof(Shared) <= kSharedBytes);

struct SecondStage {
    static constexpr auto kForm = secondForm;

    __device__ static auto program(Arguments const& a, Index row, Index column) {
        return a.second<kForm.width>(row, column);
    }
    __device__ static auto output(Arguments const& a) { return a.z(); }
};

__device__ inline Index tileAt(int number) { return blockIdx.x + Index(number) * gridDim.x; }
__device__ inline bool hasTile(Arguments const& a, int number) { return tileAt(number) < a.rowTiles(); }
__device__ inline Index firstRowOf(int number) { return tileAt(number) * kTileRows; }

__device__ inline void fetchRows(Arguments const& a, TensorMap const& map, Shared& shared) {
    prefetchMap(map);
    awaitInputs();
#pragma unroll 1
    for (int number = 0; hasTile(a, number); ++number) {
        Barrier& filled = shared.rowRing.reserve(number, sizeof shared.rows[0]);
#pragma unroll
        for (int step = 0; step < kSteps; ++step) {
            copyBox<kStreamsRows>(shared.rows[number % kRowStages][step], map, firstRowOf(number),
                                  step * (kStepBytes / sizeof(Element)), filled);
        }
    }
}

__device__ inline void fetchWeights(Arguments const& a, char const* second, Shared& shared) {
    auto const* const first = reinterpret_cast<char const*>(a.weights().data);
#pragma unroll 1
    for (unsigned position = 0; kKeepsWeights ? position < kChunks : hasTile(a, position / kChunks); ++position) {
        Barrier& filled = shared.weightRing.reserve(position, sizeof(ChunkWeights));
        ChunkWeights& to = shared.weights[position % kStages];
        int const chunk = position % kChunks;
#pragma unroll
        for (int step = 0; step < kSteps; ++step) {
            copyBytes(to.first[step], first + (step * kPackedColumns + chunk * kColumns) * kStepBytes,
                      sizeof to.first[0], filled);
        }
        copyBytes(to.second, second + chunk * kSecondPackedColumns * kChunkBytes, sizeof to.second, filled);
    }
}

struct Consumer {
    /// The left operands of the second product's step, 32 bytes deep each.
    using Chunk = Operand16[kChunkBytes / 32];

    Arguments const& a;
    Shared& shared;
    int warp;

    /// A chunk is too short to hide the latency of its operands, so L2 fetches them ahead.
    __device__ void requestOperands(unsigned position) const {
        if (int const number = position / kChunks; lane() < 16 && hasTile(a, number)) {
            a.prefetch()(min(firstRowOf(number) + warp * 16 + lane(), a.rows() - 1), position % kChunks * kColumns);
        }
    }

    __device__ void startFirst(Fragment<kColumns, int>& sums, int number, ChunkWeights const& weights) const {
        Panel<kStepBytes> const rows(shared.rows[number % kRowStages][0] + warp / 4 * 64 * kStepBytes);
        Panel<kStepBytes> const columns(weights.first[0]);
        fenceProducts();
#pragma unroll
        for (int depth = 0; depth < kDepthBytes; depth += 32) {
            int const step = depth / kStepBytes;
            startProduct(sums, rows.moved(kTileRows * kStepBytes, step).moved(depth % kStepBytes).descriptor(),
                         columns.moved(kColumns * kStepBytes, step).moved(depth % kStepBytes).descriptor(), depth > 0);
        }
        commitProducts();
    }

    /// Columns past the end become zero. A branch for that would make the assembler wait for every single product.
    /// A template, as only some kernels have the first output.
    template <typename Stage = FirstStage>
    __device__ void finishFirst(Chunk& chunk, Epilogue& epilogue, Sums const& sums, Index row) const {
        epilogue.run(sums, [&](auto const& results, int band, int line, Index column) {
            auto const stored = a.narrowing()(results);
            if constexpr (kGivesFirst) {
                if (row + line * 8 < a.rows() && epilogue.hasColumn(column)) {
                    Stage::output(a).store(stored, row + line * 8, column);
                }
            }
            unsigned words[4];
            memcpy(words, &stored, sizeof words);
#pragma unroll
            for (int word = 0; word < 4; ++word) {
                chunk[2 * band + word / 2][word % 2 * 2 + line] = epilogue.hasColumn(column) ? words[word] : 0;
            }
        });
    }

    __device__ static void startSecond(Fragment<secondForm.columns, int>& totals, Chunk const& chunk,
                                       ChunkWeights const& weights, bool adds) {
        fenceProducts();
#pragma unroll
        for (int depth = 0; depth < kChunkBytes; depth += 32) {
            startSecondProduct(totals, chunk[depth / 32], Panel<kChunkBytes>(weights.second).moved(depth).descriptor(),
                               adds || depth > 0);
        }
        commitProducts();
    }

    __device__ void releaseWeights(unsigned position) const {
        if constexpr (!kKeepsWeights) {
            shared.weightRing.release(position);
        }
    }

    __device__ void runTile(int number) const {
        Index const row = firstRowOf(number) + warp * 16 + lane() / 4;
        auto const rowOf = [&](int line) { return row + line * 8; };
        Fragment<secondForm.columns, int> totals;
        shared.rowRing.await(number);
#pragma unroll 1
        for (int index = 0; index < kChunks; ++index) {
            unsigned const position = unsigned(number) * kChunks + index;
            ChunkWeights const& weights = shared.weights[position % kStages];
            Epilogue epilogue(a, rowOf, index * kColumns, a.columns());
            shared.weightRing.await(kKeepsWeights ? index : position);
            Fragment<kColumns, int> bits;
            startFirst(bits, number, weights);
            requestOperands(position + kLead);
            // This also ends the second product of the chunk before.
            awaitProducts<0>();
            pin(bits);
            if (index > 0) {
                releaseWeights(position - 1);
            }
            if (index == kChunks - 1) {
                shared.rowRing.release(number);
            }
            Sums sums;
            memcpy(sums, bits, sizeof bits);
            Chunk chunk;
            finishFirst(chunk, epilogue, sums, row);
            startSecond(totals, chunk, weights, index > 0);
        }
        EpilogueOf<SecondStage> epilogue(a, rowOf, 0, kSecondColumns);
        awaitProducts<0>();
        pin(totals);
        releaseWeights(unsigned(number + 1) * kChunks - 1);
        EpilogueOf<SecondStage>::OwnSums sums;
        memcpy(sums, totals, sizeof totals);
        epilogue.store(sums);
    }

    __device__ void run() const {
        awaitInputs();
#pragma unroll
        for (int position = 1; position < kLead; ++position) {
            requestOperands(position);
        }
#pragma unroll 1
        for (int number = 0; hasTile(a, number); ++number) {
            runTile(number);
        }
    }
};

extern "C" __global__ void __launch_bounds__(kThreads, 1)
    gemm_pair(__grid_constant__ Arguments const a, __grid_constant__ TensorMap const map, char const* secondWeights) {
    extern __shared__ __align__(1024) char memory[];
    Shared& shared = *reinterpret_cast<Shared*>(memory);
    releaseDependents();
    shared.rowRing.initialize();
    shared.weightRing.initialize();
    Barrier::publish();
    __syncthreads();
    int const warp = warpNumber();
    if (warp >= kConsumerWarps) {
        asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(int(kProducerRegisters)));
        if (warp == kConsumerWarps && isElected()) {
            fetchRows(a, map, shared);
        }
        if (warp == kConsumerWarps + 1 && isElected()) {
            fetchWeights(a, secondWeights, shared);
        }
    } else {
        asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(int(kConsumerRegisters)));
        Consumer{a, shared, warp}.run();
    }
}
