// Flash attention: softmax(scale * q . k + mask) . v without the scores ever reaching memory.
//
// A block takes 16 * kQueryWarps queries of one head, and streams that head's keys and values through kStages
// buffers in shared memory. A warp keeps the scores, softmax statistics and sums of 16 queries in FP32 registers.
// Where queries are too few to fill the GPU, kKeyWarps warps share them: each takes kWarpKeys keys of a stage, and
// their results are merged at the end. Operands are read where they lie, 16 bytes at a time when kAligned.
// Short sequences are bound by latency and memory, long ones by `Products` and the exponentials.
#pragma once

#include "attention_rows.cuh"

constexpr int kQueryBytes = QueryTile::kBytes > OutputTile::kBytes ? QueryTile::kBytes : OutputTile::kBytes;
constexpr int kStageBytes = KeyTile::kBytes + ValueTile::kBytes;
static_assert(kQueryBytes + kStages * kStageBytes == kSharedBytes);

struct Worker : QueryRows {
    Products products;
    MaskPart<kWarpKeys> mask;

    template <int kKeys>
    __device__ void attend(KeyTile keys, ValueTile values, Index firstKey) {
        Fragment<kKeys> scores = {};
        products.score<kKeys>(keys, scores);
        if constexpr (!kScalesLate) {
            mask.apply<kKeys>(scores);
        }
        hideUnseen<kKeys>(scores, firstKey);
        softmax.weigh<kKeys>(scores);
        products.accumulate<kKeys>(scores, values, softmax.sums);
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
    Worker worker{{a, plane / a.heads(), plane % a.heads(), blockQuery + warpRow}};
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
            worker.mask.load(worker, firstKey);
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
