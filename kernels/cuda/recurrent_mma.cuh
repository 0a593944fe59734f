// All the steps of a recurrent layer with 16-bit weights, on the tensor cores of sm_90 and newer.
//
// A cluster takes 4 rows of the batch, and each of its warps 8 hidden units. The weights are the left operand, with two
// gates in a tile, so all the sums of one unit and one row end up in one thread. The first kHeldTiles stay in
// registers, and the rest in shared memory. The right operand has two columns for each row: the state rounded to 16
// bits, and what the rounding left. A warp sends its new states straight into the shared memory of every block, which
// has two buffers that take turns. Bound by the latency of a step.
#pragma once

#include "recurrent_cell.cuh"
#include "tma.cuh"

constexpr int kPaddedUnits = kBlocks * kThreads / 4;
constexpr int kGateTiles = (kGates + 1) / 2;
constexpr int kTiles = kPaddedUnits / 16 * kGateTiles;

/// Its size is worked out in backends/cuda/recurrent_mma.cpp.
struct Shared {
    /// Two neighbouring columns start in different halves of the banks.
    uint4 states[2][8][kPaddedUnits / 64 * 8 + 12];
    uint4 weights[kTiles > kHeldTiles ? kTiles - kHeldTiles : 1][kThreads];
    Barrier filled[2];
};
static_assert(sizeof(Shared) <= kSharedBytes);

/// Of each 32 states, a lane multiplies 8 neighbours in two products, so that it reads them at once.
__device__ inline uint4 fetchTile(Arguments const& a, int tile, int unit) {
    int const product = tile / kGateTiles;
    Weight weights[8] = {};
#pragma unroll
    for (int index = 0; index < 8; ++index) {
        int const gate = tile % kGateTiles * 2 + index / 2 % 2;
        int const depth = product / 2 * 32 + lane() % 4 * 8 + product % 2 * 4 + index / 4 * 2 + index % 2;
        if (gate < kGates && unit < kUnits && depth < kUnits) {
            weights[index] = *a.weights().address({{depth, gate * kUnits + unit}});
        }
    }
    uint4 words;
    memcpy(&words, weights, sizeof words);
    return words;
}

/// Every block gets the warp's 8 x 8 halves, as 16 bytes of each column.
__device__ inline void sendStates(Shared& shared, int buffer, Cell const& cell) {
    float const state = keepFinite<Weight>(cell.hidden);
    float const rest = state - widen(convert<Weight>(state));
    unsigned pair = narrowPair<Weight>(state, rest == rest ? rest : 0);
    asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(pair));
    auto const from = [&](int member) { return __shfl_sync(kWholeWarp, pair, member, 4); };
    uint4 const column{from(0), from(1), from(2), from(3)};
#pragma unroll
    for (int first = 0; first < kBlocks; first += 4) {
        if (int const block = first + lane() % 4; block < kBlocks) {
            sendToBlock(block, &shared.states[buffer][lane() / 4][cell.unit / 8], column, shared.filled[buffer]);
        }
    }
}

__device__ inline Gates recall(Shared const& shared, int buffer, uint4 const (&held)[kHeldTiles], Gates const& bias) {
    // Two chains of sums, as each product waits for the one before it.
    float sums[2][kGateTiles][4] = {};
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) {
        int const product = tile / kGateTiles;
        uint4 const states = shared.states[buffer][lane() / 4][product / 2 * 4 + lane() % 4];
        uint4 const weights = tile < kHeldTiles ? held[tile] : shared.weights[tile - kHeldTiles][threadIdx.x];
        multiplyAdd<Weight>(sums[product % 2][tile % kGateTiles], {weights.x, weights.y, weights.z, weights.w},
                            product % 2 == 0 ? states.x : states.z, product % 2 == 0 ? states.y : states.w);
    }
    Gates recalled = bias;
#pragma unroll
    for (int gate = 0; gate < kGates; ++gate) {
        float const* const even = sums[0][gate / 2] + gate % 2 * 2;
        float const* const odd = sums[1][gate / 2] + gate % 2 * 2;
        recalled[gate] += (even[0] + odd[0]) + (even[1] + odd[1]);
    }
    return recalled;
}

KILN_KERNEL(recurrent_mma) {
    extern __shared__ __align__(16) char bytes[];
    Shared& shared = *reinterpret_cast<Shared*>(bytes);
    if (threadIdx.x < 2) {
        shared.filled[threadIdx.x].initialize(1);
    }
    Barrier::publish();
    __syncthreads();
    syncCluster();
    // The next kernel is not let in early, as it would only hold multiprocessors for all the steps.
    awaitInputs();
    int const unit = (clusterRank() * kThreads + threadIdx.x) / 4;
    Cell cell = Cell::at(a, Index(blockIdx.x / kBlocks) * 4 + lane() % 4, unit);
    Cell::Projected projected[] = {cell.fetch(a, 0), cell.fetch(a, 1)};
    uint4 held[kHeldTiles];
#pragma unroll
    for (int tile = 0; tile < kHeldTiles; ++tile) {
        held[tile] = fetchTile(a, tile, unit);
    }
#pragma unroll 2
    for (int tile = kHeldTiles; tile < kTiles; ++tile) {
        shared.weights[tile - kHeldTiles][threadIdx.x] = fetchTile(a, tile, unit);
    }
    if (a.steps() > 0) {
        sendStates(shared, 0, cell);
    }

    // A warp sends only after it has read, and a step needs what all warps send. So no buffer is written too early.
#pragma unroll 1
    for (Index first = 0; first < a.steps(); first += 2) {
#pragma unroll
        for (int buffer = 0; buffer < 2; ++buffer) {
            Index const step = first + buffer;
            if (step == a.steps()) {
                break;
            }
            if (threadIdx.x == 0) {
                shared.filled[buffer].arriveExpecting(8 * kPaddedUnits * sizeof(Weight));
            }
            Gates const x = widen(projected[buffer]);
            projected[buffer] = cell.fetch(a, step + 2);
            shared.filled[buffer].await(first / 2);
            __syncwarp();
            cell.advance<true>(a, step, x, recall(shared, buffer, held, cell.bias));
            if (step + 1 < a.steps()) {
                sendStates(shared, 1 - buffer, cell);
            }
            cell.storeStep(a, step);
        }
    }
    cell.storeLast(a);
}
