// A linear node for many tokens on sm_90a, from the same weights as linear_stream.cuh reads.
//
// The weights are the left operand of wgmma, 64 rows for each of a block's warpgroups, and kTokens tokens are the right
// one. Both come through a ring, the first weights while the previous kernel still runs. Those of 8 or 4 bits pass
// through registers, where they are widened. Where tiles are too few to fill the GPU, the blocks of a cluster share out
// the depth of one. The sums go through shared memory, and are added there in a fixed order. Bound by memory up to
// about 128 tokens, and then by the tensor cores and L2.
#pragma once

#include "linear_input.cuh"
#include "linear_ring.cuh"
#include "warpgroup.cuh"

constexpr int kConsumers = 2 * kTileRows;
/// A panel has 64 elements of each token.
constexpr int kPanels = kStepDepth / 64;
constexpr int kPanelBytes = kTokens * 128;
constexpr int kStageBytes = (kPanels * kPanelBytes + WeightStage::kBytes + 1023) / 1024 * 1024;
/// Of a token's sums in shared memory, padded so that the banks are apart.
constexpr int kSumsPitch = kTileRows + 4;
/// A row's only scale multiplies its sum, in FP32.
constexpr bool kScalesEarly = kBits != 0 && kGroup != kDepth;
static_assert(sizeof(RingBarriers) <= kOtherBytes && kOtherBytes % 1024 == 0);

/// Typed as floats, sums are at times copied between registers within the loop, and wgmma then waits for each copy.
using SumBits = Fragment<kTokens, int>;

struct Block {
    Arguments const& a;
    RingBarriers& ring;
    /// The stages, and in the end the sums.
    char* memory;
    int ranks = clusterSize();
    int rank = clusterRank();
    int firstStep = kSteps * rank / ranks;
    int endStep = kSteps * (rank + 1) / ranks;
    /// Blocks with the same weights are neighbours, and so find them in L2.
    unsigned tokenTiles = (a.tokens() + int(kTokens) - 1) / int(kTokens);
    Index firstToken = Index(blockIdx.x / ranks % tokenTiles) * int(kTokens);
    WeightTile<kTileRows> tile{int(blockIdx.x / ranks / tokenTiles)};

    __device__ char* panelsAt(RingCursor cursor) const { return memory + cursor.stage * kStageBytes; }
    __device__ WeightStage weightsAt(RingCursor cursor, int step) const {
        return {panelsAt(cursor) + kPanels * kPanelBytes, step};
    }
    __device__ float* sumsOf(int token) const { return reinterpret_cast<float*>(memory) + token * kSumsPitch; }
};

__device__ inline void produce(Block const& block, LinearMaps const& maps, RingCursor cursor) {
    auto const loadWeights = [&](RingCursor at, int step) {
        block.ring.filled[at.stage].arriveExpecting(kPanels * kPanelBytes + WeightStage::kBytes);
        if (block.tokenTiles == 1) {
            block.weightsAt(at, step).load<true>(maps, block.tile, block.ring.filled[at.stage]);
        } else {
            block.weightsAt(at, step).load<false>(maps, block.tile, block.ring.filled[at.stage]);
        }
    };
    maps.prefetchThoseOfWeights();
    prefetchMap(maps.x);
#pragma unroll 1
    for (RingCursor early = cursor; early.phase == 0 && block.firstStep + early.stage < block.endStep;
         early.advance()) {
        loadWeights(early, block.firstStep + early.stage);
    }
    awaitInputs();
#pragma unroll 1
    for (int step = block.firstStep; step < block.endStep; ++step, cursor.advance()) {
        if (cursor.phase > 0) {
            block.ring.emptied[cursor.stage].await(cursor.phase - 1);
            loadWeights(cursor, step);
        }
#pragma unroll
        for (int panel = 0; panel < kPanels; ++panel) {
            copyBox<false>(block.panelsAt(cursor) + panel * kPanelBytes, maps.x, block.firstToken,
                           step * kStepDepth + panel * 64, block.ring.filled[cursor.stage]);
        }
    }
}

/// A panel's depth of rows `place` and `place` + 8, as four left operands. It also gives their scales.
__device__ inline void widenPanel(Operand16 (&weights)[4], float (&scales)[2], WeightStage stage, int place,
                                  int panel) {
    constexpr int kChunkOperands = kChunkWeights < 16 ? 1 : kChunkWeights / 16;
#pragma unroll
    for (int item = 0; item < 8; ++item) {
        int const operand = item / 2;
        int const row = place + item % 2 * 8;
        // No group is shorter than 32 weights.
        Levels const levels = stage.levelsAt(row, panel * 64 + (kGroup % 64 == 0 ? 0 : operand / 2 * 32));
        auto const* const words = reinterpret_cast<unsigned const*>(
            stage.codes + swizzled<kStepBytes>(row, (panel * 4 + operand) / kChunkOperands));
        // The lane's weights are 2 * (lane % 4) and the next, and the two that lie eight further on.
        unsigned const word =
            __byte_perm(words[lane() / 2 % 2], words[lane() / 2 % 2 + 2], lane() % 2 == 0 ? 0x5140 : 0x7362);
        weights[operand][item % 2] = decodePair<kScalesEarly>(word, 0, operand % kChunkOperands, levels);
        weights[operand][item % 2 + 2] = decodePair<kScalesEarly>(word, 1, operand % kChunkOperands, levels);
        scales[item % 2] = kScalesEarly ? 1 : levels.scale;
    }
}

/// A template, since only one form of startProduct() exists.
template <typename Sums>
__device__ void multiplyStage(Sums& sums, float (&scales)[2], char const* panels, WeightStage stage, int warp,
                              bool adds) {
    Panel<128> const x(panels);
    if constexpr (kBits == 0) {
        Panel<128> const weights(stage.codes + warp / 4 * 64 * 128);
        fenceProducts();
#pragma unroll
        for (int depth = 0; depth < 128; depth += 32) {
            startProduct(sums, weights.moved(depth).descriptor(), x.moved(depth).descriptor(), adds || depth > 0);
        }
        commitProducts();
        awaitProducts<1>();
    } else {
#pragma unroll
        for (int panel = 0; panel < kPanels; ++panel) {
            Operand16 weights[4];
            widenPanel(weights, scales, stage, warp * 16 + lane() / 4, panel);
            pin(weights);
            fenceProducts();
#pragma unroll
            for (int operand = 0; operand < 4; ++operand) {
                startProduct(sums, weights[operand], x.moved(panel * kPanelBytes + operand * 32).descriptor(),
                             adds || panel > 0 || operand > 0);
            }
            commitProducts();
            awaitProducts<0>();
        }
    }
}

__device__ inline void consume(Block const& block, RingCursor cursor, int warp) {
    SumBits sums;
    float scales[2] = {1, 1};
#pragma unroll 1
    for (int step = block.firstStep, previous = 0; step < block.endStep; ++step, cursor.advance()) {
        block.ring.filled[cursor.stage].await(cursor.phase);
        multiplyStage(sums, scales, block.panelsAt(cursor), block.weightsAt(cursor, step), warp,
                      step > block.firstStep);
        // Products from shared memory are still under way, but for those of the step before.
        if (kBits != 0 || step > block.firstStep) {
            arriveAsWarp(block.ring.emptied[kBits == 0 ? previous : cursor.stage]);
        }
        previous = cursor.stage;
    }
    awaitProducts<0>();
    pin(sums);
    syncFirstThreads<kConsumers>();
#pragma unroll
    for (int item = 0; item < kTokens / 2; ++item) {
        block.sumsOf(item / 4 * 8 + lane() % 4 * 2 + item % 2)[warp * 16 + item / 2 % 2 * 8 + lane() / 4] =
            __int_as_float(sums[item / 4][item % 4]) * scales[item / 2 % 2];
    }
}

/// Of all blocks of the cluster.
__device__ inline Pack<float, kWidth> wholeSums(Block const& block, float const* own) {
    if (block.ranks == 1) {
        return loadPack<kWidth>(own);
    }
    Pack<float, kWidth> sums = {};
#pragma unroll 2
    for (int rank = 0; rank < block.ranks; ++rank) {
        auto const part = loadPack<kWidth>(inBlock(rank, own));
#pragma unroll
        for (int index = 0; index < kWidth; ++index) {
            sums[index] += part[index];
        }
    }
    return sums;
}

/// The cluster's threads take the tile's packs in turn, and each starts the loads for several before it stores any.
template <int... kTurns>
__device__ void finish(Block const& block) {
    constexpr int kTokenPacks = kTileRows / 2 / kWidth;
    int const packs = int(min(block.a.tokens() - block.firstToken, Index(kTokens))) * kTokenPacks;
    int const stride = block.ranks * kConsumers;
#pragma unroll 1
    for (int first = block.rank * kConsumers + threadIdx.x; first < packs; first += sizeof...(kTurns) * stride) {
        int const place = first % kTokenPacks * kWidth;
        auto const tokenAt = [&](int turn) { return (first + turn * stride) / kTokenPacks; };
        auto const finisherAt = [&](int turn) {
            return finisherFor<kWidth>(block.a, block.firstToken + tokenAt(turn), block.tile, place);
        };
        decltype(finisherAt(0)) const finishers[] = {finisherAt(kTurns)...};
#pragma unroll
        for (int turn = 0; turn < sizeof...(kTurns); ++turn) {
            if (first + turn * stride < packs) {
                float const* const upper = block.sumsOf(tokenAt(turn)) + place;
                finishers[turn](wholeSums(block, upper), wholeSums(block, upper + kTileRows / 2));
            }
        }
    }
}

extern "C" __global__ void __launch_bounds__(kThreads, kResidentBlocks)
    linear_wgmma(__grid_constant__ Arguments const a, __grid_constant__ LinearMaps const maps) {
    extern __shared__ __align__(1024) char memory[];
    Block const block{a, *reinterpret_cast<RingBarriers*>(memory), memory + kOtherBytes};
    releaseDependents();
    block.ring.initialize(kConsumers / kWarpSize);
    RingCursor const cursor(kOtherBytes, kStageBytes);
    int const warp = warpNumber();
    bool const isConsumer = warp < kConsumers / kWarpSize;
    if (isConsumer) {
        awaitInputs();
        consume(block, cursor, warp);
    } else if (isElected()) {
        produce(block, maps, cursor);
    }
    __syncwarp();
    block.ranks == 1 ? __syncthreads() : shareWithCluster();
    if (isConsumer) {
        kTokens <= 32 ? finish<0>(block) : finish<0, 1, 2, 3>(block);
    }
    // A block's shared memory ends with it.
    if (block.ranks > 1) {
        syncCluster();
    }
}
