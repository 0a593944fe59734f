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

/// Gives the tile's energy: the sum of its squares.
template <int kSpan>
float transformInput(float const* const* pixels, int64_t channels, float* points, int64_t pointStride) {
    Vector energies[2] = {hn::Zero(Wide()), hn::Zero(Wide())};
    for (int64_t channel = 0; channel < channels; channel += kLanes) {
        Vector rows[kSpan][kSpan];
        Vector line[kSpan];
        for (int y = 0; y < kSpan; ++y) {
            KILN_UNROLL for (int x = 0; x < kSpan; ++x) {
                line[x] = hn::LoadU(Wide(), pixels[y * kSpan + x] + channel);
                energies[x % 2] = hn::MulAdd(line[x], line[x], energies[x % 2]);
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
    return sumOfLanes(Wide(), energies[0] + energies[1]);
}

HWY_INLINE float energyOf(float const* pixel, int64_t channels) {
    Vector energy = hn::Zero(Wide());
    for (int64_t channel = 0; channel < channels; channel += kLanes) {
        Vector const value = hn::LoadU(Wide(), pixel + channel);
        energy = hn::MulAdd(value, value, energy);
    }
    return sumOfLanes(Wide(), energy);
}

/// Whether the window of every output has at least `least` energy.
bool windowsReach(float least, int64_t span, float const* const* pixels, TileExtent extent, int64_t channels) {
    // Four outputs at a time have a pixel in common, which on ordinary data has enough by itself.
    for (int64_t top = 0; top < extent.height; top += 2) {
        for (int64_t left = 0; left < extent.width; left += 2) {
            if (energyOf(pixels[(top + 1) * span + left + 1], channels) >= least) {
                continue;
            }
            for (int64_t y = top; y < std::min(top + 2, extent.height); ++y) {
                for (int64_t x = left; x < std::min(left + 2, extent.width); ++x) {
                    float energy = 0;
                    for (int64_t tap = 0; tap < 9 && energy < least; ++tap) {
                        energy += energyOf(pixels[(y + tap / 3) * span + x + tap % 3], channels);
                    }
                    if (energy < least) {
                        return false;
                    }
                }
            }
        }
    }
    return true;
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

bool inputTile(int tile, float const* const* pixels, TileExtent extent, int64_t channels, float* points,
               int64_t pointStride) {
    // Errors grow with the root of the energy, so a window loses at most five bits more than in a tile of equal pixels.
    constexpr float kLeastShare = 1.0F / 4096;
    float const energy = (tile == 2 ? transformInput<4> : transformInput<6>)(pixels, channels, points, pointStride);
    return std::isfinite(energy) && windowsReach(energy * kLeastShare, tile + 2, pixels, extent, channels);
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

bool transformInputTile(int tile, float const* const* pixels, TileExtent extent, int64_t channels, float* points,
                        int64_t pointStride) {
    return HWY_DYNAMIC_DISPATCH(inputTile)(tile, pixels, extent, channels, points, pointStride);
}

void transformSumTile(int tile, float const* points, int64_t pointStride, int64_t channels, OutputTile const& output) {
    HWY_DYNAMIC_DISPATCH(sumTile)(tile, points, pointStride, channels, output);
}

} // namespace kiln::cpu
#endif
