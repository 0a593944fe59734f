// A convolution of one pixel, a depthwise window and perhaps a projection, on the tensor cores of sm_80 and newer.
//
// A warp takes a slab of 16 wide channels, and walks down its block's strip (bottleneck_strip.cuh). It multiplies with
// the weights on the left, so a lane's sums are two channels of a run of pixels. That is what the window needs
// (bottleneck_window.cuh), and the wide image never leaves the registers. The first weights lie as
// [slab][step][channel][32 bytes], with a lane's 8 bytes together. Bound by the instructions of the window and
// epilogues.
#pragma once

#include "bottleneck_window.cuh"
#if KILN_PROJECTS
#include "bottleneck_projection.cuh"
#endif

class Widening {
public:
    __device__ Widening(Arguments const& a, Index slab) {
        UInt8 const* const weights = a.weights().data + slab * Index(kSteps * 512) + lane() % 2 * 8;
#pragma unroll
        for (int item = 0; item < 2 * kSteps; ++item) {
            int const offset = item / 2 * 512 + swizzled<32>(lane() / 4 * 2 + item % 2, lane() % 4 / 2);
            auto const words = loadPack<2>(reinterpret_cast<unsigned const*>(weights + offset));
            mWeights[item / 2][item % 2] = words[0];
            mWeights[item / 2][item % 2 + 2] = words[1];
        }
    }

    __device__ Run<Accumulator> operator()(char const* line) const {
        char const* const own = line + lane() % 8 * kPixelBytes + lane() / 8 * 16;
        Accumulator sums[kRun / 2][4] = {};
#pragma unroll
        for (int step = 0; step < kSteps; step += 2) {
#pragma unroll
            for (int eight = 0; eight < kRun / 2; ++eight) {
                char const* const pixels = own + eight * 8 * kPixelBytes + step * 32;
                if (step + 1 < kSteps) {
                    Operand16 right;
                    loadMatrices(right, pixels);
                    multiply(sums[eight], mWeights[step], right[0], right[1]);
                    multiply(sums[eight], mWeights[step + 1], right[2], right[3]);
                } else {
                    unsigned right[2];
                    loadMatrices(right, pixels);
                    multiply(sums[eight], mWeights[step], right[0], right[1]);
                }
            }
        }
        Run<Accumulator> run;
#pragma unroll
        for (int place = 0; place < kRun; ++place) {
            run[place] = {{sums[place / 2][place % 2], sums[place / 2][place % 2 + 2]}};
        }
        return run;
    }

private:
    template <typename Sum>
    __device__ static void multiply(Sum (&sum)[4], Operand16 const& left, unsigned right0, unsigned right1) {
        if constexpr (kSame<Element, UInt8> && kSame<Sum, int>) {
            KILN_MMA("m16n8k32.row.col.s32.s8.u8.s32", "+r");
        } else {
            multiplyAdd<Element>(sum, left, right0, right1);
        }
    }

    Operand16 mWeights[kSteps];
};

/// The epilogue that `load(image, row, column)` gives, as a function of a pixel and its row. Unless it varies from
/// pixel to pixel, its operands are loaded once.
template <bool kVaries, typename Load>
__device__ auto epilogueByPixel(Load load) {
    using Epilogue = decltype(load(0, 0, 0));
    if constexpr (kVaries) {
        return
            [load](Pixel pixel, Index row) { return pixel.exists ? load(pixel.image, row, pixel.column) : Epilogue{}; };
    } else {
        return [fixed = load(0, 0, 0)](Pixel, Index) { return fixed; };
    }
}

template <typename T>
__device__ T laneOf(Pack<T, 2> const&);
template <typename Byte>
__device__ ByteLine<Byte> lineOf(Run<Byte> const&);
__device__ FloatLine lineOf(Run<float> const&);
using Line = decltype(lineOf(Run<WideElement>()));

KILN_KERNEL(inverted_bottleneck, void const* taps, char const* projectionWeights) {
    extern __shared__ __align__(128) char shared[];
    Strip const strip(a);
    Index const channel = strip.firstChannel + warpNumber() * 16 + lane() / 4 * 2;
    bool const hasChannels = kChannels % (kThreads / 2) == 0 || channel < kChannels;
    // Spare lanes repeat the last channels, and store nothing.
    Index const loaded = hasChannels ? channel : Index(kChannels - 2);
    unsigned const member = lane() % 4;
    releaseDependents();
    Widening const widen(a, loaded / 16);
    SlidingWindow<Line> window(taps, loaded / 16);
    LineRing const ring(a, strip, shared);
#if KILN_PROJECTS
    Projection const projection(shared + kStages * kLineBytes, projectionWeights);
#endif
    awaitInputs();
    ring.start(a, strip.firstLine);
    auto const widening = epilogueByPixel<kWideningVaries>(
        [&](Index image, Index row, Index column) { return a.widening<2>(image, row, column, loaded); });
    auto const epilogue = epilogueByPixel<kEpilogueVaries>(
        [&](Index image, Index row, Index column) { return a.epilogue<2>(image, row, column, loaded); });
    auto const holdsData = Line::maskOf([&](int place) { return strip.input(a, member, place).exists; });

    // The products run a line ahead, so that they overlap the epilogue.
    Run<Accumulator> ahead = widen(ring.take(a, strip.firstLine));
    auto const lineAt = [&](Index line) -> Line {
        Run<float> sums;
#pragma unroll
        for (int place = 0; place < kRun; ++place) {
            sums[place] = convertPack<float>(ahead[place]);
        }
        ahead = widen(ring.take(a, line + 1));
        Run<WideElement> run;
#pragma unroll
        for (int place = 0; place < kRun; ++place) {
            run[place] = widening(strip.input(a, member, place), line)(sums[place]);
        }
        return {run, holdsData};
    };
    auto const finishRow = [&](Index row) {
        // One pack is narrowed in fewer instructions than its pairs.
        Pack<decltype(laneOf(epilogue(Pixel(), 0)(Pack<float, 2>()))), 2 * kGiven> results;
#pragma unroll
        for (int place = 0; place < kGiven; ++place) {
            Pixel const pixel = strip.output(a, member, place);
            auto const result = epilogue(pixel, row)(convertPack<float>(window.firstRow()[place]));
            bool const exists = pixel.exists && (hasChannels || !KILN_PROJECTS);
            auto const kept = exists ? result : decltype(result){};
            memcpy(&results[2 * place], &kept, sizeof kept);
        }
#if KILN_PROJECTS
        projection.put(row, channel, a.narrowing()(results));
        projection.finish(a, strip, row);
#else
        auto const narrow = a.y().narrow(results);
#pragma unroll
        for (int place = 0; place < kGiven; ++place) {
            if (Pixel const pixel = strip.output(a, member, place); pixel.exists && hasChannels) {
                a.y().store(pairAt(narrow, place), pixel.image, row, pixel.column, channel);
            }
        }
#endif
    };

    // A row is due once its last kStride lines are in. With no branch around the window, its sums move down for free.
    auto const lastLinesOf = [&](Index row) { return (row - 1) * Index(kStride) - a.pads()[0] + Index(kWindow); };
    Index row = strip.firstRow - Index(kPending - 1);
    while (row < strip.firstRow && lastLinesOf(row) + Index(kStride) <= strip.firstLine) {
        ++row;
    }
#pragma unroll 1
    for (; row < strip.endRow && lastLinesOf(row) < strip.endLine; ++row) {
        window.moveDown();
#pragma unroll
        for (int phase = 0; phase < kStride; ++phase) {
            Index const line = lastLinesOf(row) + phase;
            window.add(line >= strip.firstLine && line < strip.endLine ? lineAt(line) : Line(), phase);
        }
        if (row >= strip.firstRow) {
            finishRow(row);
        }
    }
#pragma unroll 1
    for (; row < strip.endRow; ++row) {
        window.moveDown();
        if (row >= strip.firstRow) {
            finishRow(row);
        }
    }
    awaitCopies<0>();
}
