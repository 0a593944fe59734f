#include "core/lowering/checks.h"
#include "parsers/onnx/fractions.h"
#include "parsers/onnx/operators.h"

namespace kiln::parsers::onnx {

namespace {

using enum Opcode;

Value castTo(Call const& call, Type type) {
    Value const input = call[0];
    if (type == Type::kFloat8 && !call.flag("saturate", true)) {
        unsupported("attribute 'saturate' is 0, but casts to float8 always saturate");
    }
    bool const mayBeLength = isFloat(input.type()) && (type == Type::kInt64 || type == Type::kInt32);
    if (auto const fractions = mayBeLength ? fractionsOf(input) : std::nullopt) {
        // Constants may be large enough for floats to round, so they are computed as the model says.
        if (Value const constant = call.evaluate(input)) {
            return call.evaluate(call.emit(Term(constant).as(type)));
        }
        Shape lengths;
        for (Fraction const& fraction : *fractions) {
            lengths.push_back(truncated(fraction));
        }
        return ops::literal(call, lengths, toInts(input.shape()), type);
    }
    return call.emit(Term(input).as(type));
}

Term bitCastTo(Call const& call) {
    Type const from = call[0].type();
    Type const to = typeAttribute(call, "to");
    if (from != to && (isFloat(from) || !isInteger(to) || sizeOf(from) != sizeOf(to))) {
        unsupported("attribute 'to' asks for the bits of ", from, " as ", to, ", which is not supported");
    }
    return Term(call[0]).as(to);
}

Term clip(Call const& call) {
    Term x = call[0];
    for (auto const& [name, index, opcode] : {std::tuple{"min", 1, kMax}, std::tuple{"max", 2, kMin}}) {
        if (call.has(name) || call.hasInput(index)) {
            x = apply(opcode, x, call.has(name) ? Term(call.real(name)) : Term(scalarInput(call, index, 0, x.type())));
        }
    }
    return x;
}

Term isInfinite(Call const& call) {
    bool const negative = call.flag("detect_negative", true);
    bool const positive = call.flag("detect_positive", true);
    Term const infinite = apply(kIsInf, call[0]);
    return negative && positive
               ? infinite
               : infinite & where(call[0] < 0, Term(negative ? 1 : 0).as(Type::kBool), positive ? 1 : 0);
}

Term raise(Call const& call) {
    Type const type = call[0].type();
    Type const working = isFloat(call[1].type()) && !isFloat(type) ? Type::kFloat64 : type;
    Term result = power(Term(call[0]).as(working), Term(call[1]).as(working)).as(type);
    if (isFloat(type) || (call[1].isConstant() && call[1].count() == 1 && call[1].real() >= 0)) {
        return result;
    }
    return emitChecked(
        call, result, ~(equal(call[0], 0) & (call[1] < 0)),
        "an integer is divided by zero, in a negative power; the setting data-faults=zeros lets it pass");
}

Term shrink(Call const& call) {
    Term const x = Term(call[0]).as(isFloat(call[0].type()) ? call[0].type() : Type::kFloat64);
    double const limit = call.real("lambd", 0.5);
    double const bias = call.real("bias", 0);
    return where(x < -limit, x + bias, where(x > limit, x - bias, 0)).as(call[0].type());
}

Term gelu(Call const& call) {
    return apply(call.choice<Opcode>("approximate", {{"none", kGelu}, {"tanh", kGeluTanh}}), call[0]);
}

Term swish(Call const& call) { return call[0] * sigmoid(scaled(call[0], call.real("alpha", 1))); }

/// Near zero, the subtraction would cancel all the digits.
Term exponentialMinusOne(Term const& x) {
    Term const half = hyperbolicTangent(x / 2);
    return where(magnitude(x) < 0.5, half * 2 / (1 - half), exponential(x) - 1);
}

/// Near zero, the sum would round all the digits away.
Term logarithmOfOnePlus(Term const& x) {
    return where(magnitude(x) < 0.5, apply(kAtanh, x / (x + 2)) * 2, logarithm(x + 1));
}

template <Opcode kOpcode>
Term combine(Call const& call) {
    return combineInputs(call, kOpcode);
}

constexpr Rule kRules[] = {
    {"Abs", instruction<kAbs>},
    {"Acos", instruction<kAcos>},
    {"Acosh", instruction<kAcosh>},
    {"Add", instruction<kAdd>},
    {"And", instruction<kAnd>},
    {"Asin", instruction<kAsin>},
    {"Asinh", instruction<kAsinh>},
    {"Atan", instruction<kAtan>},
    {"Atanh", instruction<kAtanh>},
    {"BitCast", bitCastTo, "to", "Not to or from floating types"},
    {"BitShift",
     [](Call const& c) {
         return apply(c.choice<Opcode>("direction", {{"LEFT", kShiftLeft}, {"RIGHT", kShiftRight}}), c[0], c[1]);
     },
     "direction"},
    {"BitwiseAnd", instruction<kAnd>},
    {"BitwiseNot", instruction<kNot>},
    {"BitwiseOr", instruction<kOr>},
    {"BitwiseXor", instruction<kXor>},
    {"Cast", [](Call const& c) { return castTo(c, typeAttribute(c, "to")); }, "round_mode saturate to"},
    {"CastLike", [](Call const& c) { return castTo(c, c[1].type()); }, "round_mode saturate"},
    {"Ceil", instruction<kCeil>},
    {"Celu", [](Call const& c) { return elu(c[0] / c.real("alpha", 1), 1) * c.real("alpha", 1); }, "alpha"},
    {"Clip", clip, "max min"},
    {"Cos", instruction<kCos>},
    {"Cosh", instruction<kCosh>},
    {"Div", [](Call const& c) { return divide(c, kDivide, c[0], c[1]); }},
    {"Elu", [](Call const& c) { return elu(c[0], c.real("alpha", 1)); }, "alpha"},
    {"Equal", instruction<kEqual>},
    {"Erf", instruction<kErf>},
    {"Exp", instruction<kExp>},
    {"Expm1", [](Call const& c) { return exponentialMinusOne(c[0]); }},
    {"Floor", instruction<kFloor>},
    {"GeGLU", [](Call const& c) { return gelu(c) * c[1]; }, "approximate"},
    {"Gelu", gelu, "approximate"},
    {"Greater", [](Call const& c) { return c[0] > c[1]; }},
    {"GreaterOrEqual", [](Call const& c) { return c[0] >= c[1]; }},
    {"HardSigmoid", [](Call const& c) { return hardSigmoid(c[0], c.real("alpha", 0.2), c.real("beta", 0.5)); },
     "alpha beta"},
    {"HardSwish", [](Call const& c) { return c[0] * hardSigmoid(c[0], 1.0 / 6, 0.5); }},
    {"IsInf", isInfinite, "detect_negative detect_positive"},
    {"IsNaN", instruction<kIsNan>},
    {"LeakyRelu", [](Call const& c) { return leakyRelu(c[0], c.real("alpha", 0.01)); }, "alpha"},
    {"Less", instruction<kLess>},
    {"LessOrEqual", instruction<kLessEqual>},
    {"Log", instruction<kLog>},
    {"Log1p", [](Call const& c) { return logarithmOfOnePlus(c[0]); }},
    {"Max", combine<kMax>},
    {"Mean", [](Call const& c) { return combineInputs(c, kAdd) / static_cast<double>(c.inputCount()); }},
    {"Min", combine<kMin>},
    {"Mish", [](Call const& c) { return c[0] * hyperbolicTangent(apply(kSoftplus, c[0])); }},
    {"Mod", [](Call const& c) { return divide(c, c.flag("fmod") ? kRemainder : kModulo, c[0], c[1]); }, "fmod"},
    {"Mul", instruction<kMultiply>},
    {"Neg", instruction<kNegate>},
    {"Not", instruction<kNot>},
    {"Or", instruction<kOr>},
    {"Pow", raise},
    {"PRelu", [](Call const& c) { return leakyRelu(c[0], c[1]); }},
    {"Reciprocal", instruction<kReciprocal>},
    {"Relu", instruction<kRelu>},
    {"Round", instruction<kRound>},
    {"Selu", [](Call const& c) { return elu(c[0], c.real("alpha", kSeluAlpha)) * c.real("gamma", kSeluGain); },
     "alpha gamma"},
    {"Shrink", shrink, "bias lambd"},
    {"Sigmoid", instruction<kSigmoid>},
    {"Sign", instruction<kSign>},
    {"Sin", instruction<kSin>},
    {"Sinh", instruction<kSinh>},
    {"Softplus", instruction<kSoftplus>},
    {"Softsign", [](Call const& c) { return softsign(c[0]); }},
    {"Sqrt", instruction<kSqrt>},
    {"Sub", instruction<kSubtract>},
    {"Sum", combine<kAdd>},
    {"SwiGLU", [](Call const& c) { return swish(c) * c[1]; }, "alpha"},
    {"Swish", swish, "alpha"},
    {"Tan", instruction<kTan>},
    {"Tanh", instruction<kTanh>},
    {"ThresholdedRelu", [](Call const& c) { return where(c[0] > c.real("alpha", 1), c[0], 0); }, "alpha"},
    {"Where", instruction<kSelect>},
    {"Xor", instruction<kXor>},
};

} // namespace

Rules elementwiseRules() { return kRules; }

} // namespace kiln::parsers::onnx
