#include "core/api/lower/rules.h"
#include "core/api/lower/site.h"
#include "core/lowering/checks.h"

#include <kiln/ops/pointwise.h>

#include <algorithm>

namespace kiln::api {

using namespace lowering;

namespace {

Term activate(ActivationType type, Term const& x, double alpha, double beta) {
    switch (type) {
    case ActivationType::kRELU: return apply(Opcode::kRelu, x);
    case ActivationType::kSIGMOID: return sigmoid(x);
    case ActivationType::kTANH: return hyperbolicTangent(x);
    case ActivationType::kLEAKY_RELU: return leakyRelu(x, alpha);
    case ActivationType::kELU: return elu(x, alpha);
    case ActivationType::kSELU: return elu(x, alpha) * beta;
    case ActivationType::kSOFTSIGN: return softsign(x);
    case ActivationType::kSOFTPLUS: return scaled(apply(Opcode::kSoftplus, scaled(x, beta)), alpha);
    case ActivationType::kCLIP: return clamp(x, alpha, beta);
    case ActivationType::kHARD_SIGMOID: return hardSigmoid(x, alpha, beta);
    case ActivationType::kSCALED_TANH: return scaled(hyperbolicTangent(scaled(x, beta)), alpha);
#ifdef KILN_TENSORRT_10
    case ActivationType::kGELU_ERF: return apply(Opcode::kGelu, x);
    case ActivationType::kGELU_TANH: return apply(Opcode::kGeluTanh, x);
#endif
    case ActivationType::kTHRESHOLDED_RELU: break;
    }
    return where(x > alpha, x, 0);
}

Term floorOfQuotient(Term const& left, Term const& right, bool areShapes) {
    if (isFloat(left.type())) {
        return apply(Opcode::kFloor, left / right);
    }
    Term const rest = apply(Opcode::kModulo, left, right);
    // The first form is simpler to reason about as a length, but overflows at the ends of a type.
    return areShapes ? (left - rest) / right
                     : left / right - (~equal(rest, apply(Opcode::kRemainder, left, right))).as(left.type());
}

Term combine(ElementWiseOperation operation, Term const& left, Term const& right, bool areShapes) {
    switch (operation) {
    case ElementWiseOperation::kSUM: return left + right;
    case ElementWiseOperation::kPROD: return left * right;
    case ElementWiseOperation::kMAX: return max(left, right);
    case ElementWiseOperation::kMIN: return min(left, right);
    case ElementWiseOperation::kSUB: return left - right;
    case ElementWiseOperation::kDIV: return left / right;
    case ElementWiseOperation::kPOW: return power(left, isFloat(left.type()) ? right.as(left.type()) : right);
    case ElementWiseOperation::kAND: return left & right;
    case ElementWiseOperation::kOR: return apply(Opcode::kOr, left, right);
    case ElementWiseOperation::kXOR: return apply(Opcode::kXor, left, right);
    case ElementWiseOperation::kEQUAL: return equal(left, right);
    case ElementWiseOperation::kGREATER: return left > right;
    case ElementWiseOperation::kLESS: return left < right;
    case ElementWiseOperation::kFLOOR_DIV: break;
    }
    return floorOfQuotient(left, right, areShapes);
}

/// `numbers` has the input's rank, and an entry for each block. The last block of an axis may be a short one.
Value perBlock(LayerSite& site, Value numbers) {
    Shape const shape = site.input().shape();
    Ints const stated = site.layer.has(Field::kBlockShape) ? site.ints(Field::kBlockShape) : Ints();
    for (int64_t axis = 0; axis < numbers.rank(); ++axis) {
        Dim const blocks = numbers.dim(axis);
        bool const isStated = axis < std::ssize(stated) && stated[axis] > 0;
        if (!isStated && (blocks == 1 || blocks == shape[axis])) {
            continue;
        }
        Dim const length = isStated ? Dim(stated[axis]) : floorDiv(shape[axis], blocks);
        site.graph.require(isStated ? isEqual(ceilDiv(shape[axis], length), blocks)
                                    : isEqual(length * blocks, shape[axis]),
                           text("the scales of shape ", numbers.shape(), " are not those of equal blocks of ", shape));
        Value const column = unsqueeze(site.graph, numbers, {axis + 1});
        Shape repeated = column.shape();
        repeated[axis + 1] = length;
        numbers = mergeAxes(site.graph, ops::expand(site.graph, column, repeated), axis, axis + 2);
        numbers = ops::slice(site.graph, numbers, axis, 0, shape[axis], 1);
    }
    return numbers;
}

/// The scale or the zero point of a quantizing layer, ready to broadcast.
Value perChannel(LayerSite& site, size_t index) {
    Value const numbers = site.input(index);
    if (numbers.count() == 1) {
        return ops::reshape(site.graph, numbers, {});
    }
    if (kIsVersion10 && numbers.rank() > 1 && numbers.rank() == site.input().rank()) {
        return perBlock(site, numbers);
    }
    return alongAxis(site.graph, flatten(site.graph, numbers), site.input(), site.axis());
}

Value zeroPoint(LayerSite& site, Type type) {
    return site.hasInput(2) ? ops::cast(site.graph, perChannel(site, 2), type) : site.graph.scalar(0, type);
}

} // namespace

Values rules::activation(LayerSite& site) {
    auto const type = site.choice<ActivationType>(Field::kOperation);
    // The others' factors would be cut to integers.
    if (!isFloat(site.input().type()) && type != ActivationType::kRELU && type != ActivationType::kCLIP) {
        fail("it needs a floating input, but has ", site.input().type(),
             "; add a cast layer, or give an INT8 input a dynamic range");
    }
    return {emit(site.graph, activate(type, site.input(), site.real(Field::kAlpha), site.real(Field::kBeta)))};
}

Values rules::parametricRelu(LayerSite& site) {
    Values const inputs = site.inputsOfOneRank();
    return {emit(site.graph, leakyRelu(inputs[0], inputs[1]))};
}

Values rules::unary(LayerSite& site) {
    auto const operation = static_cast<size_t>(site.choice<UnaryOperation>(Field::kOperation));
    return {ops::compute(site.graph, kUnaryOpcodes[operation], {site.input()})};
}

Values rules::elementwise(LayerSite& site) {
    Values const inputs = site.inputsOfOneRank();
    auto const operation = site.choice<ElementWiseOperation>(Field::kOperation);
    bool const areShapes =
        std::ranges::all_of(inputs, &Value::hasElements) && !std::ranges::all_of(inputs, &Value::isConstant);
    Term const result = combine(operation, inputs[0], inputs[1], areShapes);
    bool const divides = operation == ElementWiseOperation::kDIV || operation == ElementWiseOperation::kFLOOR_DIV;
    return {divides ? emitDivision(site.graph, result, inputs[1]) : emit(site.graph, result)};
}

Values rules::select(LayerSite& site) { return {ops::compute(site.graph, Opcode::kSelect, site.inputsOfOneRank())}; }

Values rules::scale(LayerSite& site) {
    Value result = site.input();
    Shape shape;
    if (auto const mode = site.choice<ScaleMode>(Field::kMode); mode != ScaleMode::kUNIFORM) {
        shape = part(result.shape(), site.axis());
        if (mode == ScaleMode::kCHANNEL) {
            shape = joined({shape[0]}, Shape(shape.size() - 1, 1));
        }
    }
    for (auto const& [field, role, opcode] : {std::tuple{Field::kScale, WeightsRole::kSCALE, Opcode::kMultiply},
                                              {Field::kShift, WeightsRole::kSHIFT, Opcode::kAdd}}) {
        if (Value const operand = site.weights(field, shape, role)) {
            result = ops::compute(site.graph, opcode, {result, operand});
        }
    }
    // Programs spell batch normalization with powers of 1, which would keep it from folding into a convolution.
    Weights const powers = site.field(Field::kPower).weights;
    for (int64_t index = 0; index < powers.count; ++index) {
        if (loadElement<double>(powers.values, toType(powers.type), index) != 1) {
            return {emit(site.graph, power(result, site.weights(Field::kPower, shape, WeightsRole::kANY)))};
        }
    }
    return {result};
}

Values rules::identity(LayerSite& site) {
    std::optional<Type> const wanted = site.layer.wantedType(0);
    // INT8 for a floating tensor is a precision, not a cast.
    site.givesExactTypes = wanted && !(*wanted == Type::kInt8 && isFloat(site.input().type()));
    return {site.givesExactTypes ? ops::cast(site.graph, site.input(), *wanted) : site.input()};
}

Values rules::cast(LayerSite& site) {
    site.givesExactTypes = true;
    return {ops::cast(site.graph, site.input(), toType(site.choice<DataType>(Field::kType)))};
}

Values rules::quantize(LayerSite& site) {
    auto const stated = site.choice<DataType>(Field::kType);
    if (codingOf(stated) == Coding::kInt4 || site.layer.wantedCoding(0) == Coding::kInt4) {
        site.codings = {Coding::kInt4};
        Term const steps = apply(Opcode::kRound, site.input() / perChannel(site, 1)) + zeroPoint(site, Type::kFloat32);
        return {emit(site.graph, clamp(steps, -8, 7).as(Type::kInt8))};
    }
    Type const type = site.layer.wantedType(0) == Type::kFloat8 ? Type::kFloat8 : toType(stated);
    return {site.graph.add(ops::Quantize(), {site.input(), perChannel(site, 1), zeroPoint(site, type)})};
}

Values rules::dequantize(LayerSite& site) {
    site.showStatedType();
    Value const input = site.input();
    if (input.type() != Type::kFloat32) {
        return {site.graph.add(ops::Dequantize(), {input, perChannel(site, 1), zeroPoint(site, input.type())})};
    }
    if (TensorImpl const& source = *site.layer.inputs[0]; source.producer == nullptr && source.type == Type::kInt8) {
        fail("the INT8 input '", source.name, "' has a dynamic range, so it would be scaled twice");
    }
    // Quantized weights may be given as floats.
    return {emit(site.graph, (input - zeroPoint(site, input.type())) * perChannel(site, 1))};
}

} // namespace kiln::api
