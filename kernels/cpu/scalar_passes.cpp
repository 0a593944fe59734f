// The passes that have no SIMD form: integers, doubles, casts and rare functions.
#include "kernels/cpu/passes.h"

#include <kiln/sdk/half.h>

#include <algorithm>
#include <numbers>

namespace kiln::cpu {
namespace {

using enum Opcode;

template <typename Number>
Number withSignOfDivisor(Number remainder, Number divisor) {
    return remainder != 0 && (remainder < 0) != (divisor < 0) ? remainder + divisor : remainder;
}

double applyToReals(Opcode opcode, double x, double y) {
    constexpr double kGeluSlope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    switch (opcode) {
    case kNegate: return -x;
    case kAbs: return std::abs(x);
    case kSign: return x > 0 ? 1 : x < 0 ? -1 : x;
    case kFloor: return std::floor(x);
    case kCeil: return std::ceil(x);
    case kRound: return std::nearbyint(x);
    case kSqrt: return std::sqrt(x);
    case kReciprocal: return 1 / x;
    case kExp: return std::exp(x);
    case kLog: return std::log(x);
    case kSin: return std::sin(x);
    case kCos: return std::cos(x);
    case kTan: return std::tan(x);
    case kAsin: return std::asin(x);
    case kAcos: return std::acos(x);
    case kAtan: return std::atan(x);
    case kSinh: return std::sinh(x);
    case kCosh: return std::cosh(x);
    case kTanh: return std::tanh(x);
    case kAsinh: return std::asinh(x);
    case kAcosh: return std::acosh(x);
    case kAtanh: return std::atanh(x);
    case kErf: return std::erf(x);
    case kRelu: return x < 0 ? 0 : x;
    case kSigmoid: return 1 / (1 + std::exp(-x));
    case kSoftplus: return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
    case kGelu: return x / 2 * std::erfc(-x / std::numbers::sqrt2);
    case kGeluTanh: return x / 2 * (1 + std::tanh(kGeluSlope * (x + 0.044715 * x * x * x)));
    case kIsNan: return std::isnan(x);
    case kIsInf: return std::isinf(x);
    case kAdd: return x + y;
    case kSubtract: return x - y;
    case kMultiply: return x * y;
    case kDivide: return x / y;
    case kRemainder: return std::fmod(x, y);
    case kModulo: return withSignOfDivisor(std::fmod(x, y), y);
    case kPower: return std::pow(x, y);
    case kMin: return std::isnan(y) ? y : std::min(x, y);
    case kMax: return std::isnan(y) ? y : std::max(x, y);
    case kEqual: return x == y;
    case kLess: return x < y;
    case kLessEqual: return x <= y;
    default: return x;
    }
}

uint64_t integerPower(int64_t base, int64_t exponent) {
    if (exponent < 0) {
        return base == 1 || base == -1 ? (exponent % 2 == 0 ? 1 : base) : 0;
    }
    uint64_t power = 1;
    for (uint64_t square = base; exponent > 0; exponent /= 2, square *= square) {
        power *= exponent % 2 == 1 ? square : 1;
    }
    return power;
}

/// Unsigned, so that overflow wraps.
uint64_t applyToIntegers(Opcode opcode, Type type, int64_t x, int64_t y) {
    auto const left = static_cast<uint64_t>(x);
    auto const right = static_cast<uint64_t>(y);
    switch (opcode) {
    case kNegate: return -left;
    case kAbs: return x < 0 ? -left : left;
    case kSign: return std::clamp<int64_t>(x, -1, 1);
    case kNot: return type == Type::kBool ? left ^ 1U : ~left;
    case kRelu: return std::max<int64_t>(x, 0);
    case kIsNan:
    case kIsInf: return 0;
    case kAdd: return left + right;
    case kSubtract: return left - right;
    case kMultiply: return left * right;
    case kDivide: return y == 0 ? 0 : y == -1 ? -left : x / y;
    case kRemainder: return y == 0 || y == -1 ? 0 : x % y;
    case kModulo: return y == 0 || y == -1 ? 0 : withSignOfDivisor(x % y, y);
    case kPower: return integerPower(x, y);
    case kMin: return std::min(x, y);
    case kMax: return std::max(x, y);
    case kAnd: return left & right;
    case kOr: return left | right;
    case kXor: return left ^ right;
    case kShiftLeft: return right < 64 ? left << right : 0;
    case kShiftRight: return x >> std::min<uint64_t>(right, 63);
    case kEqual: return x == y;
    case kLess: return x < y;
    case kLessEqual: return x <= y;
    default: return left;
    }
}

template <typename Integer>
int64_t saturate(double value) {
    using Limits = std::numeric_limits<Integer>;
    if (std::isnan(value)) {
        return 0;
    }
    return value >= static_cast<double>(Limits::max()) ? Limits::max()
                                                       : static_cast<Integer>(std::max<double>(value, Limits::min()));
}

int64_t saturate(double value, Type type) {
    switch (type) {
    case Type::kInt8: return saturate<int8_t>(value);
    case Type::kUInt8: return saturate<uint8_t>(value);
    case Type::kInt32: return saturate<int32_t>(value);
    default: return saturate<int64_t>(value);
    }
}

/// Only a cast rounds to 16 bits.
Type carriedType(Opcode opcode, Type type) { return opcode != kCast && sizeOf(type) == 2 ? Type::kFloat32 : type; }

/// Rounds or wraps `value` to `type`, and writes it in that type's carrier.
template <typename Number>
void storeAs(Type type, Number value, void* data, int64_t index) {
    if (type != carrierOf(type)) {
        int64_t narrow = 0;
        storeElement(&narrow, type, 0, value);
        storeElement(data, carrierOf(type), index, loadElement<double>(&narrow, type, 0));
    } else {
        storeElement(data, type, index, value);
    }
}

} // namespace

void scalarPass(PassKind const& kind, PassOperand const* operands, void* result, int64_t count) {
    Type const carriers[3] = {carrierOf(kind.operandTypes[0]), carrierOf(kind.operandTypes[1]),
                              carrierOf(kind.operandTypes[2])};
    bool const readsReals = isFloat(kind.operandTypes[kind.opcode == kSelect ? 1 : 0]);
    for (int64_t index = 0; index < count; ++index) {
        auto const real = [&](int operand) {
            return loadElement<double>(operands[operand].data, carriers[operand], index & operands[operand].mask);
        };
        auto const integer = [&](int operand) {
            return loadElement<int64_t>(operands[operand].data, carriers[operand], index & operands[operand].mask);
        };
        int const first = kind.opcode != kSelect ? 0 : real(0) != 0 ? 1 : 2;
        if (!readsReals) {
            auto const value =
                static_cast<int64_t>(applyToIntegers(kind.opcode, kind.type, integer(first), integer(1)));
            storeAs(kind.type, value, result, index);
        } else if (isInteger(kind.type)) {
            storeAs(kind.type, saturate(real(0), kind.type), result, index);
        } else {
            storeAs(carriedType(kind.opcode, kind.type), applyToReals(kind.opcode, real(first), real(1)), result,
                    index);
        }
    }
}

void storeConstant(Instruction const& constant, void* data, int64_t index) {
    if (isFloat(constant.type)) {
        storeAs(carriedType(kConstant, constant.type), constant.real, data, index);
    } else {
        storeAs(constant.type, constant.integer, data, index);
    }
}

} // namespace kiln::cpu
