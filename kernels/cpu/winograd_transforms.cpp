#include "kernels/cpu/winograd_transforms.h"
#include "kernels/cpu/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/winograd_transforms.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/result_vectors.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

using Vector = hn::Vec<Wide>;

HWY_INLINE Vector plusTimes(Vector sum, float factor, Vector value) {
    return hn::MulAdd(splat<Vector>(factor), value, sum);
}

HWY_INLINE void toPoints(Vector const (&in)[4], Vector (&out)[4]) {
    out[0] = in[2] - in[0];
    out[1] = in[2] + in[1];
    out[2] = in[2] - in[1];
    out[3] = in[3] - in[1];
}

HWY_INLINE void toPoints(Vector const (&in)[6], Vector (&out)[6]) {
    constexpr float kNearSquared = kNear * kNear;
    constexpr float kFarSquared = kFar * kFar;
    Vector const evenNear = plusTimes(in[4], -kFarSquared, in[2]);
    Vector const oddNear = plusTimes(in[3], -kFarSquared, in[1]);
    Vector const evenFar = plusTimes(in[4], -kNearSquared, in[2]);
    Vector const oddFar = plusTimes(in[3], -kNearSquared, in[1]);
    out[0] = plusTimes(evenNear, -kNearSquared, plusTimes(in[2], -kFarSquared, in[0]));
    out[1] = plusTimes(evenNear, kNear, oddNear);
    out[2] = plusTimes(evenNear, -kNear, oddNear);
    out[3] = plusTimes(evenFar, kFar, oddFar);
    out[4] = plusTimes(evenFar, -kFar, oddFar);
    out[5] = plusTimes(plusTimes(in[5], -kFarSquared, in[3]), -kNearSquared, oddNear);
}

HWY_INLINE void fromPoints(Vector const (&in)[4], Vector (&out)[2]) {
    out[0] = in[0] + in[1] + in[2];
    out[1] = in[1] - in[2] + in[3];
}

HWY_INLINE void fromPoints(Vector const (&in)[6], Vector (&out)[4]) {
    Vector const evenNear = in[1] + in[2];
    Vector const oddNear = in[1] - in[2];
    Vector const evenFar = in[3] + in[4];
    Vector const oddFar = in[3] - in[4];
    out[0] = in[0] + evenNear + evenFar;
    out[1] = plusTimes(splat<Vector>(kNear) * oddNear, kFar, oddFar);
    out[2] = plusTimes(splat<Vector>(kNear * kNear) * evenNear, kFar * kFar, evenFar);
    out[3] = plusTimes(plusTimes(in[5], kNear * kNear * kNear, oddNear), kFar * kFar * kFar, oddFar);
}

template <int kSpan>
void transformInput(float const* const* pixels, int64_t channels, float* points, int64_t pointStride) {
    for (int64_t channel = 0; channel < channels; channel += kLanes) {
        Vector rows[kSpan][kSpan];
        Vector line[kSpan];
        for (int y = 0; y < kSpan; ++y) {
            KILN_UNROLL for (int x = 0; x < kSpan; ++x) {
                line[x] = hn::LoadU(Wide(), pixels[y * kSpan + x] + channel);
            }
            toPoints(line, rows[y]);
        }
        for (int x = 0; x < kSpan; ++x) {
            Vector column[kSpan];
            KILN_UNROLL for (int y = 0; y < kSpan; ++y) { line[y] = rows[y][x]; }
            toPoints(line, column);
            KILN_UNROLL for (int y = 0; y < kSpan; ++y) {
                hn::StoreU(column[y], Wide(), points + (y * kSpan + x) * pointStride + channel);
            }
        }
    }
}

template <int kTile>
void transformSums(float const* points, int64_t pointStride, int64_t channels, OutputTile const output) {
    constexpr int kSpan = kTile + 2;
    for (int64_t channel = 0; channel < channels; channel += kLanes) {
        Vector columns[kSpan][kTile];
        Vector line[kSpan];
        for (int x = 0; x < kSpan; ++x) {
            KILN_UNROLL for (int y = 0; y < kSpan; ++y) {
                line[y] = hn::LoadU(Wide(), points + (y * kSpan + x) * pointStride + channel);
            }
            fromPoints(line, columns[x]);
        }
        for (int64_t y = 0; y < output.height; ++y) {
            Vector row[kTile];
            KILN_UNROLL for (int x = 0; x < kSpan; ++x) { line[x] = columns[x][y]; }
            fromPoints(line, row);
            if (output.width == kTile) {
                Vector pixels[kTile][1];
                KILN_UNROLL for (int x = 0; x < kTile; ++x) { pixels[x][0] = row[x]; }
                storeTile(Wide(), pixels, output.destination, y * output.imageWidth, channel);
                continue;
            }
            for (int64_t x = 0; x < output.width; ++x) {
                Vector pixel[1][1] = {{row[x]}};
                storeTile(Wide(), pixel, output.destination, y * output.imageWidth + x, channel);
            }
        }
    }
}

} // namespace

void inputTile(int tile, float const* const* pixels, int64_t channels, float* points, int64_t pointStride) {
    (tile == 2 ? transformInput<4> : transformInput<6>)(pixels, channels, points, pointStride);
}

void sumTile(int tile, float const* points, int64_t pointStride, int64_t channels, OutputTile const& output) {
    (tile == 2 ? transformSums<2> : transformSums<4>)(points, pointStride, channels, output);
}

} // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {

HWY_EXPORT(inputTile);
HWY_EXPORT(sumTile);

void transformInputTile(int tile, float const* const* pixels, int64_t channels, float* points, int64_t pointStride) {
    HWY_DYNAMIC_DISPATCH(inputTile)(tile, pixels, channels, points, pointStride);
}

void transformSumTile(int tile, float const* points, int64_t pointStride, int64_t channels, OutputTile const& output) {
    HWY_DYNAMIC_DISPATCH(sumTile)(tile, points, pointStride, channels, output);
}

} // namespace kiln::cpu
#endif
