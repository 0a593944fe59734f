// Convolution and its transpose without tensor cores, for any type, rank and groups. A thread sums kWidth
// output channels at kPixels neighbouring positions of the last axis, so it loads each input of a line once
// for all kLineTaps taps that use it. The weights are seen as [tap][channel of the group][output channel].
// Depthwise, an input pack holds the thread's own channels; else kDepth channels that feed all of them.
// Bound by memory for small depthwise windows, else by FMA issue.
#pragma once

#include "conv_line.cuh"

/// -1 where a tap of a transposed convolution falls between two inputs.
__device__ inline Index inputCoordinate(Arguments const& a, int axis, Index output, Index tap) {
    if constexpr (kTransposed) {
        Index const spread = output + a.padsBefore()[axis] - tap * a.dilations()[axis];
        return spread % a.strides()[axis] == 0 ? spread / a.strides()[axis] : -1;
    } else {
        return tapCoordinate(a, axis, output, tap);
    }
}

/// Adds the products of one line of taps, whose first reads `input`, for kDepth channels from `depth` on.
__device__ inline void addLine(Arguments const& a, Position input, bool isData, Index firstTap, Index depth,
                               Index channel, Sums& sums) {
    Pack<decltype(a.x())::Stored, kDepth> line[kSpan] = {};
    loadLine(a, input, isData, line);
#pragma unroll
    for (int tap = 0; tap < kLineTaps; ++tap) {
#pragma unroll
        for (int source = 0; source < (kDepthwise ? 1 : kDepth); ++source) {
            auto const weights = convertPack<Accumulator>(a.w().load<kWidth>(firstTap + tap, depth + source, channel));
#pragma unroll
            for (int pixel = 0; pixel < kPixels; ++pixel) {
#pragma unroll
                for (int lane = 0; lane < kWidth; ++lane) {
                    auto const value = line[pixel * kLineStride + tap * kLineDilation][kDepthwise ? lane : source];
                    sums[pixel][lane] =
                        opAdd(sums[pixel][lane], opMultiply(convert<Accumulator>(value), weights[lane]));
                }
            }
        }
    }
}

KILN_KERNEL(direct_conv) {
    beginKernel();
    Position output;
    if (!locateThread(a, output)) {
        return;
    }
    Index const channel = output[1] * kWidth;
    output[kRank - 1] *= kPixels;
    Index const firstInput = kDepthwise ? channel : channel / a.groupOutputs() * a.groupInputs();

    Sums sums = {};
#pragma unroll kUnrolledLines
    for (Index line = 0; line < a.lineCount(); ++line) {
        auto const tap = unflatten(line, a.lines());
        Position input = output;
        bool isData = true;
#pragma unroll
        for (int axis = 0; axis < kSpatialAxes; ++axis) {
            input[axis + 2] = inputCoordinate(a, axis, output[axis + 2], tap[axis]);
            isData = isData && ((axis == kLast && kSpan > 1) || isWithin(input[axis + 2], a.x().dims[axis + 2]));
        }
        // Skipping is a branch, which would keep the loads of unrolled lines from overlapping.
        if (!isData && kUnrolledLines == 1) {
            continue;
        }
#pragma unroll 1
        for (Index depth = 0; depth < a.groupInputs(); depth += kDepth) {
            input[1] = firstInput + depth;
            addLine(a, input, isData, line * kLineTaps, depth, channel, sums);
        }
    }
    storeSums(a, output, channel, sums);
}
