// A team (team.cuh) reduces one output, reading packs of kWidth along the reduced axes; or, where the kept
// axes are the contiguous ones as in channels-last pooling, kOutputs adjacent outputs. Where the outputs
// are too few to fill the GPU, kSplits blocks share each, and write partial results. Bound by memory.
#pragma once

#include "kiln/ops/reduction.h"
#include "team.cuh"

constexpr bool kFindsPosition = kKind == kArgMin || kKind == kArgMax;

struct Candidate {
    Accumulator value;
    /// -1 before any element.
    Index position;
};

__device__ inline Candidate combine(Candidate left, Candidate right) {
    auto const beats = [](Accumulator x, Accumulator y) {
        return (kKind == kArgMin ? x < y : x > y) || (opIsNan(x) && !opIsNan(y));
    };
    if (left.position < 0 || right.position < 0) {
        return left.position < 0 ? right : left;
    }
    bool const leftWinsTie = (left.position > right.position) == kLastOfTies;
    return beats(left.value, right.value) || (!beats(right.value, left.value) && leftWinsTie) ? left : right;
}

__device__ inline Accumulator combine(Accumulator left, Accumulator right) {
    switch (kKind) {
    case kProduct: return opMultiply(left, right);
    case kMin: return opMin(left, right);
    case kMax: return opMax(left, right);
    default: return opAdd(left, right);
    }
}

__device__ inline auto partial(Accumulator value, Index position) {
    if constexpr (kFindsPosition) {
        return Candidate{value, position};
    } else {
        return value;
    }
}

__device__ inline Int64 finish(Candidate best, Index) { return best.position < 0 ? 0 : best.position; }
__device__ inline Accumulator finish(Accumulator total, Index count) {
    return kKind == kMean ? opDivide(total, Accumulator(count)) : total;
}

KILN_KERNEL(reduce) {
    beginKernel();
    Index const first = teamRow() * kOutputs;
    Index const length = first < a.outputs() ? a.length() : 0;
    Accumulator const identity = kKind == kProduct ? 1
                                 : kKind == kMin   ? highest<Wide<Element>>()
                                 : kKind == kMax   ? lowest<Wide<Element>>()
                                                   : 0;
    auto partials = splat<kOutputs>(partial(identity, -1));
    Index const split = kSplits > 1 ? blockIdx.y : 0;
#pragma unroll 4
    for (Index step = (split * kTeam + teamMember()) * kWidth; step < length; step += kSplits * kTeam * kWidth) {
        auto const values = convertPack<Accumulator>(kOutputs > 1 ? a.x().load<kWidth * kOutputs>(step, first)
                                                                  : a.x().load<kWidth * kOutputs>(first, step));
#pragma unroll
        for (int lane = 0; lane < kWidth * kOutputs; ++lane) {
            auto& mine = partials[lane % kOutputs];
            mine = combine(mine, partial(values[lane], step + lane % kWidth));
        }
    }
    partials = teamReduce<0>(partials, [](auto left, auto const& right) {
#pragma unroll
        for (int lane = 0; lane < kOutputs; ++lane) {
            left[lane] = combine(left[lane], right[lane]);
        }
        return left;
    });
    if (first < a.outputs() && teamMember() == 0) {
        Pack<decltype(finish(partials[0], 0)), kOutputs> results;
#pragma unroll
        for (int lane = 0; lane < kOutputs; ++lane) {
            results[lane] = finish(partials[lane], a.divisor());
        }
        a.y().store(results, split * a.outputs() + first);
    }
}
