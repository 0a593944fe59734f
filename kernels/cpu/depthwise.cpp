#include "kernels/cpu/depthwise.h"
#include "kernels/cpu/channelwise.h"
#include "kernels/cpu/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/depthwise.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/byte_vectors.h"
#include "kernels/cpu/result_vectors.h"

#include <utility>

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

constexpr int kTilePixels = 7;
constexpr int64_t kMaxLines = 32;

/// The lines of a window that lie in the input.
struct InputLines {
    int64_t starts[kMaxLines];
    float const* weights[kMaxLines];
    int64_t count = 0;
};

template <typename Element, int kTaps, int kStride>
HWY_NOINLINE void slideAlong(WindowShape const& shape, void const* input, void const* zeros, InputLines const& lines,
                             Destination const destination) {
    constexpr int kSpan = (kTilePixels - 1) * kStride + kTaps;
    WindowAxis const width = shape.axes.back();
    int64_t const channels = shape.inputChannels;
    int64_t const nextTile = kTilePixels * kStride * channels;
    int64_t const lineCount = lines.count;
    Element const* sources[kMaxLines][kSpan];
    bool wasInside = false;
    // The last tile, and its last vector, overlap those before them.
    for (int64_t next = 0; next < width.output; next += kTilePixels) {
        int64_t const pixel = std::min(next, width.output - kTilePixels);
        int64_t const firstColumn = pixel * kStride - width.padBefore;
        // Tiles that meet no padding share their sources, but for a shift.
        bool const isInside = firstColumn >= 0 && firstColumn + kSpan <= width.input;
        int64_t const shift = isInside ? firstColumn * channels : 0;
        if (!std::exchange(wasInside, isInside) || !isInside) {
            for (int place = 0; place < kSpan; ++place) {
                int64_t const column = isInside ? place : firstColumn + place;
                for (int64_t line = 0; line < lineCount; ++line) {
                    sources[line][place] =
                        column >= 0 && column < width.input
                            ? static_cast<Element const*>(input) + (lines.starts[line] + column) * channels
                            : static_cast<Element const*>(zeros);
                }
            }
        }
        for (int64_t nextChannel = 0; nextChannel < channels; nextChannel += kLanes) {
            int64_t const channel = std::min(nextChannel, channels - kLanes);
            hn::Vec<Wide> sums[kTilePixels][1];
            KILN_UNROLL for (int place = 0; place < kTilePixels; ++place) {
                *sums[place] = hn::Zero(Wide());
                if constexpr (std::is_same_v<Element, float>) {
                    prefetchToWrite(destination.from(pixel + kTilePixels + place, channel).data);
                }
            }
            for (int64_t line = 0; line < lineCount; ++line) {
                hn::Vec<Wide> weights[kTaps];
                KILN_UNROLL for (int tap = 0; tap < kTaps; ++tap) {
                    weights[tap] = hn::LoadU(Wide(), lines.weights[line] + tap * channels + channel);
                }
                KILN_UNROLL for (int place = 0; place < kSpan; ++place) {
                    auto const value = loadAsFloats(Wide(), sources[line][place] + (shift + channel));
                    // With a stride, the input comes faster than the processor would fetch it ahead.
                    if (kStride > 1 && std::is_same_v<Element, float> && place % 2 == 1) {
                        __builtin_prefetch(sources[line][place] + (shift + 2 * channel + nextTile));
                    }
                    KILN_UNROLL for (int tap = place % kStride; tap < kTaps; tap += kStride) {
                        if (int const user = (place - tap) / kStride; tap <= place && user < kTilePixels) {
                            *sums[user] = hn::MulAdd(value, weights[tap], *sums[user]);
                        }
                    }
                }
            }
            storeTile(Wide(), sums, destination, pixel, channel);
        }
    }
}

template <typename Element>
auto slideFor(WindowAxis const& width) {
    if (width.taps == 3) {
        return width.stride == 1 ? slideAlong<Element, 3, 1> : slideAlong<Element, 3, 2>;
    }
    return width.stride == 1 ? slideAlong<Element, 5, 1> : slideAlong<Element, 5, 2>;
}

bool slides(WindowShape const& shape, Destination const& destination) {
    WindowAxis const& width = shape.axes.back();
    // Where tiles overlap, a residual that is replaced in place would be added twice.
    return !shape.isTransposed && (width.taps == 3 || width.taps == 5) && width.stride <= 2 && width.dilation == 1 &&
           width.output >= kTilePixels && shape.inputChannels >= kLanes && shape.taps() <= kMaxLines * width.taps &&
           destination.residual != destination.data;
}

} // namespace

void weighLineOfTarget(WindowShape const& shape, Type type, void const* input, float const* packed, int64_t line,
                       Destination const& destination) {
    if (!slides(shape, destination)) {
        return blendLine(shape, Blend::kWeighted, type, input, packed, line, destination);
    }
    WindowAxis const& width = shape.axes.back();
    InputLines lines;
    float const* weights = packed;
    shape.forInputLines(shape.lineAt(line), [&](int64_t start) HWY_ATTR {
        if (start != kNowhere) {
            lines.starts[lines.count] = start;
            lines.weights[lines.count++] = weights;
        }
        weights += width.taps * shape.inputChannels;
    });
    auto const slide = type == Type::kInt8    ? slideFor<int8_t>(width)
                       : type == Type::kUInt8 ? slideFor<uint8_t>(width)
                                              : slideFor<float>(width);
    slide(shape, input, weights, lines, destination);
}

} // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {

HWY_EXPORT(weighLineOfTarget);

void packDepthwise(void const* weights, Type type, int64_t channels, int64_t taps, float* packed) {
    copyPlane(weights, {type, 1, taps}, packed, {Type::kFloat32, channels, 1}, taps, channels);
    std::fill_n(packed + taps * channels, channels, 0.0F);
}

void weighLine(WindowShape const& shape, Type type, void const* input, float const* packed, int64_t line,
               Destination const& destination) {
    HWY_DYNAMIC_DISPATCH(weighLineOfTarget)(shape, type, input, packed, line, destination);
}

void weighWindows(WindowShape const& shape, float const* input, float const* packed, Result const& result,
                  int threads) {
    int64_t const width = shape.axes.back().output;
    forOutputLines(shape, threads, [&](int64_t line) {
        weighLine(shape, Type::kFloat32, input, packed, line, result.destination.from(line * width, 0));
        result.finish({line * width, (line + 1) * width}, {0, shape.outputChannels});
    });
}

} // namespace kiln::cpu
#endif
