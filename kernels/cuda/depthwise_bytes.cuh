// Depthwise convolution of a channels-last image of bytes (conv_line.cuh). Four lines of the window at a time are
// transposed, so that a word holds one channel of each, and one dp4a takes four taps. A last line on its own stays as
// it is, and its weights have zeros for the other three channels. The weights are words, as [four lines][tap][channel].
// Bound by the instructions of the epilogue, or by memory.
#pragma once

#include "byte_dot.cuh"
#include "conv_line.cuh"

using Byte = decltype(static_cast<Arguments*>(nullptr)->x())::Stored;

/// Of four channels, from a word of each line. The bytes past kLines are arbitrary.
template <int kLines>
__device__ Pack<unsigned, 4> byChannel(Pack<unsigned, 4> const& lines) {
    if constexpr (kLines == 1) {
        return splat<4>(lines[0]);
    } else {
        unsigned const low = __byte_perm(lines[0], lines[1], 0x5140);
        unsigned const high = __byte_perm(lines[0], lines[1], 0x7362);
        if constexpr (kLines < 4) {
            return {{__byte_perm(low, lines[2], 0x4410), __byte_perm(low, lines[2], 0x5532),
                     __byte_perm(high, lines[2], 0x6610), __byte_perm(high, lines[2], 0x7732)}};
        } else {
            unsigned const laterLow = __byte_perm(lines[2], lines[3], 0x5140);
            unsigned const laterHigh = __byte_perm(lines[2], lines[3], 0x7362);
            return {{__byte_perm(low, laterLow, 0x5410), __byte_perm(low, laterLow, 0x7632),
                     __byte_perm(high, laterHigh, 0x5410), __byte_perm(high, laterHigh, 0x7632)}};
        }
    }
}

/// Adds the products of kLines lines, from line 4 * `quad` on.
template <int kLines>
__device__ void addLines(Arguments const& a, Position const& output, Index channel, int quad, Sums& sums) {
    Pack<Byte, kWidth> lines[kLines][kSpan] = {};
#pragma unroll
    for (int line = 0; line < kLines; ++line) {
        auto const tap = unflatten(4 * quad + line, a.lines());
        Position input = output;
        input[1] = channel;
        bool isData = true;
#pragma unroll
        for (int axis = 0; axis < kSpatialAxes; ++axis) {
            input[axis + 2] = tapCoordinate(a, axis, output[axis + 2], tap[axis]);
            isData = isData && (axis == kLast || isWithin(input[axis + 2], a.x().dims[axis + 2]));
        }
        loadLine(a, input, isData, lines[line]);
    }
#pragma unroll
    for (int first = 0; first < kWidth; first += 4) {
        Pack<unsigned, 4> columns[kSpan];
#pragma unroll
        for (int step = 0; step < kSpan; ++step) {
            Pack<unsigned, 4> words = {};
#pragma unroll
            for (int line = 0; line < kLines; ++line) {
                memcpy(&words[line], &lines[line][step][first], sizeof(unsigned));
            }
            columns[step] = byChannel<kLines>(words);
        }
#pragma unroll
        for (int tap = 0; tap < kLineTaps; ++tap) {
            auto const weights = a.w().load<4>(quad * kLineTaps + tap, channel + first);
#pragma unroll
            for (int pixel = 0; pixel < kPixels; ++pixel) {
#pragma unroll
                for (int lane = 0; lane < 4; ++lane) {
                    int& sum = sums[pixel][first + lane];
                    sum = addDot<Byte>(sum, columns[pixel * kLineStride + tap * kLineDilation][lane], weights[lane]);
                }
            }
        }
    }
}

KILN_KERNEL(depthwise_bytes) {
    beginKernel();
    Position output;
    if (!locateThread(a, output)) {
        return;
    }
    Index const channel = output[1] * kWidth;
    output[kRank - 1] *= kPixels;
    Sums sums = {};
#pragma unroll 1
    for (int quad = 0; quad < kLineCount / 4; ++quad) {
        addLines<4>(a, output, channel, quad, sums);
    }
    if constexpr (kLineCount % 4 > 0) {
        addLines<kLineCount % 4>(a, output, channel, kLineCount / 4, sums);
    }
    storeSums(a, output, channel, sums);
}
