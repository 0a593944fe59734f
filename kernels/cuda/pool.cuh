// Max and average pooling over any number of axes. A thread gives kWidth channels of one output position,
// or one with kGivesIndices. Small windows are unrolled so that their loads overlap. Bound by memory: L1
// serves the windows that overlap.
#pragma once

#include "window.cuh"

KILN_KERNEL(pool) {
    beginKernel();
    Position output;
    if (!locateThread(a, output)) {
        return;
    }
    output[1] *= kWidth;
    auto const x = a.x();
    using Stored = decltype(x)::Stored;
    auto const neutral = convert<Stored>(kTakesMax ? lowest<Wide<Stored>>() : 0);
    auto results = splat<kWidth>(Accumulator(kTakesMax ? lowest<Wide<Stored>>() : 0));
    auto winners = splat<kWidth>(Int64(-1));
    Index counted = 0;

#pragma unroll kUnrolledTaps
    for (Index flat = 0; flat < kTaps; ++flat) {
        auto const tap = unflatten(flat, a.window());
        Position input = output;
        Int64 place = Int64(output[0]) * x.dims[1] + output[1];
        bool isData = true;
        bool isCounted = true;
#pragma unroll
        for (int axis = 0; axis < kSpatialAxes; ++axis) {
            Index const coordinate = input[axis + 2] = tapCoordinate(a, axis, output[axis + 2], tap[axis]);
            isData = isData && isWithin(coordinate, x.dims[axis + 2]);
            isCounted = isCounted && coordinate < x.dims[axis + 2] + a.padsAfter()[axis];
            place = place * x.dims[axis + 2] + coordinate;
        }
        auto const stored = loadOr<kWidth>(isData, x.address(input), splat<kWidth>(neutral));
        counted += kCountsPadding ? isCounted : isData;
#pragma unroll
        for (int lane = 0; lane < kWidth; ++lane) {
            Accumulator const value = widen(stored[lane]);
            bool const wins = value > results[lane] || (opIsNan(value) && !opIsNan(results[lane]));
            if (kGivesIndices && isData && (wins || winners[lane] < 0)) {
                winners[lane] = place;
            }
            results[lane] = kTakesMax ? opMax(results[lane], value) : results[lane] + value;
        }
    }
    if constexpr (!kTakesMax) {
#pragma unroll
        for (int lane = 0; lane < kWidth; ++lane) {
            results[lane] = opDivide(results[lane], Accumulator(counted));
        }
    }
    a.y().store(results, output);
    if constexpr (kGivesIndices) {
        a.indices().store(winners, output);
    }
}
