#include "parsers/onnx/byte_products.h"
#include "parsers/onnx/operators.h"
#include "parsers/onnx/types.h"

#include <kiln/ops/indexing.h>
#include <kiln/ops/pointwise.h>

namespace kiln::parsers::onnx {

namespace {

/// Sums of this many products of two differences of bytes stay below 2^24, and so are exact in float32.
constexpr int64_t kExactTerms = 256;

/// A scale or zero point for the whole tensor, for each position of `axis`, or for each block along it.
Value spread(Call const& call, Value parameter, Value target, int64_t axis) {
    if (parameter.count() == 1) {
        return ops::reshape(call, parameter, {});
    }
    if (call.integer("block_size", 0) == 0) {
        return parameter.rank() == 1 ? alongAxis(call, parameter, target, axis) : parameter;
    }
    int64_t const block = call.positive("block_size");
    call.require(isEqual(parameter.dim(axis), ceilDiv(target.dim(axis), block)),
                 text("the shape ", parameter.shape(), " does not have one entry for each block of ", target.shape()));
    // As constants, the indices show the blocks to the rewrites before those fold anything.
    Value const indices = call.emit(positions(call, target.dim(axis)) / scalarOf(call, block));
    Value const known = call.evaluate(indices);
    return ops::gather(call, parameter, known ? known : indices, axis);
}

/// The type that a node quantizes to: that of its zero point, or else the one that it names.
std::optional<DataType> foreignTarget(Call const& call) {
    Tensor const* const zero = call.operand(2).tensor;
    DataType const type = call.hasInput(2) ? dataType(zero != nullptr ? zero->foreignType : "")
                                           : dataType(call.integer("output_dtype", 0));
    return type.foreignBits != 0 ? std::optional(type) : std::nullopt;
}

/// Integers of a width that Kiln lacks are held in a wider type.
Value quantizeToForeign(Call const& call, Value input, Value scale, DataType const& target) {
    double const count = std::ldexp(1.0, target.foreignBits);
    double const lowest = target.isSigned ? -count / 2 : 0;
    Type const wide = wideFloat(input.type());
    Term const zero =
        call.hasInput(2) ? Term(spread(call, call.widened(2), input, call.integer("axis", 1))).as(wide) : 0;
    Term const steps = apply(Opcode::kRound, Term(input).as(wide) / Term(scale).as(wide));
    return call.emit(clamp(steps + zero, lowest, lowest + count - 1).as(*target.type));
}

struct Factor {
    Value value;
    /// Null when there is none.
    Value zero;
    /// The axis that a list of zero points runs along, and the one that the product sums over.
    int64_t zeroAxis;
    int64_t summedAxis;
};

Value centered(Call const& call, Factor const& factor, Type type) {
    if (!isInteger(factor.value.type()) || sizeOf(factor.value.type()) != 1) {
        unsupported("its operands must be int8 or uint8, but one is ", factor.value.type());
    }
    Term const value = Term(factor.value).as(type);
    return call.emit(factor.zero ? value - Term(spread(call, factor.zero, factor.value, factor.zeroAxis)).as(type)
                                 : value);
}

/// An integer product on the fast floating kernels, in pieces of `piece` along the summed axis. With no
/// possible piece it is computed in integers.
Value exactProduct(Call const& call, Factor const& left, Factor const& right, int64_t piece,
                   Value (*multiply)(Call const&, Value, Value)) {
    constexpr int64_t kMaxPieces = 256;
    Dim const depth = right.value.dim(right.summedAxis);
    if (piece == 0 || !depth.isConstant() || depth.value > piece * kMaxPieces || depth == 0) {
        return multiply(call, centered(call, left, Type::kInt32), centered(call, right, Type::kInt32));
    }
    Value const first = centered(call, left, Type::kFloat32);
    Value const second = centered(call, right, Type::kFloat32);
    Value total;
    for (int64_t start = 0; start < depth.value; start += piece) {
        Dim const end = start + piece < depth.value ? start + piece : INT64_MAX;
        Value const product = multiply(call, sliceBetween(call, first, left.summedAxis, start, end),
                                       sliceBetween(call, second, right.summedAxis, start, end));
        call.raw().setPrecision(product.producer().info(), Type::kFloat32);
        keepOwnType(call, {product});
        total = call.emit(plus(apply(Opcode::kRound, product).as(Type::kInt32), total));
    }
    return total;
}

Value integerConv(Call const& call, Value input, Value inputZero, Value weights, Value weightsZero) {
    if (Value const sums =
            byteConv(call, convolutionOf(call, input, weights), {input, inputZero}, {weights, weightsZero})) {
        return sums;
    }
    int64_t const channels = kExactTerms / std::max<int64_t>(toInt(volume(weights.shape(), 2)), 1);
    bool const canSplit = call.positive("group", 1) == 1 || toInt(weights.dim(1)) <= channels;
    return exactProduct(call, {input, inputZero, 1, 1}, {weights, weightsZero, 0, 1}, canSplit ? channels : 0,
                        convolve);
}

/// The inputs of QLinearConv and QLinearMatMul: the scales are 1, 4 and 6, and the result's zero point is 7.
Value requantize(Call const& call, Value sums, int64_t leftAxis, int64_t rightAxis) {
    auto const scale = [&](size_t index, int64_t axis) {
        return Term(spread(call, call[index], sums, axis)).as(Type::kFloat32);
    };
    Term const steps = Term(sums).as(Type::kFloat32) * (scale(1, leftAxis) * scale(4, rightAxis) / scale(6, leftAxis));
    Term const zero = spread(call, call[7], sums, leftAxis);
    // One formula, so that no float tensor lies between the sums and the bytes.
    return call.emit((apply(Opcode::kRound, steps) + zero.as(Type::kFloat32)).as(zero.type()));
}

Value qLinearConv(Call const& call) {
    return requantize(
        call, scaleAndShift(call, integerConv(call, call[0], call[2], call[3], call[5]), {}, call.optional(8)), 1, 1);
}

constexpr char const* kNarrowAndWide =
    "Float8e4m3fn, or integers. Those of 2, 4 and 16 bits cannot be inputs or outputs";
constexpr char const* kConvAttributes = "auto_pad dilations group kernel_shape pads strides";
constexpr char const* kInFloats = "Exact; on FP32 kernels unless the weights are constant";

constexpr Rule kRules[] = {
    {"ConvInteger", [](Call const& c) { return integerConv(c, c[0], c.optional(2), c[1], c.optional(3)); },
     kConvAttributes, kInFloats},
    {"DequantizeLinear", dequantizeLinear, "axis block_size output_dtype", kNarrowAndWide},
    {"DynamicQuantizeLinear", [](Call const& c) { return quantizeDynamically(c, c[0]); }},
    {"MatMulInteger", [](Call const& c) { return integerProduct(c, c[0], c.optional(2), c[1], c.optional(3)); }, "",
     kInFloats},
    {"QLinearConv", qLinearConv, kConvAttributes, kInFloats},
    {"QLinearMatMul", [](Call const& c) { return requantize(c, integerProduct(c, c[0], c[2], c[3], c[5]), -2, -1); },
     "", kInFloats},
    {"QuantizeLinear", quantizeLinear, "axis block_size output_dtype precision saturate", kNarrowAndWide},
};

} // namespace

Value quantizeLinear(Call const& call) {
    int64_t const axis = call.integer("axis", 1);
    Type const working = typeAttribute(call, "precision", isFloat(call[1].type()) ? call[1].type() : Type::kFloat32);
    Value const input = ops::cast(call, call[0], working);
    Value const scale = spread(call, ops::cast(call, call[1], working), input, axis);
    if (std::optional<DataType> const target = foreignTarget(call)) {
        return quantizeToForeign(call, input, scale, *target);
    }
    Value const zero = call.hasInput(2) ? call[2] : call.scalar(0, typeAttribute(call, "output_dtype", Type::kUInt8));
    if (zero.type() == Type::kFloat8 && !call.flag("saturate", true)) {
        unsupported("attribute 'saturate' is 0, but float8 always saturates");
    }
    return call.add(ops::Quantize{}, {input, scale, spread(call, zero, input, axis)});
}

Value dequantizeLinear(Call const& call) {
    int64_t const axis = call.integer("axis", 1);
    Value const input = call.hasInput(0) ? call.widened(0) : call[0];
    Value const scale = ops::cast(call, call[1], typeAttribute(call, "output_dtype", call[1].type()));
    Value const zero = call.hasInput(2) ? call.widened(2) : call.scalar(0, input.type());
    return call.add(ops::Dequantize{}, {input, spread(call, scale, input, axis), spread(call, zero, input, axis)});
}

Value integerProduct(Call const& call, Value left, Value leftZero, Value right, Value rightZero) {
    if (Value const sums = byteMatMul(call, {left, leftZero}, {right, rightZero})) {
        return sums;
    }
    bool const areMatrices = left.rank() > 1 && right.rank() > 1;
    return exactProduct(call, {left, leftZero, -2, -1}, {right, rightZero, -1, areMatrices ? -2 : 0},
                        areMatrices ? kExactTerms : 0,
                        [](Call const& c, Value first, Value second) { return matrixProduct(c, first, second); });
}

Values quantizeDynamically(Graph const& graph, Value input) {
    Ints const axes = axesBetween(0, input.rank());
    Term const low = min(reduceAxes(graph, input, ops::Reduction::kMin, axes, false), 0);
    Term const high = max(reduceAxes(graph, input, ops::Reduction::kMax, axes, false), 0);
    Value const scale = emit(graph, where(equal(low, high), 1, (high - low) / UINT8_MAX));
    keepOwnType(graph, {scale});
    Value const zero = emit(graph, apply(Opcode::kRound, -low / scale).as(Type::kUInt8));
    return {graph.add(ops::Quantize{}, {input, scale, zero}), scale, zero};
}

Rules quantizationRules() { return kRules; }

} // namespace kiln::parsers::onnx
