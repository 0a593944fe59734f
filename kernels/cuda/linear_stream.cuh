// A linear node for up to four tokens on sm_90, which is bound by reading its weights and tries never to stop.
//
// Each multiprocessor has one block, which takes tiles of 16 rows in turn. One warp has the TMA fill a ring, as
// soon as the previous product has left the multiprocessor. kWarps warps hold x in shared memory, and each multiplies
// 128 bytes of a stage's rows with mma.sync. The last warp adds up their sums and finishes the tile.
//
// Odd rows take the two halves of their 128 bytes in the opposite order, which keeps the banks apart. So each token has
// two columns of the product, one with x in either order.
#pragma once

#include "linear_input.cuh"
#include "linear_ring.cuh"

constexpr int kWarps = kStepBytes / 128;
constexpr int kChunkEights = kChunkWeights / 8;
/// Where the four lanes of a row share a scale, that multiplies their sum, in FP32.
constexpr bool kScalesEarly = kBits != 0 && kGroup != kDepth && kGroup % (4 * kChunkWeights) != 0;
static_assert(kTileRows == 16 && kTokens <= 4 && kThreads == (kWarps + 2) * kWarpSize);

struct alignas(128) Shared {
    /// Eights of x, in the order in which the warps' lanes want them.
    Pack<unsigned, 4> x[kTokens][kSteps * kWarps][kChunkEights][8];
    /// For each half of a tile, a token's eight rows.
    float sums[2][kWarps][2][kTokens * 8];
    float squares[kTokens][kWarps];
    RingBarriers ring;
    Barrier summed[2];
    Barrier taken[2];
};
static_assert(sizeof(Shared) <= kOtherBytes && kOtherBytes % 128 == 0);

__device__ inline WeightStage stageAt(Shared& shared, RingCursor cursor, int step) {
    return {reinterpret_cast<char*>(&shared) + kOtherBytes + cursor.stage * WeightStage::kBytes, step};
}

__device__ inline void produce(LinearMaps const& maps, Shared& shared, RingCursor cursor) {
    maps.prefetchThoseOfWeights();
#pragma unroll 1
    for (int tile = blockIdx.x; tile < kTiles; tile += gridDim.x) {
#pragma unroll 1
        for (int step = 0; step < kSteps; ++step, cursor.advance()) {
            shared.ring.emptied[cursor.stage].await(cursor.phase - 1);
            Barrier& filled = shared.ring.filled[cursor.stage];
            filled.arriveExpecting(WeightStage::kBytes);
            stageAt(shared, cursor, step).load<true>(maps, {tile}, filled);
        }
    }
}

/// Adds to the sums of the lane's two rows with token lane % 4.
__device__ inline void multiply(float (&sums)[2], Shared const& shared, WeightStage stage, int warp) {
    int const row = lane() / 4;
    int const token = lane() / 8 % int(kTokens);
#pragma unroll
    for (int turn = 0; turn < 2; ++turn) {
        int const chunk = lane() % 8 ^ turn * 4;
        Pack<unsigned, 4> words[2];
        Levels levels[2];
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            char const* const line = stage.codes + (half * 8 + row) * int(kStepBytes);
            words[half] = loadPack<4>(reinterpret_cast<unsigned const*>(line + (warp * 8 + chunk) * 16));
            levels[half] = stage.levelsAt(half * 8 + row, (warp * 8 + chunk) * kChunkWeights);
        }
        float product[4] = {};
#pragma unroll
        for (int eight = 0; eight < kChunkEights; ++eight) {
            auto const x = loadPack<4>(&shared.x[token][stage.step * kWarps + warp][eight][chunk][0]);
#pragma unroll
            for (int pair = 0; pair < 4; pair += 2) {
                Operand16 weights;
#pragma unroll
                for (int part = 0; part < 4; ++part) {
                    weights[part] =
                        pairOfChunk<kScalesEarly>(words[part % 2], eight * 4 + pair + part / 2, levels[part % 2]);
                }
                multiplyAdd<Element>(product, weights, x[pair], x[pair + 1]);
            }
        }
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            float const own = row % 2 == 0 ? product[half * 2] : product[half * 2 + 1];
            sums[half] = fmaf(own, kScalesEarly ? 1 : levels[half].scale, sums[half]);
        }
    }
}

__device__ inline void consume(Arguments const& a, Shared& shared, RingCursor cursor, int warp) {
    readRows<kWarps, kTokens, kSteps * kStepDepth>(
        a, 0, shared.squares, [&](int token, int position, Pack<Element, 8> const& elements) {
            int const chunk = position / kChunkWeights;
            Pack<unsigned, 4>& to = shared.x[token][chunk / 8][position / 8 % kChunkEights][chunk % 8];
            storePack(&to[0], inOrderOfPairs(elements));
        });
    syncFirstThreads<kWarps * kWarpSize>();
#pragma unroll 1
    for (int tile = blockIdx.x, number = 0; tile < kTiles; tile += gridDim.x, ++number) {
        float sums[2] = {};
#pragma unroll 1
        for (int step = 0; step < kSteps; ++step, cursor.advance()) {
            shared.ring.filled[cursor.stage].await(cursor.phase);
            multiply(sums, shared, stageAt(shared, cursor, step), warp);
            arriveAsWarp(shared.ring.emptied[cursor.stage]);
        }
        shared.taken[number % 2].await(number / 2 - 1);
        if (lane() % 4 < kTokens) {
            shared.sums[number % 2][warp][0][lane() % 4 * 8 + lane() / 4] = sums[0];
            shared.sums[number % 2][warp][1][lane() % 4 * 8 + lane() / 4] = sums[1];
        }
        arriveAsWarp(shared.summed[number % 2]);
    }
}

__device__ inline void finish(Arguments const& a, Shared& shared) {
    awaitInputs();
#pragma unroll 1
    for (int tile = blockIdx.x, number = 0; tile < kTiles; tile += gridDim.x, ++number) {
        auto const finisher = finisherFor<1>(a, Index(lane() / 8), WeightTile<kTileRows>{tile}, lane() % 8);
        shared.summed[number % 2].await(number / 2);
        Pack<float, 1> halves[2] = {};
#pragma unroll
        for (int item = 0; item < 2 * kWarps; ++item) {
            halves[item % 2][0] += shared.sums[number % 2][item / 2][item % 2][lane() % int(kTokens * 8)];
        }
        arriveAsWarp(shared.taken[number % 2]);
        finisher(halves[0], halves[1]);
    }
}

/// Half of the registers are left for the attention that may follow.
extern "C" __global__ void __launch_bounds__(kThreads, kResidentBlocks)
    linear_stream(__grid_constant__ Arguments const a, __grid_constant__ LinearMaps const maps) {
    extern __shared__ __align__(1024) char memory[];
    Shared& shared = *reinterpret_cast<Shared*>(memory);
    releaseDependents();
    if (threadIdx.x < 2) {
        shared.summed[threadIdx.x].initialize(kWarps);
        shared.taken[threadIdx.x].initialize(1);
    }
    shared.ring.initialize(kWarps);
    RingCursor const cursor(kOtherBytes, WeightStage::kBytes);
    int const warp = warpNumber();
    if (warp < kWarps) {
        consume(a, shared, cursor, warp);
    } else if (warp > kWarps) {
        finish(a, shared);
    } else if (isElected()) {
        produce(maps, shared, cursor);
    }
}
