// What the direct convolutions share: a thread sums kWidth channels at kPixels neighbouring positions of the last axis,
// and takes the window a line of kLineTaps taps at a time.
#pragma once

#include "window.cuh"

constexpr int kLast = kSpatialAxes - 1;
/// The inputs of a line.
constexpr int kSpan = (kPixels - 1) * kLineStride + (kLineTaps - 1) * kLineDilation + 1;

using Sums = Pack<Pack<Accumulator, kWidth>, kPixels>;

/// `line` holds zeros, which stay where it reads padding.
template <int kChannels, typename Stored>
__device__ void loadLine(Arguments const& a, Position input, bool isData, Pack<Stored, kChannels> (&line)[kSpan]) {
    auto const x = a.x();
#pragma unroll
    for (int step = 0; step < kSpan; ++step, ++input[kRank - 1]) {
        if constexpr (sizeof(line[step]) > sizeof(unsigned)) {
            line[step] =
                loadOr<kChannels>(isData && isWithin(input[kRank - 1], x.dims[kRank - 1]), x.address(input), {});
        } else if (isData && isWithin(input[kRank - 1], x.dims[kRank - 1])) {
            // A single word loads faster so, with the conditions of its line apart.
            line[step] = loadPack<kChannels>(x.address(input));
        }
    }
}

/// Through the epilogue, from the pixel `output` on.
__device__ inline void storeSums(Arguments const& a, Position const& output, Index channel, Sums const& sums) {
    Index row = output[0];
#pragma unroll
    for (int axis = 2; axis < kRank; ++axis) {
        row = row * a.outputDims()[axis] + output[axis];
    }
    auto const forEachPixel = [&](auto visit) {
#pragma unroll
        for (int pixel = 0; pixel < kPixels; ++pixel) {
            if (a.outputDims()[kRank - 1] % kPixels == 0 || output[kRank - 1] + pixel < a.outputDims()[kRank - 1]) {
                visit(pixel);
            }
        }
    };
    decltype(a.epilogue<kWidth>(0, 0)) epilogues[kPixels] = {};
    forEachPixel([&](int pixel) { epilogues[pixel] = a.epilogue<kWidth>(row + pixel, channel); });
    forEachPixel([&](int pixel) { a.y().store(epilogues[pixel](sums[pixel]), row + pixel, channel); });
}
