#include "kernels/cpu/channelwise.h"
#include "kernels/cpu/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/channelwise.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/byte_vectors.h"
#include "kernels/cpu/result_vectors.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

struct Tap {
    void const* input;
    float const* weights;
};

/// Neighbouring pixels whose taps differ only by a step through the input.
struct PixelRun {
    Span<Tap> taps;
    int64_t inputStep;
    int64_t channels;
    float divisor;
    Destination destination;
};

template <Blend kBlend, typename Element, int kPixels, int kVectors, typename Tag>
HWY_INLINE void blendTile(Tag tag, PixelRun const& run, int64_t pixel, int64_t channel) {
    constexpr int64_t kWidth = hn::MaxLanes(Tag());
    hn::Vec<Tag> sums[kPixels][kVectors];
    KILN_UNROLL for (auto& line : sums) {
        KILN_UNROLL for (auto& sum : line) { sum = hn::Set(tag, kBlend == Blend::kMax ? -INFINITY : 0); }
    }
    int64_t const step = run.inputStep;
    for (Tap const tap : run.taps) {
        Element const* const input = static_cast<Element const*>(tap.input) + pixel * step + channel;
        KILN_UNROLL for (int vector = 0; vector < kVectors; ++vector) {
            auto const weight =
                kBlend == Blend::kWeighted ? hn::LoadU(tag, tap.weights + channel + vector * kWidth) : hn::Set(tag, 1);
            KILN_UNROLL for (int line = 0; line < kPixels; ++line) {
                auto const value = loadAsFloats(tag, input + line * step + vector * kWidth);
                auto& sum = sums[line][vector];
                sum = kBlend == Blend::kMax ? maxOrNan(sum, value) : hn::MulAdd(value, weight, sum);
            }
        }
    }
    if constexpr (kBlend == Blend::kAverage) {
        KILN_UNROLL for (auto& line : sums) {
            KILN_UNROLL for (auto& sum : line) { sum = sum / hn::Set(tag, run.divisor); }
        }
    }
    storeTile(tag, sums, run.destination, pixel, channel);
}

template <Blend kBlend, typename Element, int kPixels, int kVectors>
HWY_NOINLINE void blendPixels(PixelRun const run, Range pixels) {
    int64_t const whole = run.channels / (kVectors * kLanes) * (kVectors * kLanes);
    int64_t const vectorized = run.channels / kLanes * kLanes;
    for (int64_t pixel = pixels.first; pixel < pixels.last; pixel += kPixels) {
        for (int64_t channel = 0; channel < whole; channel += kVectors * kLanes) {
            blendTile<kBlend, Element, kPixels, kVectors>(Wide(), run, pixel, channel);
        }
        for (int64_t channel = whole; channel < vectorized; channel += kLanes) {
            blendTile<kBlend, Element, kPixels, 1>(Wide(), run, pixel, channel);
        }
        for (int64_t channel = vectorized; channel < run.channels; ++channel) {
            blendTile<kBlend, Element, kPixels, 1>(Single(), run, pixel, channel);
        }
    }
}

template <Blend kBlend, typename Element = float>
void blendRun(PixelRun const& run, int64_t pixels) {
    blendPixels<kBlend, Element, 4, 2>(run, {0, pixels / 4 * 4});
    blendPixels<kBlend, Element, 1, 8>(run, {pixels / 4 * 4, pixels});
}

/// The taps that fall on the input or its padding, and not on the overhang.
int64_t paddedTaps(WindowAxis const& axis, int64_t position) {
    int64_t const room = axis.padBefore + axis.input + axis.padAfter - position * axis.stride;
    return std::min(axis.taps, divideUp(room, axis.dilation));
}

} // namespace

void blendLineOfTarget(WindowShape const& shape, Blend blend, Type type, void const* input, float const* weights,
                       int64_t index, Destination const& destination) {
    WindowAxis const& width = shape.axes.back();
    Range const interior = shape.interior();
    int64_t const channels = shape.inputChannels;
    WindowLine const line = shape.lineAt(index);
    auto const blendWith = type == Type::kInt8         ? blendRun<Blend::kWeighted, int8_t>
                           : type == Type::kUInt8      ? blendRun<Blend::kWeighted, uint8_t>
                           : blend == Blend::kWeighted ? blendRun<Blend::kWeighted>
                           : blend == Blend::kMax      ? blendRun<Blend::kMax>
                                                       : blendRun<Blend::kAverage>;
    int64_t const pixelBytes = type == Type::kFloat32 ? channels * int64_t{sizeof(float)} : channels;
    Tap taps[kMaxChannelwiseTaps];
    for (int64_t column = 0; column < width.output;) {
        size_t count = 0;
        int64_t number = 0;
        shape.forInputLines(line, [&](int64_t start) HWY_ATTR {
            for (int64_t tap = 0; tap < width.taps; ++tap, ++number) {
                if (int64_t const source = shape.source(width, column, tap); start != kNowhere && source != kNowhere) {
                    taps[count++] = {static_cast<char const*>(input) + (start + source) * pixelBytes,
                                     weights != nullptr ? weights + number * channels : nullptr};
                }
            }
        });
        int64_t const divisor = blend == Blend::kAverageWithPadding
                                    ? paddedTaps(shape.axes[0], line.depth) * paddedTaps(shape.axes[1], line.height) *
                                          paddedTaps(width, column)
                                    : static_cast<int64_t>(count);
        int64_t const pixels = column == interior.first ? std::max<int64_t>(interior.size(), 1) : 1;
        blendWith({{taps, count},
                   width.stride * channels,
                   channels,
                   static_cast<float>(divisor),
                   destination.from(column, 0)},
                  pixels);
        column += pixels;
    }
}

} // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {

HWY_EXPORT(blendLineOfTarget);

namespace {

template <typename Byte>
void maxOfLine(WindowShape const& shape, Byte const* input, int64_t line, Byte* output) {
    WindowAxis const& width = shape.axes.back();
    int64_t const channels = shape.inputChannels;
    std::fill_n(output, width.output * channels, std::numeric_limits<Byte>::min());
    shape.forInputLines(shape.lineAt(line), [&](int64_t start) {
        for (int64_t column = 0; start != kNowhere && column < width.output; ++column) {
            Byte* const to = output + column * channels;
            for (int64_t tap = 0; tap < width.taps; ++tap) {
                if (int64_t const source = shape.source(width, column, tap); source != kNowhere) {
                    Byte const* const from = input + (start + source) * channels;
#pragma omp simd
                    for (int64_t channel = 0; channel < channels; ++channel) {
                        to[channel] = to[channel] > from[channel] ? to[channel] : from[channel];
                    }
                }
            }
        }
    });
}

} // namespace

void blendLine(WindowShape const& shape, Blend blend, Type type, void const* input, float const* weights, int64_t line,
               Destination const& destination) {
    HWY_DYNAMIC_DISPATCH(blendLineOfTarget)(shape, blend, type, input, weights, line, destination);
}

void maxOfByteLine(WindowShape const& shape, Type type, void const* input, int64_t line, void* output) {
    if (type == Type::kInt8) {
        return maxOfLine(shape, static_cast<int8_t const*>(input), line, static_cast<int8_t*>(output));
    }
    maxOfLine(shape, static_cast<uint8_t const*>(input), line, static_cast<uint8_t*>(output));
}

} // namespace kiln::cpu
#endif
