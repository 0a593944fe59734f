// Flash attention: softmax(scale * q . k + mask) . v without the scores ever reaching memory.
//
// A block takes 16 * kQueryWarps queries of one head, and streams that head's keys and values through kStages
// buffers in shared memory. A warp keeps the scores, softmax statistics and sums of 16 queries in FP32 registers.
// Where queries are too few to fill the GPU, kKeyWarps warps share them: each takes kWarpKeys keys of a stage, and
// their results are merged at the end. Operands are read where they lie, 16 bytes at a time when kAligned.
// Short sequences are bound by latency and memory, long ones by `Products` and the exponentials.
#pragma once

#include "attention_softmax.cuh"

constexpr int kQueryBytes = QueryTile::kBytes > OutputTile::kBytes ? QueryTile::kBytes : OutputTile::kBytes;
constexpr int kStageBytes = KeyTile::kBytes + ValueTile::kBytes;
static_assert(kQueryBytes + kStages * kStageBytes == kSharedBytes);

/// A lane's part of the mask for one step. kMaskRows is 1 where it is the same for all queries, else 2.
struct MaskPart {
    float terms[kWarpKeys / 8][2 * kMaskRows];

    /// For element `index` of a Fragment.
    __device__ float operator[](int index) const { return terms[index / 4][index % (2 * kMaskRows)]; }

    /// `query` and `key` are the lane's first.
    __device__ void load(Arguments const& a, Index batch, Index head, Index query, Index key) {
#pragma unroll
        for (int row = 0; row < kMaskRows; ++row) {
            Index const line = min(query + row * 8, a.queries() - 1);
#pragma unroll
            for (int column = 0; column < kWarpKeys / 4; column += kMaskWidth) {
                Index const at = key + column / 2 * 8 + column % 2;
                Pack<float, kMaskWidth> part{};
                if (at < a.keys()) {
                    part = convertPack<float>(a.mask().load<kMaskWidth>(batch, head, line, at));
                }
                memcpy(&terms[column / 2][row * 2 + column % 2], &part, sizeof part);
            }
        }
    }
};

/// What one warp works on, and its results so far.
struct Worker {
    Arguments const& a;
    Index batch;
    Index head;
    Index firstQuery;
    Products products;
    MaskPart mask;
    RunningSoftmax softmax;

    template <int kKeys>
    __device__ void attend(KeyTile keys, ValueTile values, Index firstKey) {
        Fragment<kKeys> scores = {};
        products.score<kKeys>(keys, scores);
        if constexpr (!kScalesLate) {
#pragma unroll
            for (int index = 0; index < kKeys / 2; ++index) {
                float& score = scores[index / 4][index % 4];
                float const term = kHasMask ? mask[index] : 0;
                score = kMaskReplaces && term <= float(kReplacingMask) ? term : fmaf(score, kScale, term);
            }
        }
        if (firstKey + kKeys > a.keys() || (kCausal && firstKey + kKeys - 1 > firstQuery)) {
            hideUnseen<kKeys>(scores, firstKey);
        }
        softmax.weigh<kKeys>(scores);
        products.accumulate<kKeys>(scores, values, softmax.sums);
    }

    template <int kKeys>
    __device__ void hideUnseen(Fragment<kKeys>& scores, Index firstKey) const {
#pragma unroll
        for (int index = 0; index < kKeys / 2; ++index) {
            Index const query = firstQuery + lane() / 4 + index / 2 % 2 * 8;
            Index const end = kCausal ? min(a.keys(), query + 1) : a.keys();
            if (index / 4 * 8 + index % 2 >= end - firstKey - lane() % 4 * 2) {
                scores[index / 4][index % 4] = -infinity();
            }
        }
    }

    template <typename T, int kWidth>
    __device__ void finish(Pack<T, kWidth> const& values, Index query, int column) const {
        a.y().store(a.epilogue<kWidth>(batch, query, head, column)(values), batch, query, head, column);
    }

    /// Passes the rows through the warp's own part of `tile`, so that they leave 16 bytes at a time.
    template <typename Stored>
    __device__ void storeInChunks(OutputTile tile) const {
        // The warp's queries lay there.
        __syncwarp();
#pragma unroll
        for (int pair = 0; pair < kValueSize / 4; ++pair) {
            float const* const sum = softmax.sums[pair / 2] + pair % 2 * 2;
            reinterpret_cast<unsigned*>(tile.at(lane() / 4 + pair % 2 * 8, pair / 2))[lane() % 4] =
                narrowPair<Stored>(sum[0], sum[1]);
        }
        __syncwarp();
        constexpr int kRowChunks = kValueSize / 8;
#pragma unroll
        for (int first = 0; first < 16 * kRowChunks; first += kWarpSize) {
            int const row = (first + lane()) / kRowChunks;
            int const chunk = (first + lane()) % kRowChunks;
            if (row < 16 && firstQuery + row < a.queries()) {
                auto const values = loadPack<8>(reinterpret_cast<Stored const*>(tile.at(row, chunk)));
                if constexpr (kHasEpilogue) {
                    finish(values, firstQuery + row, chunk * 8);
                } else {
                    storePack(reinterpret_cast<Stored*>(a.y().address(batch, firstQuery + row, head, chunk * 8)),
                              values);
                }
            }
        }
    }

    __device__ void storeFromRegisters() const {
        constexpr int kWidth = kValueSize % 2 == 0 ? 2 : 1;
#pragma unroll
        for (int index = 0; index < kValueColumns / 2; index += kWidth) {
            Index const query = firstQuery + lane() / 4 + index / 2 % 2 * 8;
            int const column = index / 4 * 8 + lane() % 4 * 2 + index % 2;
            if (query < a.queries() && column < kValueSize) {
                Pack<float, kWidth> part;
                memcpy(&part, &softmax.sums[index / 4][index % 4], sizeof part);
                finish(part, query, column);
            }
        }
    }

    template <typename Stored>
    __device__ void store(OutputTile tile) const {
        if constexpr (kHasEpilogue && kIs16Bit<Element> && kValueSize % 8 == 0) {
            storeInChunks<Element>(tile);
        } else if constexpr (kIs16Bit<Stored> && kIs16Bit<Element> && kValueSize % 8 == 0) {
            storeInChunks<Stored>(tile);
        } else {
            storeFromRegisters();
        }
    }
};

/// Leaves the result of all warps that share queries with the first of them.
__device__ inline void mergeKeyWarps(RunningSoftmax& softmax, int keyWarp, char* scratch) {
    static_assert(kKeyWarps == 1 || (kValueColumns / 8 + 1) * kThreads * 16 <= kStages * kStageBytes);
    float4* const slot = reinterpret_cast<float4*>(scratch) + threadIdx.x;
    __syncthreads();
    if (keyWarp > 0) {
        softmax.save(slot);
    }
    __syncthreads();
    if (keyWarp == 0) {
#pragma unroll
        for (int other = 1; other < kKeyWarps; ++other) {
            softmax.merge(slot + other * kQueryWarps * kWarpSize);
        }
    }
}

extern "C" __global__ void __launch_bounds__(kThreads, kResidentBlocks) attention(__grid_constant__ Arguments const a) {
    extern __shared__ __align__(1024) char shared[];
    int const warp = warpNumber();
    int const warpRow = warp % kQueryWarps * 16;
    int const keyWarp = warp / kQueryWarps;

    // Blocks start in order, so the causal tiles with the most keys go first. Otherwise a head's tiles are
    // neighbours, and find its keys in the cache.
    Index const tiles = (a.queries() + kBlockQueries - 1) / kBlockQueries;
    Index const planes = a.batches() * a.heads();
    Index const plane = kCausal ? blockIdx.x % planes : blockIdx.x / tiles;
    Index const blockQuery = (kCausal ? tiles - 1 - blockIdx.x / planes : blockIdx.x % tiles) * kBlockQueries;
    Worker worker{a, plane / a.heads(), plane % a.heads(), blockQuery + warpRow};
    Index const group = worker.head / a.headsPerGroup();

    // A team is the warps that multiply together, and so must skip the same keys.
    Index const teamQuery = blockQuery + warpRow / Products::kTeamQueries * Products::kTeamQueries;
    Index const blockKeys = kCausal ? min(a.keys(), blockQuery + kBlockQueries) : a.keys();
    Index const teamKeys = teamQuery >= a.queries() ? 0
                           : kCausal                ? min(a.keys(), teamQuery + Products::kTeamQueries)
                                                    : a.keys();

    auto const bufferOf = [&](Index step) { return shared + kQueryBytes + int(step % kStages) * kStageBytes; };
    auto const startLoading = [&](Index step) {
        Index const first = step * kStageKeys;
        if (first < blockKeys) {
            KeyTile{bufferOf(step)}.load<kHeadSize>(a.k(), worker.batch, group, first, blockKeys - first);
            ValueTile{bufferOf(step) + KeyTile::kBytes}.load<kValueSize>(a.v(), worker.batch, group, first,
                                                                         blockKeys - first);
        }
        commitCopies();
    };

    beginKernel();
    if (blockKeys > 0) {
        QueryTile{shared}.load<kHeadSize>(a.q(), worker.batch, worker.head, blockQuery, a.queries() - blockQuery);
    }
#pragma unroll
    for (int step = 0; step < kStages; ++step) {
        startLoading(step);
    }

#pragma unroll 1
    for (Index step = 0; step * kStageKeys < blockKeys; ++step) {
        Index const firstKey = step * kStageKeys + keyWarp * kWarpKeys;
        if constexpr (kHasMask) {
            worker.mask.load(a, worker.batch, worker.head, worker.firstQuery + lane() / 4, firstKey + lane() % 4 * 2);
        }
        step == 0 ? awaitCopies<kStages - 1>() : awaitCopies<kStages - 2>();
        Products::publishCopies();
        __syncthreads();
        if (step == 0) {
            worker.products.takeQueries(QueryTile{shared}.from(warpRow));
        } else {
            startLoading(step - 1 + kStages);
        }

        KeyTile const keys = KeyTile{bufferOf(step)}.from(keyWarp * kWarpKeys);
        ValueTile const values = ValueTile{bufferOf(step) + KeyTile::kBytes}.from(keyWarp * kWarpKeys);
        if (teamKeys - firstKey > 16) {
            worker.attend<kWarpKeys>(keys, values, firstKey);
        } else if (teamKeys > firstKey) {
            worker.attend<16>(keys, values, firstKey);
        }
    }

    if constexpr (kKeyWarps > 1) {
        mergeKeyWarps(worker.softmax, keyWarp, bufferOf(0));
    }
    if (keyWarp == 0) {
        worker.softmax.finish(kZeroesNan || a.keys() == 0);
        worker.store<decltype(a.y())::Stored>(OutputTile{shared}.from(warpRow));
    }
}
