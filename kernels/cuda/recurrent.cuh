// All the steps of a recurrent layer in one launch. A cluster takes kRows rows of the batch, and each of its blocks
// kShare of the hidden units, whose weights stay in shared memory if they fit. A thread sums all the gates of one unit
// over one slice of the depth. After each step the blocks trade their new states through two alternating buffers in
// the workspace. The states stay in FP32. Bound by the latency of a step.
#pragma once

constexpr int kLanes = kGates == 3 ? 4 : kGates;
constexpr int kSliceDepth = (kUnits + kSlices - 1) / kSlices;
/// How many states, each of one unit and one row, a thread advances.
constexpr int kTurns = (kShare * kRows + kThreads - 1) / kThreads;

using Gates = Pack<float, kLanes>;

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

/// As kiln/ops/recurrent.h defines it.
__device__ inline void advance(Gates const& x, Gates const& r, float& hidden, float& memory) {
    auto const sum = [&](int gate) { return x[gate] + r[gate]; };
    if constexpr (kGates == 4) {
        memory = opSigmoid(sum(2)) * memory + opSigmoid(sum(0)) * opTanh(sum(3));
        hidden = opSigmoid(sum(1)) * opTanh(memory);
    } else if constexpr (kGates == 3) {
        float const update = opSigmoid(sum(0));
        hidden = (1 - update) * opTanh(x[kLanes / 2] + opSigmoid(sum(1)) * r[kLanes / 2]) + update * hidden;
    } else {
        hidden = kIsRelu ? opRelu(sum(0)) : opTanh(sum(0));
    }
}

/// One unit of one row, which one thread keeps for all steps.
struct State {
    bool exists;
    int row;
    int unit;
    Int64 length;
    Gates bias;
    float hidden;
    float memory;
};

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
    State states[kTurns] = {};
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn) {
        State& state = states[turn];
        int const item = turn * kThreads + threadIdx.x;
        state.row = item / kShare;
        state.unit = firstUnit + item % kShare;
        Index const row = firstRow + state.row;
        state.exists = state.row < kRows && state.unit < kUnits && row < a.batch();
        if (state.exists) {
            state.length = kHasLengths ? Int64(a.lengths().get({{row}})) : Int64(a.steps());
            state.hidden = a.firstHidden().get({{row, state.unit}});
            state.memory = a.firstMemory().get({{row, state.unit}});
#pragma unroll
            for (int gate = 0; gate < kGates; ++gate) {
                state.bias[gate] = a.bias().get({{gate * kUnits + state.unit}});
            }
        }
    }
    __syncthreads();

    for (Index step = 0; step < a.steps(); ++step) {
        Index const time = kIsBackward ? a.steps() - 1 - step : step;
        float* const traded = a.traded().address({{group, step % 2, 0}});
        // Requested first, so that they arrive during the products.
        Pack<decltype(a.projected())::Stored, kLanes> projected[kTurns] = {};
#pragma unroll
        for (int item = 0; item < kTurns * kGates; ++item) {
            State const& state = states[item / kGates];
            if (state.exists) {
                projected[item / kGates][item % kGates] =
                    *a.projected().address({{time, firstRow + state.row, item % kGates * kUnits + state.unit}});
            }
        }
        multiply(a, shared, firstUnit);
        __syncthreads();
#pragma unroll
        for (int turn = 0; turn < kTurns; ++turn) {
            State& state = states[turn];
            if (!state.exists) {
                continue;
            }
            Gates recalled = state.bias;
#pragma unroll
            for (int slice = 0; slice < kSlices; ++slice) {
                Gates const part = loadPack<kLanes>(shared.sums[slice][state.row][state.unit - firstUnit]);
#pragma unroll
                for (int gate = 0; gate < kGates; ++gate) {
                    recalled[gate] += part[gate];
                }
            }
            if (time < state.length) {
                advance(widen(projected[turn]), recalled, state.hidden, state.memory);
            }
            (kBlocks > 1 ? traded : shared.hidden[0])[state.unit * kRows + state.row] = state.hidden;
            a.sequence().set(time < state.length ? state.hidden : 0.0F, {{time, firstRow + state.row, state.unit}});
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
    for (State const& state : states) {
        if (state.exists) {
            a.lastHidden().set(state.hidden, {{firstRow + state.row, state.unit}});
            if constexpr (kGates == 4) {
                a.lastMemory().set(state.memory, {{firstRow + state.row, state.unit}});
            }
        }
    }
}
