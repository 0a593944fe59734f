// Resampling and detection.
#include "parsers/onnx/fractions.h"
#include "parsers/onnx/operators.h"
#include "parsers/onnx/resampling.h"

#include <kiln/ops/sampling.h>

#include <algorithm>
#include <cmath>

namespace kiln::parsers::onnx {

namespace {

using namespace ops;

Interpolation interpolation(Call const& call, size_t otherwise) {
    constexpr Interpolation kKinds[] = {Interpolation::kNearest, Interpolation::kLinear, Interpolation::kCubic,
                                        Interpolation::kLinear, Interpolation::kCubic};
    return kKinds[call.position("mode", {"nearest", "linear", "cubic", "bilinear", "bicubic"}, otherwise)];
}

/// Works out the sizes and scales of a resize, in each of the ways that ONNX has to state them.
class Resizer {
public:
    explicit Resizer(Call const& call)
        : mCall(call), mInput(call[0]),
          mAxes(checkedAxes(call.integers("axes", axesBetween(0, mInput.rank())), mInput.rank())),
          mMappings(mInput.rank()) {
        schema.sizes = mInput.shape();
        schema.interpolation = interpolation(call, 0);
    }

    void scaleBy(Reals const& scales) {
        requireOneForEachAxis(scales.size(), "scales");
        for (size_t index = 0; index < mAxes.size(); ++index) {
            scaleAxis(mAxes[index], scales[index]);
        }
    }

    void scaleByInput(size_t input) {
        if (std::optional<Shape> const sizes = sizesBehindScales(mCall[input])) {
            return setSizes(*sizes);
        }
        if (mCall.isKnown(input)) {
            return scaleBy(mCall.constantReals(input));
        }
        Values const scales = scalarsOf(mCall, mCall[input]);
        requireOneForEachAxis(scales.size(), "scales");
        for (size_t index = 0; index < mAxes.size(); ++index) {
            scales[index].isConstant() ? scaleAxis(mAxes[index], scales[index].real())
                                       : scaleAxisInRun(mAxes[index], scales[index], 0);
        }
    }

    void setSizes(Shape const& sizes) {
        requireOneForEachAxis(sizes.size(), "sizes");
        for (size_t index = 0; index < mAxes.size(); ++index) {
            schema.sizes[mAxes[index]] = sizes[index];
        }
    }

    void keepAspect(size_t input, bool staysWithin) {
        Shape const limits = mCall.isKnown(input) ? toShape(mCall.constantIntegers(input)) : mCall.dims(input);
        requireOneForEachAxis(limits.size(), "sizes");
        Term ratio = staysWithin ? INFINITY : 0;
        for (size_t index = 0; index < mAxes.size(); ++index) {
            Term const own = scalarOf(mCall, minOf(limits[index], INT32_MAX), Type::kFloat64) /
                             scalarOf(mCall, maxOf(mInput.dim(mAxes[index]), 1), Type::kFloat64);
            ratio = staysWithin ? min(ratio, own) : max(ratio, own);
        }
        Value const scale = mCall.emit(ratio);
        Value const known = mCall.evaluate(scale);
        for (int64_t const axis : mAxes) {
            if (known) {
                setScale(axis, known.real());
                double const length = known.real() * static_cast<double>(toInt(mInput.dim(axis)));
                schema.sizes[axis] = std::llround(length);
                // The op's filter is never stretched beyond its input.
                mNeedsGathers = mNeedsGathers || (length < 1 && mCall.flag("antialias"));
            } else {
                scaleAxisInRun(axis, scale, 0.5);
            }
        }
    }

    void crop(size_t input) {
        Values bounds;
        if (mCall.isKnown(input)) {
            std::ranges::transform(mCall.constantReals(input), std::back_inserter(bounds),
                                   [&](double bound) { return mCall.scalar(bound, Type::kFloat32); });
        } else {
            bounds = scalarsOf(mCall, mCall[input]);
            mNeedsGathers = true;
        }
        requireOneForEachAxis(bounds.size() / 2, "pairs in the region");
        schema.region.assign(mInput.rank(), 0);
        schema.region.resize(2 * mInput.rank(), 1);
        for (size_t index = 0; index < mAxes.size(); ++index) {
            AxisMapping& mapping = mMappings[mAxes[index]];
            mapping.start = bounds[index];
            mapping.end = bounds[index + mAxes.size()];
            if (!mNeedsGathers) {
                schema.region[mAxes[index]] = mapping.start.real();
                schema.region[mAxes[index] + mInput.rank()] = mapping.end.real();
            }
        }
    }

    /// Corners meet those of the output as it is, not those of the scaled length before it was rounded.
    void mapByLengths() {
        // The op has one scale for the coordinates and for the width of the filter.
        mNeedsGathers = mNeedsGathers || (schema.antialias && !schema.scales.empty());
        schema.scales.clear();
    }

    bool needsGathers() const { return mNeedsGathers; }
    Value gathered(bool roundsUpToShrink) const { return resample(mCall, mInput, schema, mMappings, roundsUpToShrink); }

    Resize schema;

private:
    void requireOneForEachAxis(size_t count, char const* what) const {
        if (count != mAxes.size()) {
            fail("there are ", count, " ", what, " for the axes ", mAxes);
        }
    }

    void setScale(int64_t axis, double scale) {
        schema.scales.resize(mInput.rank(), 1);
        schema.scales[axis] = scale;
        mMappings[axis].scale = mCall.scalar(scale, Type::kFloat32);
    }

    void scaleAxis(int64_t axis, double scale) {
        auto const [numerator, denominator] = simplestFraction(scale);
        setScale(axis, scale);
        schema.sizes[axis] = floorDiv(mInput.dim(axis) * numerator, denominator);
    }

    /// The scaled length is rounded down after `rounding` is added to it.
    void scaleAxisInRun(int64_t axis, Value scale, double rounding) {
        Term const length = scalarOf(mCall, mInput.dim(axis), scale.type()) * scale + rounding;
        schema.sizes[axis] = lengthOf(mCall, apply(Opcode::kFloor, length));
        mMappings[axis].scale = mCall.emit(Term(scale).as(Type::kFloat32));
        mNeedsGathers = true;
    }

    /// Opsets without a sizes input make exporters write sizes / shape.
    std::optional<Shape> sizesBehindScales(Value scales) const {
        auto const fractions = scales.isConstant() ? std::nullopt : fractionsOf(scales);
        if (!fractions || fractions->size() != mAxes.size()) {
            return std::nullopt;
        }
        Shape sizes;
        for (auto const& [numerator, denominator] : *fractions) {
            Dim const length = mInput.dim(mAxes[sizes.size()]);
            if (denominator != length && denominator != 1) {
                return std::nullopt;
            }
            sizes.push_back(denominator == length ? numerator : numerator * length);
        }
        return sizes;
    }

    Call const& mCall;
    Value mInput;
    Ints mAxes;
    std::vector<AxisMapping> mMappings;
    /// The resize op cannot do it.
    bool mNeedsGathers = false;
};

/// A scale such as 1/3 is stored rounded, and would put a position that meets a pixel exactly into the one beside it.
/// So nearest takes the fraction that is meant, moved by a hair to the side on which its rounding keeps such a tie.
Resize withExactTies(Resize schema) {
    constexpr double kHair = 0x1p-45;
    if (schema.interpolation != Interpolation::kNearest || schema.mapping == Mapping::kHalfPixelSymmetric) {
        return schema;
    }
    bool const tiesGoUp = schema.rounding == Rounding::kFloor || schema.rounding == Rounding::kHalfUp;
    for (double& scale : schema.scales) {
        Fraction const meant = scale > 0 ? simplestFraction(scale) : Fraction{0, 1};
        auto const numerator = static_cast<double>(toInt(meant.numerator));
        auto const denominator = static_cast<double>(toInt(meant.denominator));
        if (std::fma(scale, denominator, -numerator) != 0) {
            scale = numerator / denominator * (tiesGoUp ? 1 - kHair : 1 + kHair);
        }
    }
    return schema;
}

Value upsample(Call const& call) {
    Resizer resizer(call);
    if (call.has("scales")) {
        resizer.scaleBy(call.reals("scales"));
    } else {
        resizer.scaleByInput(1);
    }
    Resize& schema = resizer.schema;
    schema.mapping = Mapping::kAsymmetric;
    schema.rounding = Rounding::kFloor;
    if (resizer.needsGathers()) {
        return resizer.gathered(true);
    }
    // These opsets leave the rounding open. ONNX Runtime rounds up along the axes that shrink, so they go first.
    Value input = call[0];
    for (int64_t axis = 0; axis < input.rank() && schema.interpolation == Interpolation::kNearest; ++axis) {
        if (schema.scales.empty() ? isLess(schema.sizes[axis], input.dim(axis)) == 1 : schema.scales[axis] < 1) {
            Resize shrink{.sizes = input.shape(), .mapping = schema.mapping, .rounding = Rounding::kCeil};
            shrink.sizes[axis] = schema.sizes[axis];
            if (!schema.scales.empty()) {
                shrink.scales.assign(input.rank(), 1);
                std::swap(shrink.scales[axis], schema.scales[axis]);
            }
            input = call.add(withExactTies(shrink), {input});
        }
    }
    return call.add(withExactTies(schema), {input});
}

Value resize(Call const& call) {
    if (call.opset() < 11) {
        return upsample(call);
    }
    Resizer resizer(call);
    size_t const policy = call.position("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
    if (!call.hasInput(3) || call[3].count() == 0) {
        resizer.scaleByInput(2);
    } else if (policy == 0) {
        resizer.setSizes(call.dims(3));
    } else {
        resizer.keepAspect(3, policy == 1);
    }
    Resize& schema = resizer.schema;
    using enum Mapping;
    schema.mapping =
        call.choice<Mapping>("coordinate_transformation_mode", {{"half_pixel", kHalfPixel},
                                                                {"half_pixel_symmetric", kHalfPixelSymmetric},
                                                                {"pytorch_half_pixel", kPytorchHalfPixel},
                                                                {"align_corners", kAlignCorners},
                                                                {"asymmetric", kAsymmetric},
                                                                {"tf_half_pixel_for_nn", kHalfPixelForNearest},
                                                                {"tf_crop_and_resize", kCropAndResize}});
    using enum Rounding;
    schema.rounding = call.choice<Rounding>(
        "nearest_mode",
        {{"round_prefer_floor", kHalfDown}, {"round_prefer_ceil", kHalfUp}, {"floor", kFloor}, {"ceil", kCeil}});
    schema.cubicCoefficient = call.real("cubic_coeff_a", schema.cubicCoefficient);
    schema.excludesOutside = call.flag("exclude_outside");
    schema.antialias = call.flag("antialias");
    if (schema.mapping == kCropAndResize) {
        resizer.crop(1);
        schema.outsideValue = call.real("extrapolation_value", 0);
    }
    if (schema.mapping == kAlignCorners || schema.mapping == kCropAndResize) {
        resizer.mapByLengths();
    }
    return resizer.needsGathers() ? resizer.gathered(false) : call.add(withExactTies(schema), {call[0]});
}

Value affineGrid(Call const& call) {
    Value const theta = call[0];
    requireRank(theta, 3, "theta");
    Shape const spatial = part(call.dims(1), 2);
    Values coordinates;
    for (int64_t axis = std::ssize(spatial); axis-- > 0;) {
        Term const steps = Term(positions(call, spatial[axis], std::ssize(spatial) - axis)).as(theta.type());
        Value const length = scalarOf(call, spatial[axis], theta.type());
        Term const coordinate = call.flag("align_corners") ? steps * 2 / max(length - 1, 1) : (steps * 2 + 1) / length;
        coordinates.push_back(flatten(call, expand(call, call.emit(coordinate - 1), spatial)));
    }
    coordinates.push_back(filled(call, {volume(spatial)}, 1, theta.type()));
    Value const grid = matrixProduct(call, stack(call, coordinates, 1), swapAxes(call, theta, 1, 2));
    return reshape(call, grid, joined(joined({theta.dim(0)}, spatial), {std::ssize(spatial)}));
}

Value gridSample(Call const& call) {
    auto const border = call.choice<Border>(
        "padding_mode", {{"zeros", Border::kZeros}, {"border", Border::kClamp}, {"reflection", Border::kReflect}});
    return call.add(GridSample{interpolation(call, 1), border, call.flag("align_corners")}, call.inputs());
}

Value nonMaxSuppression(Call const& call) {
    return call.add(Nms{call.flag("center_point_box")},
                    {call[0], call[1], scalarInput(call, 2, 0, Type::kInt64), scalarInput(call, 3, 0, Type::kFloat32),
                     scalarInput(call, 4, -INFINITY, Type::kFloat32)});
}

Value roiAlign(Call const& call) {
    bool const halfPixel = call.position("coordinate_transformation_mode", {"output_half_pixel", "half_pixel"},
                                         call.opset() < 16 ? 0 : 1) == 1;
    return call.add(RoiAlign{call.positive("output_height", 1), call.positive("output_width", 1),
                             call.integer("sampling_ratio", 0), call.real("spatial_scale", 1),
                             call.position("mode", {"avg", "max"}) == 1, halfPixel, true},
                    call.inputs());
}

constexpr Rule kRules[] = {
    {"AffineGrid", affineGrid, "align_corners"},
    {"GridSample", gridSample, "align_corners mode padding_mode"},
    {"NonMaxSuppression", nonMaxSuppression, "center_point_box"},
    {"Resize", resize,
     "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside extrapolation_value "
     "keep_aspect_ratio_policy mode nearest_mode"},
    {"RoiAlign", roiAlign,
     "coordinate_transformation_mode mode output_height output_width sampling_ratio spatial_scale"},
    {"Upsample", upsample, "mode scales"},
};

} // namespace

Rules samplingRules() { return kRules; }

} // namespace kiln::parsers::onnx
