// Ops that read a tensor between its elements.
#include "layers/common/numbers.h"
#include "layers/common/rules.h"
#include "layers/common/walk.h"

#include <kiln/ops/sampling.h>
#include <kiln/sdk/plugin.h>

KILN_PLUGIN("sampling");

namespace kiln::layers {
namespace {

using ops::Interpolation;
using ops::Mapping;

struct Sample {
    int64_t index;
    double weight;
};

using Samples = std::vector<Sample>;

/// Keys' kernel.
double cubicWeight(double distance, double a) {
    if (distance <= 1) {
        return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
    }
    return distance < 2 ? a * (((distance - 5) * distance + 8) * distance - 4) : 0;
}

/// The neighbours of `coordinate` on an endless axis, under a filter that is widened by `stretch`.
Samples neighbours(double coordinate, Interpolation interpolation, double cubicCoefficient, double stretch = 1) {
    bool const isCubic = interpolation == Interpolation::kCubic;
    double const radius = (isCubic ? 2 : 1) * stretch;
    Samples samples;
    auto const last = static_cast<int64_t>(std::floor(coordinate + radius));
    for (auto index = static_cast<int64_t>(std::ceil(coordinate - radius)); index <= last; ++index) {
        double const distance = std::abs(static_cast<double>(index) - coordinate) / stretch;
        double const weight = isCubic ? cubicWeight(distance, cubicCoefficient) : 1 - distance;
        if (weight != 0) {
            samples.push_back({index, weight});
        }
    }
    return samples;
}

/// Far outside any tensor, but still an exact integer; NaN goes to the low end.
double bounded(double coordinate) { return std::fmin(std::fmax(coordinate, -1e15), 1e15); }

/// One axis of a Resize.
class ResizedAxis {
public:
    ResizedAxis(ops::Resize const& resize, Run run, int axis)
        : mResize(resize), mFrom(static_cast<double>(run.input().dims[axis])),
          mTo(static_cast<double>(run.output().dims[axis])), mScale(resize.scales.empty() ? 0 : resize.scales[axis]) {
        if (resize.mapping == Mapping::kCropAndResize) {
            mStart = resize.region[axis];
            mEnd = resize.region[run.input().rank + axis];
        }
    }

    bool isUnchanged() const { return mFrom == mTo && (mScale == 0 || mScale == 1) && mStart == 0 && mEnd == 1; }

    /// None for a position outside a cropped region.
    Samples samples(int64_t position) const {
        double const coordinate = bounded(coordinateOf(static_cast<double>(position)));
        if (mResize.mapping == Mapping::kCropAndResize && (coordinate < 0 || coordinate > mFrom - 1)) {
            return {};
        }
        auto const last = static_cast<int64_t>(mFrom) - 1;
        if (mResize.interpolation == Interpolation::kNearest) {
            return {{std::clamp<int64_t>(static_cast<int64_t>(rounded(coordinate)), 0, last), 1}};
        }
        double const stretch = mResize.antialias ? std::clamp(unscaled(1), 1.0, mFrom) : 1;
        Samples samples = neighbours(coordinate, mResize.interpolation, mResize.cubicCoefficient, stretch);
        if (mResize.excludesOutside) {
            std::erase_if(samples, [&](Sample sample) { return sample.index < 0 || sample.index > last; });
        }
        double total = 0;
        for (Sample const sample : samples) {
            total += sample.weight;
        }
        for (Sample& sample : samples) {
            sample = {std::clamp<int64_t>(sample.index, 0, last), sample.weight / total};
        }
        return samples;
    }

private:
    /// Multiplies first, so that a coordinate that lies exactly between two elements stays there.
    double unscaled(double length) const { return mScale != 0 ? length / mScale : length * mFrom / mTo; }

    double coordinateOf(double position) const {
        double const resized = mScale != 0 ? mScale * mFrom : mTo;
        switch (mResize.mapping) {
        case Mapping::kHalfPixelSymmetric: return mFrom / 2 * (1 - mTo / resized) + unscaled(position + 0.5) - 0.5;
        case Mapping::kPytorchHalfPixel: return mTo > 1 ? unscaled(position + 0.5) - 0.5 : 0;
        case Mapping::kAlignCorners: return mTo > 1 ? position * (mFrom - 1) / (resized - 1) : 0;
        case Mapping::kAsymmetric: return unscaled(position);
        case Mapping::kHalfPixelForNearest: return unscaled(position + 0.5);
        case Mapping::kCropAndResize:
            return mTo > 1 ? mStart * (mFrom - 1) + position * (mEnd - mStart) * (mFrom - 1) / (resized - 1)
                           : (mStart + mEnd) * (mFrom - 1) / 2;
        case Mapping::kHalfPixel: break;
        }
        return unscaled(position + 0.5) - 0.5;
    }

    double rounded(double coordinate) const {
        switch (mResize.rounding) {
        case ops::Rounding::kHalfUp: return std::floor(coordinate + 0.5);
        case ops::Rounding::kFloor: return std::floor(coordinate);
        case ops::Rounding::kCeil: return std::ceil(coordinate);
        case ops::Rounding::kHalfDown: break;
        }
        return std::ceil(coordinate - 0.5);
    }

    ops::Resize const& mResize;
    double mFrom;
    double mTo;
    double mScale;
    double mStart = 0;
    double mEnd = 1;
};

class ResizeOp final : public Op {
public:
    void infer(Node node, Inference result) const override {
        auto const resize = node.as<ops::Resize>();
        expectInputs(node, 1);
        Shape const shape = node.input().shape();
        expectChoice(resize.interpolation, Interpolation::kCubic, "'interpolation'");
        expectChoice(resize.mapping, Mapping::kCropAndResize, "'mapping'");
        expectChoice(resize.rounding, ops::Rounding::kCeil, "'rounding'");
        expectFinite(resize.cubicCoefficient, "'cubicCoefficient'");
        if (resize.interpolation != Interpolation::kNearest) {
            expectNumber(node.input(), "an interpolated input");
        }
        expectEntries(resize.sizes.size(), shape.size(), "'sizes'");
        expectEntries(resize.scales.size(), resize.scales.empty() ? 0 : shape.size(), "'scales'");
        for (double const scale : resize.scales) {
            if (!std::isfinite(scale) || scale < 0) {
                fail("the scales ", resize.scales, " must be finite and not negative");
            }
        }
        if (resize.mapping == Mapping::kCropAndResize) {
            expectEntries(resize.region.size(), 2 * shape.size(), "'region'");
        }
        for (double const bound : resize.region) {
            expectFinite(bound, "a bound of 'region'");
        }
        requireShape(result, resize.sizes);
        for (size_t axis = 0; axis < shape.size(); ++axis) {
            if (shape[axis] != resize.sizes[axis]) {
                result.require(maxOf(isLess(0, shape[axis]), isEqual(resize.sizes[axis], 0)), "the empty shape ", shape,
                               " cannot be resized to ", resize.sizes);
            }
        }
        result.output(node.input().type(), resize.sizes);
    }

    void reference(Node node, Run run) const override {
        auto const resize = node.as<ops::Resize>();
        Type const type = run.input().type;
        if (volume(run.output()) == 0) {
            return;
        }
        if (isFloat(type)) {
            storeOutput(run, resized(resize, run, resize.outsideValue));
        } else if (resize.interpolation == Interpolation::kNearest) {
            storeOutput(run, resized(resize, run, saturate(resize.outsideValue, type)));
        } else {
            Ints integers;
            for (double const number : resized(resize, run, resize.outsideValue)) {
                integers.push_back(saturate(std::nearbyint(number), type));
            }
            storeOutput(run, integers);
        }
    }

private:
    /// The filters are separable, so the axes are resized in turn.
    template <typename Number>
    static std::vector<Number> resized(ops::Resize const& resize, Run run, Number outside) {
        std::vector<Number> numbers = loadInput<Number>(run);
        TensorShape shape = run.input();
        for (int axis = 0; axis < shape.rank; ++axis) {
            ResizedAxis const resizedAxis(resize, run, axis);
            if (resizedAxis.isUnchanged()) {
                continue;
            }
            Lines const from(shape, axis);
            shape.dims[axis] = run.output().dims[axis];
            Lines const to(shape, axis);
            std::vector<Number> next(volume(shape));
            for (int64_t position = 0; position < to.length; ++position) {
                Samples const samples = resizedAxis.samples(position);
                for (int64_t line = 0; line < to.count(); ++line) {
                    Number sum = samples.empty() ? outside : 0;
                    for (Sample const sample : samples) {
                        sum += static_cast<Number>(sample.weight) * numbers[from.offset(line, sample.index)];
                    }
                    next[to.offset(line, position)] = sum;
                }
            }
            numbers = std::move(next);
        }
        return numbers;
    }
};

class GridSampleOp final : public Op {
public:
    void infer(Node node, Inference result) const override {
        auto const sampling = node.as<ops::GridSample>();
        expectInputs(node, 2);
        expectChoice(sampling.interpolation, Interpolation::kCubic, "'interpolation'");
        expectChoice(sampling.border, ops::Border::kReflect, "'border'");
        Value const input = node.input(0);
        Value const grid = node.input(1);
        expectFloat(input, "the input");
        expectFloat(grid, "the grid");
        expectAtLeastRank(input, 3, "the input");
        expectRank(grid, input.rank(), "the grid");
        requireEqual(result, input.dim(0), grid.dim(0), "the batch lengths of the input and the grid");
        requireEqual(result, grid.dim(-1), input.rank() - 2, "the grid's coordinates and the input's spatial axes");
        result.output(input.type(), joined(axesOf(input, 0, 2), axesOf(grid, 1, grid.rank() - 1)));
    }

    void reference(Node node, Run run) const override {
        auto const sampling = node.as<ops::GridSample>();
        TensorShape const& shape = run.input();
        std::vector<double> const input = loadInput<double>(run, 0);
        std::vector<double> const grid = loadInput<double>(run, 1);
        std::vector<double> output(volume(run.output()));
        int64_t const plane = volume(shape, 2);
        int64_t const points = volume(run.output(), 2);
        for (int64_t image = 0; image < shape.dims[0] && plane > 0; ++image) {
            for (int64_t point = 0; point < points; ++point) {
                Samples const samples =
                    planeSamples(sampling, shape, &grid[(image * points + point) * (shape.rank - 2)]);
                for (int64_t channel = image * shape.dims[1]; channel < (image + 1) * shape.dims[1]; ++channel) {
                    for (Sample const sample : samples) {
                        output[channel * points + point] += sample.weight * input[channel * plane + sample.index];
                    }
                }
            }
        }
        storeOutput(run, output);
    }

private:
    /// The index that stands in for one beyond the border, or -1 for zero.
    static int64_t within(ops::GridSample const& sampling, int64_t index, int64_t length) {
        if (sampling.border == ops::Border::kZeros) {
            return index < length ? std::max<int64_t>(index, -1) : -1;
        }
        if (sampling.border == ops::Border::kClamp || length == 1) {
            return std::clamp<int64_t>(index, 0, length - 1);
        }
        int64_t const period = sampling.alignsCorners ? 2 * length - 2 : 2 * length;
        int64_t const phase = floorMod(index, period).value;
        return phase < length ? phase : period - phase - (sampling.alignsCorners ? 0 : 1);
    }

    static Samples planeSamples(ops::GridSample const& sampling, TensorShape const& shape, double const* point) {
        Samples samples{{0, 1}};
        for (int axis = 2; axis < shape.rank; ++axis) {
            int64_t const length = shape.dims[axis];
            double const fraction = (point[shape.rank - 1 - axis] + 1) / 2;
            double const coordinate = bounded(sampling.alignsCorners ? fraction * static_cast<double>(length - 1)
                                                                     : fraction * static_cast<double>(length) - 0.5);
            Samples const along = sampling.interpolation == Interpolation::kNearest
                                      ? Samples{{static_cast<int64_t>(std::nearbyint(coordinate)), 1}}
                                      : neighbours(coordinate, sampling.interpolation, -0.75);
            Samples next;
            for (Sample const outer : samples) {
                for (Sample const inner : along) {
                    if (int64_t const index = within(sampling, inner.index, length); index >= 0) {
                        next.push_back({outer.index * length + index, outer.weight * inner.weight});
                    }
                }
            }
            samples = std::move(next);
        }
        return samples;
    }
};

KILN_REGISTER(registry) {
    registry.addOp<ResizeOp>(ops::Resize::op());
    registry.addOp<GridSampleOp>(ops::GridSample::op());
}

} // namespace
} // namespace kiln::layers
