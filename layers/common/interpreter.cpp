#include "layers/common/interpreter.h"

#include "layers/common/numbers.h"
#include "layers/common/walk.h"

#include <array>
#include <numbers>

namespace kiln::layers {
namespace {

using RealFunction = double (*)(double, double);

/// A remainder with the dividend's sign becomes one with the divisor's.
template <typename Number>
Number withDivisorSign(Number remainder, Number divisor) {
    return remainder != 0 && (remainder < 0) != (divisor < 0) ? remainder + divisor : remainder;
}

double geluTanh(double x, double /*unused*/) {
    double const inner = std::numbers::sqrt2 * std::numbers::inv_sqrtpi * (x + 0.044715 * x * x * x);
    return 0.5 * x * (1 + std::tanh(inner));
}

RealFunction realFunction(Opcode opcode) {
    using enum Opcode;
    switch (opcode) {
    case kNegate: return [](double x, double) { return -x; };
    case kAbs: return [](double x, double) { return std::abs(x); };
    case kSign: return [](double x, double) { return x > 0 ? 1.0 : x < 0 ? -1.0 : x; };
    case kFloor: return [](double x, double) { return std::floor(x); };
    case kCeil: return [](double x, double) { return std::ceil(x); };
    case kRound: return [](double x, double) { return std::nearbyint(x); };
    case kSqrt: return [](double x, double) { return std::sqrt(x); };
    case kReciprocal: return [](double x, double) { return 1 / x; };
    case kExp: return [](double x, double) { return std::exp(x); };
    case kLog: return [](double x, double) { return std::log(x); };
    case kSin: return [](double x, double) { return std::sin(x); };
    case kCos: return [](double x, double) { return std::cos(x); };
    case kTan: return [](double x, double) { return std::tan(x); };
    case kAsin: return [](double x, double) { return std::asin(x); };
    case kAcos: return [](double x, double) { return std::acos(x); };
    case kAtan: return [](double x, double) { return std::atan(x); };
    case kSinh: return [](double x, double) { return std::sinh(x); };
    case kCosh: return [](double x, double) { return std::cosh(x); };
    case kTanh: return [](double x, double) { return std::tanh(x); };
    case kAsinh: return [](double x, double) { return std::asinh(x); };
    case kAcosh: return [](double x, double) { return std::acosh(x); };
    case kAtanh: return [](double x, double) { return std::atanh(x); };
    case kErf: return [](double x, double) { return std::erf(x); };
    case kRelu: return [](double x, double) { return x < 0 ? 0.0 : x; };
    case kSigmoid: return [](double x, double) { return 1 / (1 + std::exp(-x)); };
    case kSoftplus: return [](double x, double) { return larger(x, 0.0) + std::log1p(std::exp(-std::abs(x))); };
    case kGelu: return [](double x, double) { return 0.5 * x * std::erfc(-x / std::numbers::sqrt2); };
    case kGeluTanh: return geluTanh;
    case kIsNan: return [](double x, double) -> double { return std::isnan(x); };
    case kIsInf: return [](double x, double) -> double { return std::isinf(x); };
    case kAdd: return [](double x, double y) { return x + y; };
    case kSubtract: return [](double x, double y) { return x - y; };
    case kMultiply: return [](double x, double y) { return x * y; };
    case kDivide: return [](double x, double y) { return x / y; };
    case kRemainder: return [](double x, double y) { return std::fmod(x, y); };
    case kModulo: return [](double x, double y) { return withDivisorSign(std::fmod(x, y), y); };
    case kPower: return [](double x, double y) { return std::pow(x, y); };
    case kMin: return smaller<double>;
    case kMax: return larger<double>;
    case kEqual: return [](double x, double y) -> double { return x == y; };
    case kLess: return [](double x, double y) -> double { return x < y; };
    case kLessEqual: return [](double x, double y) -> double { return x <= y; };
    default: fail("'", opcode, "' is not defined for floating types");
    }
}

int64_t power(int64_t base, int64_t exponent) {
    if (exponent < 0 && base != 1 && base != -1) {
        return 0;
    }
    int64_t result = 1;
    for (; exponent != 0; exponent /= 2, base *= base) {
        result *= exponent % 2 != 0 ? base : 1;
    }
    return result;
}

int64_t integerResult(Instruction const& instruction, int64_t x, int64_t y, int64_t z) {
    using enum Opcode;
    auto const remainder = [&] { return y == 0 || y == -1 ? 0 : x % y; };
    bool const shiftsAllOut = static_cast<uint64_t>(y) >= 8 * sizeOf(instruction.type);
    switch (instruction.opcode) {
    case kCast: return x;
    case kNegate: return -x;
    case kAbs: return x < 0 ? -x : x;
    case kSign: return x < 0 ? -1 : x > 0;
    case kNot: return instruction.type == Type::kBool ? x == 0 : ~x;
    case kRelu: return x < 0 ? 0 : x;
    case kAdd: return x + y;
    case kSubtract: return x - y;
    case kMultiply: return x * y;
    case kDivide: return y == 0 || y == -1 ? x * y : x / y;
    case kRemainder: return remainder();
    case kModulo: return withDivisorSign(remainder(), y);
    case kPower: return power(x, y);
    case kMin: return std::min(x, y);
    case kMax: return std::max(x, y);
    case kAnd: return x & y;
    case kOr: return x | y;
    case kXor: return x ^ y;
    case kShiftLeft: return shiftsAllOut ? 0 : x << y;
    case kShiftRight: return x >> (shiftsAllOut ? 63 : y);
    case kEqual: return x == y;
    case kLess: return x < y;
    case kLessEqual: return x <= y;
    case kSelect: return x != 0 ? y : z;
    default: fail("'", instruction.opcode, "' is not defined for ", instruction.type);
    }
}

/// Runs a program over a block of elements at a time, so that each instruction is decoded once a block.
class Machine {
public:
    static constexpr int64_t kBlock = 256;

    Machine(Program const& program, std::vector<Operand> const& operands)
        : mProgram(program), mOperands(operands), mRegisters(program.size()) {}

    /// The row's last tensor is the output.
    void run(Row const& row, int64_t first, Tensor const& output) {
        mCount = std::min(kBlock, row.length - first);
        for (size_t number = 0; number < mProgram.size(); ++number) {
            Instruction const& instruction = mProgram[number];
            if (instruction.opcode == Opcode::kInput) {
                read(instruction, row, first, mRegisters[number]);
            } else if (isFloat(instruction.type)) {
                computeReals(instruction, mRegisters[number].reals.data());
            } else {
                computeIntegers(instruction, mRegisters[number].integers.data());
            }
        }
        Type const type = output.shape.type;
        void* const to = elementAt(output.data, type, row.offsets.back() + first);
        if (isFloat(type)) {
            store(mRegisters.back().reals.data(), mCount, to, type, 1);
        } else {
            store(mRegisters.back().integers.data(), mCount, to, type, 1);
        }
    }

private:
    /// The instruction's type says which array is in use.
    struct Register {
        std::array<double, kBlock> reals;
        std::array<int64_t, kBlock> integers;
    };

    Register const& operand(Instruction const& instruction, int which) const {
        return mRegisters[instruction.operands[which]];
    }
    bool takesReals(Instruction const& instruction) const { return isFloat(mProgram[instruction.operands[0]].type); }

    template <typename Number, typename Element>
    void fill(Number* result, Element const& element) const {
        for (int64_t index = 0, count = mCount; index < count; ++index) {
            result[index] = static_cast<Number>(element(index));
        }
    }

    template <typename Number>
    void applyToReals(Instruction const& instruction, Number* result) const {
        RealFunction const function = realFunction(instruction.opcode);
        Register const& x = operand(instruction, 0);
        Register const& y = operand(instruction, 1);
        fill(result, [&](int64_t index) { return function(x.reals[index], y.reals[index]); });
    }

    void read(Instruction const& instruction, Row const& row, int64_t first, Register& result) const {
        int64_t const step = row.steps[instruction.integer];
        Type const type = mOperands[instruction.integer].shape.type;
        void const* const from =
            elementAt(mOperands[instruction.integer].data, type, row.offsets[instruction.integer] + first * step);
        if (isFloat(instruction.type)) {
            load(from, type, step, mCount, result.reals.data());
        } else {
            load(from, type, step, mCount, result.integers.data());
        }
    }

    template <typename Number>
    void round(Number const* exact, Type type, double* result) {
        store(exact, mCount, mRounded.data(), type, 1);
        load(mRounded.data(), type, 1, mCount, result);
    }

    void computeReals(Instruction const& instruction, double* result) {
        Register const& x = operand(instruction, 0);
        if (instruction.opcode == Opcode::kCast) {
            return takesReals(instruction) ? round(x.reals.data(), instruction.type, result)
                                           : round(x.integers.data(), instruction.type, result);
        }
        if (instruction.opcode == Opcode::kConstant) {
            fill(result, [&](int64_t) { return instruction.real; });
        } else if (instruction.opcode == Opcode::kSelect) {
            fill(result,
                 [&](int64_t index) { return operand(instruction, x.integers[index] != 0 ? 1 : 2).reals[index]; });
        } else {
            applyToReals(instruction, result);
        }
        round(result, sizeOf(instruction.type) == 2 ? Type::kFloat32 : instruction.type, result);
    }

    void computeIntegers(Instruction const& instruction, int64_t* result) const {
        Register const& x = operand(instruction, 0);
        Type const type = instruction.type;
        if (instruction.opcode == Opcode::kConstant) {
            fill(result, [&](int64_t) { return wrapped(instruction.integer, type); });
        } else if (!takesReals(instruction)) {
            Register const& y = operand(instruction, 1);
            Register const& z = operand(instruction, 2);
            fill(result, [&](int64_t index) {
                return applyToIntegers(instruction, x.integers[index], y.integers[index], z.integers[index]);
            });
        } else if (instruction.opcode == Opcode::kCast) {
            fill(result, [&](int64_t index) {
                return type == Type::kBool ? x.reals[index] != 0 : saturate(x.reals[index], type);
            });
        } else {
            applyToReals(instruction, result);
        }
    }

    Program const& mProgram;
    std::vector<Operand> const& mOperands;
    std::vector<Register> mRegisters;
    alignas(double) std::array<char, kBlock * sizeof(double)> mRounded{};
    int64_t mCount = 0;
};

} // namespace

int64_t wrapped(int64_t number, Type type) {
    switch (type) {
    case Type::kBool: return number != 0;
    case Type::kInt8: return static_cast<int8_t>(number);
    case Type::kUInt8: return static_cast<uint8_t>(number);
    case Type::kInt32: return static_cast<int32_t>(number);
    default: return number;
    }
}

int64_t applyToIntegers(Instruction const& instruction, int64_t first, int64_t second, int64_t third) {
    return wrapped(integerResult(instruction, first, second, third), instruction.type);
}

std::vector<Operand> operandsOf(Run run, size_t first, size_t last) {
    std::vector<Operand> operands;
    for (size_t index = first; index < last; ++index) {
        operands.push_back({run.input(index), run.in(index)});
    }
    return operands;
}

void interpret(Program const& program, std::vector<Operand> const& operands, Tensor const& output) {
    std::vector<Ints> strides;
    for (Operand const& operand : operands) {
        strides.push_back(broadcastStrides(operand.shape, output.shape.rank));
    }
    strides.push_back(stridesOf(output.shape));
    Machine machine(program, operands);
    forEachRow(dimsOf(output.shape), strides, [&](Row const& row) {
        for (int64_t first = 0; first < row.length; first += Machine::kBlock) {
            machine.run(row, first, output);
        }
    });
}

} // namespace kiln::layers
