// Two products in a row on sm_90a, the second of which takes the first one's results from the registers.
//
// A persistent block takes tiles of 64 rows for each of its kWarpGroups warpgroups, and keeps them whole in shared
// memory. The wide tensor between the products is made in chunks of kColumns columns. A chunk passes through the first
// epilogue, is stored if others need it (kGivesFirst), and is then one step of the second product, whose depth is
// packed in the order in which the lanes hold it. One thread has the TMA fetch the rows, and another one both weights
// of each chunk, which stay if they all fit. The warpgroups drift apart, so that one's epilogue overlaps another's
// products. Bound by memory, or by a costly epilogue.
//
// A chunk is too short to hide a load, even from L2. So the epilogues' operands that are the same for all rows lie in
// shared memory, and the first one's others are loaded a chunk ahead.
#pragma once

#include "gemm_epilogue.cuh"
#include "gemm_ring.cuh"
#include "warpgroup.cuh"

constexpr int kTileRows = 64 * kWarpGroups;
constexpr int kChunkBytes = kColumns * sizeof(Middle);
constexpr bool kKeepsWeights = kStages == kChunks;
/// The chunks by which L2 is asked for a residual ahead of its use. With more, it gives some up again before that.
constexpr int kLead = 3;
static_assert(kSlabs == 1 && epilogueForm.width * sizeof(Middle) == 16);

struct ChunkWeights {
    char first[kSteps][kColumns * kStepBytes];
    char second[secondForm.columns * kChunkBytes];
};

/// For each pack of columns, a stage's program with the operands of row 0.
template <typename Stage, int kCount>
struct ColumnOperands {
    static constexpr int kWidth = Stage::kForm.width;

    struct alignas(16) {
        decltype(Stage::program(*static_cast<Arguments*>(nullptr), 0, 0)) program;
    } packs[kCount / kWidth];

    __device__ void fill(Arguments const& a, Index endColumn) {
#pragma unroll 1
        for (int column = threadIdx.x * kWidth; column < kCount; column += kConsumerWarps * kWarpSize * kWidth) {
            packs[column / kWidth].program = Stage::program(a, 0, min(Index(column), endColumn - kWidth));
        }
    }
    __device__ auto const& at(Index column) const { return packs[unsigned(column) / kWidth].program; }
};

struct WideStage : FirstStage {
    template <typename Program>
    __device__ static Program completed(Arguments const& a, Program const& program, Index column);
};

struct SecondStage {
    static constexpr auto kForm = secondForm;

    __device__ static auto program(Arguments const& a, Index row, Index column) {
        return a.second<kForm.width>(row, column);
    }
    template <typename Program>
    __device__ static Program completed(Arguments const& a, Program const& program, Index column);
    __device__ static auto output(Arguments const& a) { return a.z(); }
};

struct Shared {
    char rows[kRowStages][kSteps][kTileRows * kStepBytes];
    ChunkWeights weights[kStages];
    ColumnOperands<WideStage, kChunks * kColumns> wideOperands;
    ColumnOperands<SecondStage, secondForm.columns> secondOperands;
    RingBarriers<kRowStages> rowRing;
    RingBarriers<kStages> weightRing;
};
static_assert(sizeof(Shared) <= kSharedBytes);

__device__ inline Shared& sharedMemory() {
    extern __shared__ __align__(1024) char memory[];
    return *reinterpret_cast<Shared*>(memory);
}

template <typename Program>
__device__ Program WideStage::completed(Arguments const& a, Program const& program, Index column) {
    return a.epilogueWithColumns()(program, sharedMemory().wideOperands.at(column));
}

template <typename Program>
__device__ Program SecondStage::completed(Arguments const& a, Program const& program, Index column) {
    return a.secondWithColumns()(program, sharedMemory().secondOperands.at(column));
}

using WideEpilogue = EpilogueOf<WideStage>;

__device__ inline Index tileAt(int number) { return blockIdx.x + Index(number) * gridDim.x; }
__device__ inline bool hasTile(Arguments const& a, int number) { return tileAt(number) < a.rowTiles(); }
__device__ inline Index firstRowOf(int number) { return tileAt(number) * kTileRows; }

/// The row of the first output for one of the wide tensor, or -1 if that is not stored.
template <int kRank>
__device__ Index keptRow(Arguments const& a, Index row, Pack<Index, kRank> const& steps) {
    auto const pixel = unflatten(row, a.allPixels());
    bool isKept = row < a.rows();
    Index kept = 0;
#pragma unroll
    for (int axis = 0; axis < kRank; ++axis) {
        isKept = isKept && pixel[axis] % steps[axis] == 0;
        kept = kept * a.keptPixels()[axis] + pixel[axis] / steps[axis];
    }
    return isKept ? kept : -1;
}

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

    /// The lane's rows of a tile, by their lines.
    __device__ auto rowsOf(int number) const {
        return [row = firstRowOf(number) + warp * 16 + lane() / 4](int line) { return row + line * 8; };
    }

    /// L2 fetches them before they are loaded.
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
    __device__ void finishFirst(Chunk& chunk, WideEpilogue& epilogue, Sums const& sums,
                                Index const (&keptRows)[kLines]) const {
        epilogue.run(sums, [&](auto const& results, int band, int line, Index column) {
            auto const stored = a.narrowing()(results);
            if constexpr (kGivesFirst) {
                if (keptRows[line] >= 0 && epilogue.hasColumn(column)) {
                    Stage::output(a).store(stored, keptRows[line], column);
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

    /// `ahead` has the operands of its first chunk, and gets those of the next tile's.
    __device__ void runTile(int number, WideEpilogue& ahead) const {
        Index const keptRows[] = {keptRow(a, rowsOf(number)(0), a.pixelSteps()),
                                  keptRow(a, rowsOf(number)(1), a.pixelSteps())};
        Fragment<secondForm.columns, int> totals;
        shared.rowRing.await(number);
#pragma unroll 1
        for (int index = 0; index < kChunks; ++index) {
            unsigned const position = unsigned(number) * kChunks + index;
            ChunkWeights const& weights = shared.weights[position % kStages];
            shared.weightRing.await(kKeepsWeights ? index : position);
            Fragment<kColumns, int> bits;
            startFirst(bits, number, weights);
            requestOperands(position + kLead);
            WideEpilogue epilogue = ahead;
            ahead.moveTo(rowsOf((position + 1) / kChunks), (position + 1) % kChunks * kColumns);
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
            finishFirst(chunk, epilogue, sums, keptRows);
            startSecond(totals, chunk, weights, index > 0);
        }
        EpilogueOf<SecondStage> epilogue(a, rowsOf(number), 0, kSecondColumns);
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
        WideEpilogue ahead(a, rowsOf(0), 0, a.columns());
        shared.wideOperands.fill(a, a.columns());
        shared.secondOperands.fill(a, kSecondColumns);
        asm volatile("bar.sync 1, %0;" ::"n"(kConsumerWarps * kWarpSize) : "memory");
#pragma unroll 1
        for (int number = 0; hasTile(a, number); ++number) {
            runTile(number, ahead);
        }
    }
};

extern "C" __global__ void __launch_bounds__(kThreads, 1)
    gemm_pair(__grid_constant__ Arguments const a, __grid_constant__ TensorMap const map, char const* secondWeights) {
    Shared& shared = sharedMemory();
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
