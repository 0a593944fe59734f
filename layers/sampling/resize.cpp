#include "layers/common/numbers.h"
#include "layers/common/rules.h"
#include "layers/common/walk.h"
#include "layers/sampling/filter.h"

#include <kiln/sdk/plugin.h>

KILN_PLUGIN("sampling");

namespace kiln::layers {
namespace {

using ops::Interpolation;
using ops::Mapping;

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

KILN_REGISTER(registry) { registry.addOp<ResizeOp>(ops::Resize::op()); }

} // namespace
} // namespace kiln::layers
