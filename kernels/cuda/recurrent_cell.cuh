// The state of one hidden unit for one row of the batch, which one thread keeps in FP32 for all steps.
#pragma once

constexpr int kLanes = kGates == 3 ? 4 : kGates;

using Gates = Pack<float, kLanes>;

struct Cell {
    using Projected = Pack<decltype(static_cast<Arguments*>(nullptr)->projected())::Stored, kLanes>;

    /// One that is padding stays zero, and touches no tensor.
    bool exists;
    Index row;
    int unit;
    Int64 length;
    Gates bias;
    float hidden;
    float memory;

    __device__ static Cell at(Arguments const& a, Index row, int unit, bool isWanted = true) {
        Cell cell{isWanted && row < a.batch() && unit < kUnits, row, unit};
        if (cell.exists) {
            cell.length = kHasLengths ? Int64(a.lengths().get({{row}})) : Int64(a.steps());
            cell.hidden = a.firstHidden().get({{row, unit}});
            cell.memory = a.firstMemory().get({{row, unit}});
#pragma unroll
            for (int gate = 0; gate < kGates; ++gate) {
                cell.bias[gate] = a.bias().get({{gate * kUnits + unit}});
            }
        }
        return cell;
    }

    __device__ static Index timeOf(Arguments const& a, Index step) { return kIsBackward ? a.steps() - 1 - step : step; }

    __device__ Projected fetch(Arguments const& a, Index step) const {
        Projected projected = {};
#pragma unroll
        for (int gate = 0; gate < kGates; ++gate) {
            if (exists && step < a.steps()) {
                projected[gate] = *a.projected().address({{timeOf(a, step), row, gate * kUnits + unit}});
            }
        }
        return projected;
    }

    /// As kiln/ops/recurrent.h defines it. `r` includes the bias.
    template <bool kIsQuick>
    __device__ void advance(Arguments const& a, Index step, Gates const& x, Gates const& r) {
        auto const sum = [&](int gate) { return x[gate] + r[gate]; };
        auto const opened = [&](int gate) { return kIsQuick ? quickSigmoid(sum(gate)) : opSigmoid(sum(gate)); };
        if (timeOf(a, step) >= length) {
            return;
        }
        if constexpr (kGates == 4) {
            memory = opened(2) * memory + opened(0) * opTanh(sum(3));
            hidden = opened(1) * opTanh(memory);
        } else if constexpr (kGates == 3) {
            float const update = opened(0);
            hidden = (1 - update) * opTanh(x[kLanes / 2] + opened(1) * r[kLanes / 2]) + update * hidden;
        } else {
            hidden = kIsRelu ? opRelu(sum(0)) : opTanh(sum(0));
        }
    }

    __device__ void storeStep(Arguments const& a, Index step) const {
        if (exists) {
            a.sequence().set(timeOf(a, step) < length ? hidden : 0.0F, {{timeOf(a, step), row, unit}});
        }
    }

    __device__ void storeLast(Arguments const& a) const {
        if (exists) {
            a.lastHidden().set(hidden, {{row, unit}});
            if constexpr (kGates == 4) {
                a.lastMemory().set(memory, {{row, unit}});
            }
        }
    }
};
