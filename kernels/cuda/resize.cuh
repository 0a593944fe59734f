// The axes come in the output's memory order. A thread gives a pack along kPackAxis, which is not resized unless
// kWidth is 1, so its elements share their filters. Along the last axis a pack is one access; along another it may
// overhang. Nearest is bound by memory, the others by their taps' loads and weights.
#pragma once

#include "filter.cuh"

struct ResizedAxis {
    double from;
    double to;
    /// 0 for the ratio of the lengths.
    double scale;
    double start;
    double end;

    __device__ bool isUnchanged() const { return from == to && (scale == 0 || scale == 1) && start == 0 && end == 1; }
    __device__ double unscaled(double length) const { return scale != 0 ? length / scale : length * from / to; }

    /// Products go through __dmul_rn, which is never fused into a sum.
    __device__ double coordinate(double position) const {
        double const resized = scale != 0 ? __dmul_rn(scale, from) : to;
        switch (kMapping) {
        case kHalfPixelSymmetric: return __dmul_rn(from / 2, 1 - to / resized) + unscaled(position + 0.5) - 0.5;
        case kPytorchHalfPixel: return to > 1 ? unscaled(position + 0.5) - 0.5 : 0;
        case kAlignCorners: return to > 1 ? position * (from - 1) / (resized - 1) : 0;
        case kAsymmetric: return unscaled(position);
        case kHalfPixelForNearest: return unscaled(position + 0.5);
        case kCropAndResize:
            return to > 1 ? __dmul_rn(start, from - 1) + position * (end - start) * (from - 1) / (resized - 1)
                          : (start + end) * (from - 1) / 2;
        default: return unscaled(position + 0.5) - 0.5;
        }
    }

    __device__ Filter filter(double coordinate) const {
        if (kInterpolation != kNearest) {
            return Filter::around(coordinate, kAntialias ? fmin(fmax(unscaled(1), 1.0), from) : 1);
        }
        double const shift = kRounding == kHalfUp ? 0.5 : kRounding == kHalfDown ? -0.5 : 0;
        bool const roundsDown = kRounding == kHalfUp || kRounding == kFloor;
        return Filter::point(Int64(roundsDown ? floor(coordinate + shift) : ceil(coordinate + shift)));
    }
};

KILN_KERNEL(resize) {
    beginKernel();
    auto const x = a.x();
    auto const y = a.y();
    constexpr int kRank = decltype(x)::kRank;
    if (globalThread() >= a.threadCount()) {
        return;
    }
    auto output = unflatten(globalThread(), a.threads());
    output[kPackAxis] *= kWidth;
    auto const forEachLane = [&](auto position, auto visit) {
#pragma unroll
        for (int lane = 0; lane < kWidth; ++lane, ++position[kPackAxis]) {
            if (y.dims[kPackAxis] % kWidth == 0 || position[kPackAxis] < y.dims[kPackAxis]) {
                visit(lane, position);
            }
        }
    };
    auto const load = [&](auto const& input) {
        if constexpr (kPackAxis == kRank - 1) {
            return loadPack<kWidth>(x.address(input));
        } else {
            Pack<typename decltype(x)::Stored, kWidth> pack = {};
            forEachLane(input, [&](int lane, auto const& position) { pack[lane] = *x.address(position); });
            return pack;
        }
    };
    Pack<Filter, kRank> filters;
    bool isOutside = false;
#pragma unroll
    for (int axis = 0; axis < kRank; ++axis) {
        ResizedAxis const line{double(x.dims[axis]), double(y.dims[axis]), a.scales()[axis], a.starts()[axis],
                               a.ends()[axis]};
        filters[axis] = Filter::point(output[axis]);
        if ((kResizedAxes >> axis & 1) != 0 && !line.isUnchanged()) {
            double const coordinate = bounded(line.coordinate(output[axis]));
            isOutside = isOutside || (kMapping == kCropAndResize && (coordinate < 0 || coordinate > line.from - 1));
            filters[axis] = line.filter(coordinate);
        }
    }

    using Result = Wide<decltype(x)::Stored>;
    auto const finish = [](double value) { return convert<Result>(kIsReal<Result> ? value : rint(value)); };
    auto const place = [&](int axis, Int64 index) {
        Int64 const inside = min(max(index, 0LL), Int64(x.dims[axis]) - 1);
        return Index(kExcludesOutside && kInterpolation != kNearest && inside != index ? -1 : inside);
    };
    Pack<Result, kWidth> results;
    if (isOutside) {
        results = splat<kWidth>(kInterpolation == kNearest ? convert<Result>(kOutsideValue) : finish(kOutsideValue));
    } else if constexpr (kInterpolation == kNearest) {
        forEachTap<0, kResizedAxes>(filters, output, 1, place,
                                    [&](auto const& input, Accumulator) { results = widen(load(input)); });
    } else {
        auto sums = splat<kWidth>(Accumulator(0));
        Accumulator total = 0;
        forEachTap<0, kResizedAxes>(filters, output, 1, place, [&](auto const& input, Accumulator weight) {
            auto const values = convertPack<Accumulator>(load(input));
            total += weight;
#pragma unroll
            for (int lane = 0; lane < kWidth; ++lane) {
                sums[lane] += weight * values[lane];
            }
        });
#pragma unroll
        for (int lane = 0; lane < kWidth; ++lane) {
            results[lane] = finish(sums[lane] / total);
        }
    }
    if constexpr (kPackAxis == kRank - 1) {
        y.store(results, output);
    } else {
        forEachLane(output, [&](int lane, auto const& position) { y.set(results[lane], position); });
    }
}
