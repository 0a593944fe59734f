// All the steps of a recurrent layer in one launch. A cluster takes kRows rows of the batch, and each of its blocks
// kShare of the hidden units, whose weights stay in shared memory if they fit. A thread sums all the gates of one unit
// over one slice of the depth. After each step the blocks trade their new states through two alternating buffers in
// the workspace. The states stay in FP32. Bound by the latency of a step.
#pragma once

#include "recurrent_cell.cuh"

constexpr int kSliceDepth = (kUnits + kSlices - 1) / kSlices;
/// How many states, each of one unit and one row, a thread advances.
constexpr int kTurns = (kShare * kRows + kThreads - 1) / kThreads;

/// Its size is worked out in backends/cuda/recurrent.cpp.
struct Shared {
    alignas(16) float hidden[kUnits][kRows];
    alignas(16) float sums[kSlices][kRows][kShare][kLanes];
    alignas(16) Weight weights[kIsResident ? kUnits : 1][kIsResident ? kShare : 1][kLanes];
};

__device__ inline Pack<Weight, kLanes> fetchWeights(Arguments const& a, int depth, int unit) {
    Pack<Weight, kLanes> weights = {};
#pragma unroll
    for (int gate = 0; gate < kGates; ++gate) {
        if (unit < kUnits) {
            weights[gate] = *a.weights().address({{depth, gate * kUnits + unit}});
        }
    }
    return weights;
}

__device__ inline void multiply(Arguments const& a, Shared& shared, int firstUnit) {
    for (int item = threadIdx.x; item < kSlices * kShare; item += kThreads) {
        int const slice = item / kShare;
        int const unit = item % kShare;
        Gates sums[kRows] = {};
#pragma unroll 8
        for (int depth = slice * kSliceDepth; depth < min((slice + 1) * kSliceDepth, int(kUnits)); ++depth) {
            Gates const weights = widen(kIsResident ? loadPack<kLanes>(shared.weights[depth][unit])
                                                    : fetchWeights(a, depth, firstUnit + unit));
            auto const hidden = loadPack<kRows>(shared.hidden[depth]);
#pragma unroll
            for (int term = 0; term < kRows * kGates; ++term) {
                sums[term / kGates][term % kGates] += hidden[term / kGates] * weights[term % kGates];
            }
        }
#pragma unroll
        for (int row = 0; row < kRows; ++row) {
            storePack(shared.sums[slice][row][unit], sums[row]);
        }
    }
}

KILN_KERNEL(recurrent) {
    extern __shared__ __align__(16) char bytes[];
    Shared& shared = *reinterpret_cast<Shared*>(bytes);
    Index const group = blockIdx.x / kBlocks;
    Index const firstRow = group * kRows;
    int const firstUnit = blockIdx.x % kBlocks * kShare;
    // The next kernel is not let in early, as it would only hold multiprocessors for all the steps.
    awaitInputs();

    for (int item = threadIdx.x; kIsResident && item < kUnits * kShare; item += kThreads) {
        storePack(shared.weights[item / kShare][item % kShare],
                  fetchWeights(a, item / kShare, firstUnit + item % kShare));
    }
    for (int item = threadIdx.x; item < kUnits * kRows; item += kThreads) {
        Index const row = firstRow + item % kRows;
        shared.hidden[item / kRows][item % kRows] = row < a.batch() ? a.firstHidden().get({{row, item / kRows}}) : 0;
    }
    Cell cells[kTurns];
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn) {
        int const item = turn * kThreads + threadIdx.x;
        cells[turn] = Cell::at(a, firstRow + item / kShare, firstUnit + item % kShare, item / kShare < kRows);
    }
    __syncthreads();

    for (Index step = 0; step < a.steps(); ++step) {
        float* const traded = a.traded().address({{group, step % 2, 0}});
        // Requested first, so that they arrive during the products.
        Cell::Projected projected[kTurns];
#pragma unroll
        for (int turn = 0; turn < kTurns; ++turn) {
            projected[turn] = cells[turn].fetch(a, step);
        }
        multiply(a, shared, firstUnit);
        __syncthreads();
#pragma unroll
        for (int turn = 0; turn < kTurns; ++turn) {
            Cell& cell = cells[turn];
            if (!cell.exists) {
                continue;
            }
            Gates recalled = cell.bias;
#pragma unroll
            for (int slice = 0; slice < kSlices; ++slice) {
                Gates const part = loadPack<kLanes>(shared.sums[slice][cell.row - firstRow][cell.unit - firstUnit]);
#pragma unroll
                for (int gate = 0; gate < kGates; ++gate) {
                    recalled[gate] += part[gate];
                }
            }
            cell.advance<false>(a, step, widen(projected[turn]), recalled);
            (kBlocks > 1 ? traded : shared.hidden[0])[cell.unit * kRows + cell.row - firstRow] = cell.hidden;
            cell.storeStep(a, step);
        }
#if __CUDA_ARCH__ >= 900
        if constexpr (kBlocks > 1) {
            asm volatile("barrier.cluster.arrive.release; barrier.cluster.wait.acquire;" ::: "memory");
            for (int item = threadIdx.x; item < kUnits * kRows; item += kThreads) {
                if (firstRow + item % kRows < a.batch()) {
                    shared.hidden[item / kRows][item % kRows] = *static_cast<float const volatile*>(traded + item);
                }
            }
        }
#endif
        __syncthreads();
    }

#pragma unroll
    for (Cell const& cell : cells) {
        cell.storeLast(a);
    }
}
