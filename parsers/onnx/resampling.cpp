#include "parsers/onnx/resampling.h"

#include "parsers/onnx/operators.h"

#include <kiln/ops/indexing.h>
#include <kiln/ops/pointwise.h>

namespace kiln::parsers::onnx {

namespace {

using namespace ops;

bool is(Value scalar, double number) { return !scalar || (scalar.isConstant() && scalar.real() == number); }

/// The filters are separable, so each axis is a gather of its own.
class AxisResampler {
public:
    AxisResampler(Call const& call, Resize const& schema, AxisMapping const& mapping, Dim from, Dim to)
        : mCall(call), mSchema(schema), mMapping(mapping), mFrom(scalarOf(call, from, Type::kFloat32)),
          mTo(scalarOf(call, to, Type::kFloat32)), mScale(mapping.scale ? Term(mapping.scale) : mTo / mFrom),
          mCoordinates(call.emit(coordinateOf(Term(positions(call, to)).as(Type::kFloat32)))) {}

    Value nearest(Value input, int64_t axis, bool roundsUpToShrink) const {
        Term const rounded =
            roundsUpToShrink ? where(mScale < 1, ceiling(mCoordinates), this->rounded()) : this->rounded();
        return gather(mCall, input, inside(rounded), axis);
    }

    Value interpolated(Value input, int64_t axis) const {
        int const radius = mSchema.interpolation == Interpolation::kCubic ? 2 : 1;
        // Half a pixel is the least that rounds to one.
        Term const stretch = mSchema.antialias ? clamp(1 / mScale, 1, mFrom * 2) : 1;
        Dim const count = mSchema.antialias ? lengthOf(mCall, ceiling(stretch * (2 * radius))) : 2 * radius;
        Term const center = unsqueeze(mCall, mCoordinates, {1});
        Term const taps =
            apply(Opcode::kFloor, center - stretch * radius) + 1 + Term(positions(mCall, count)).as(Type::kFloat32);
        Term const weight = weightAt(magnitude(taps - center) / stretch);
        Value const weights =
            mCall.emit(mSchema.excludesOutside ? where((taps >= 0) & (taps < mFrom), weight, 0) : weight);
        Value const shares = mCall.emit((weights / reduce(mCall, weights, Reduction::kSum, {1})).as(input.type()));
        Value const samples = gather(mCall, input, inside(taps), axis);
        Value const terms = mCall.emit(samples * alongAxis(mCall, shares, samples, axis));
        return reduceAxes(mCall, terms, Reduction::kSum, {axis + 1}, false);
    }

    Term isOutside(Value result, int64_t axis) const {
        Value const coordinates = alongAxis(mCall, mCoordinates, result, axis);
        return ~((coordinates >= 0) & (coordinates <= mFrom - 1));
    }

private:
    static Term ceiling(Term const& x) { return apply(Opcode::kCeil, x); }

    Value inside(Term const& index) const { return mCall.emit(clamp(index, 0, mFrom - 1).as(Type::kInt64)); }

    Term coordinateOf(Term const& position) const {
        Term const halfPixel = (position + 0.5) / mScale - 0.5;
        Term const last = mFrom - 1;
        switch (mSchema.mapping) {
        case Mapping::kHalfPixelSymmetric: return mFrom / 2 * (1 - mTo / (mScale * mFrom)) + halfPixel;
        case Mapping::kPytorchHalfPixel: return where(mTo > 1, halfPixel, 0);
        case Mapping::kAlignCorners: return position * last / max(mTo - 1, 1);
        case Mapping::kAsymmetric: return position / mScale;
        case Mapping::kHalfPixelForNearest: return (position + 0.5) / mScale;
        case Mapping::kCropAndResize: {
            Term const start = mMapping.start ? Term(mMapping.start) : 0;
            Term const end = mMapping.end ? Term(mMapping.end) : 1;
            return where(mTo > 1, start * last + position * (end - start) * last / (mTo - 1), (start + end) * last / 2);
        }
        case Mapping::kHalfPixel: break;
        }
        return halfPixel;
    }

    Term rounded() const {
        switch (mSchema.rounding) {
        case Rounding::kHalfUp: return apply(Opcode::kFloor, mCoordinates + 0.5);
        case Rounding::kFloor: return apply(Opcode::kFloor, mCoordinates);
        case Rounding::kCeil: return ceiling(mCoordinates);
        case Rounding::kHalfDown: break;
        }
        return ceiling(mCoordinates - 0.5);
    }

    Term weightAt(Term const& x) const {
        double const a = mSchema.cubicCoefficient;
        return mSchema.interpolation == Interpolation::kLinear
                   ? max(1 - x, 0)
                   : where(x <= 1, (x * (a + 2) - (a + 3)) * x * x + 1,
                           where(x < 2, (((x - 5) * x + 8) * x - 4) * a, 0));
    }

    Call const& mCall;
    Resize const& mSchema;
    AxisMapping mMapping;
    Term mFrom;
    Term mTo;
    Term mScale;
    Value mCoordinates;
};

} // namespace

Values scalarsOf(Call const& call, Value list) {
    requireRank(list, 1, "a list of scales or bounds");
    if (!list.dim(0).isConstant() || list.dim(0).value > 2 * int64_t{kMaxRank}) {
        unsupported("a list of scales or bounds has the shape ", list.shape());
    }
    Values scalars;
    if (Node const concat = list.producer(); concat.is<Concat>() && concat.inputCount() <= 2 * size_t{kMaxRank}) {
        for (Value const piece : concat.inputs()) {
            for (int64_t index = 0; index < toInt(piece.dim(0)); ++index) {
                scalars.push_back(cast(call, pick(call, piece, 0, index), Type::kFloat32));
            }
        }
    }
    for (auto index = std::ssize(scalars); index < list.dim(0).value; ++index) {
        scalars.push_back(cast(call, pick(call, list, 0, index), Type::kFloat32));
    }
    for (Value& scalar : scalars) {
        Value const constant = call.evaluate(scalar);
        scalar = constant ? constant : scalar;
    }
    return scalars;
}

Value resample(Call const& call, Value input, Resize const& schema, std::vector<AxisMapping> const& axes,
               bool roundsUpToShrink) {
    Type const type = input.type();
    bool const isNearest = schema.interpolation == Interpolation::kNearest;
    Value result = isNearest ? input : cast(call, input, wideFloat(type));
    for (int64_t axis = 0; axis < input.rank(); ++axis) {
        AxisMapping const& mapping = axes[axis];
        if (input.dim(axis) == schema.sizes[axis] && is(mapping.scale, 1) && is(mapping.start, 0) &&
            is(mapping.end, 1)) {
            continue;
        }
        AxisResampler const resampler(call, schema, mapping, input.dim(axis), schema.sizes[axis]);
        result = isNearest ? resampler.nearest(result, axis, roundsUpToShrink) : resampler.interpolated(result, axis);
        if (schema.mapping == Mapping::kCropAndResize) {
            result = call.emit(where(resampler.isOutside(result, axis), schema.outsideValue, result));
        }
    }
    return call.emit((isFloat(type) || isNearest ? Term(result) : apply(Opcode::kRound, result)).as(type));
}

} // namespace kiln::parsers::onnx
