#include "layers/pointwise/symbolic.h"

#include "layers/common/interpreter.h"
#include "layers/common/numbers.h"
#include "layers/common/rules.h"
#include "layers/common/walk.h"

namespace kiln::layers {
namespace {

Dim isNonZero(Dim x) { return narrowed(Dim(1) - isEqual(x, 0)); }
Dim signOrOne(Dim x) { return Dim(1) - Dim(2) * narrowed(isLess(x, 0)); }
Dim magnitude(Dim x) { return rangeOf(x).min >= 0 ? x : maxOf(x, -x); }
Dim truncatedQuotient(Dim x, Dim y) { return signOrOne(x) * signOrOne(y) * floorDiv(magnitude(x), magnitude(y)); }

/// Dims saturate where int64 wraps. Real sizes are far from that, but sentinels such as INT64_MAX are not.
bool isHuge(Dim x) {
    constexpr int64_t kLargestSize = int64_t{1} << 40;
    return x.isConstant() && (x.value > kLargestSize || x.value < -kLargestSize);
}

std::optional<Dim> applyLogic(Opcode opcode, Dim x, Dim y) {
    switch (opcode) {
    case Opcode::kNot: return Dim(1) - x;
    case Opcode::kAnd: return minOf(x, y);
    case Opcode::kOr: return maxOf(x, y);
    case Opcode::kXor: return Dim(1) - isEqual(x, y);
    default: return {};
    }
}

std::optional<Dim> applyArithmetic(Opcode opcode, Dim x, Dim y) {
    switch (opcode) {
    case Opcode::kNegate: return -x;
    case Opcode::kAbs: return magnitude(x);
    case Opcode::kSign: return isLess(0, x) - isLess(x, 0);
    case Opcode::kRelu: return maxOf(x, 0);
    case Opcode::kAdd: return x + y;
    case Opcode::kSubtract: return x - y;
    case Opcode::kMultiply: return x * y;
    // Dims cancel n / n to 1 even where n may be 0.
    case Opcode::kDivide: return isNonZero(y) * truncatedQuotient(x, y);
    case Opcode::kRemainder: return isNonZero(y) * (x - truncatedQuotient(x, y) * y);
    case Opcode::kModulo: return isNonZero(y) * floorMod(x, y);
    default: return {};
    }
}

/// The result before it is wrapped to the instruction's type.
std::optional<Dim> applyExactly(Instruction const& instruction, Dim x, Dim y, Dim z) {
    switch (instruction.opcode) {
    case Opcode::kCast: return instruction.type == Type::kBool ? isNonZero(x) : x;
    case Opcode::kMin: return minOf(x, y);
    case Opcode::kMax: return maxOf(x, y);
    case Opcode::kEqual: return isEqual(x, y);
    case Opcode::kLess: return isLess(x, y);
    case Opcode::kLessEqual: return isAtMost(x, y);
    case Opcode::kSelect:
        return x.isConstant() || !(isHuge(y) || isHuge(z)) ? std::optional(select(x, y, z)) : std::nullopt;
    default: break;
    }
    if (instruction.type == Type::kBool) {
        return applyLogic(instruction.opcode, x, y);
    }
    return isHuge(x) || isHuge(y) ? std::nullopt : applyArithmetic(instruction.opcode, x, y);
}

/// Evaluates a program one element at a time, and collects what the results assume.
class SymbolicMachine {
public:
    std::optional<Dim> evaluate(Program const& program, Shape const& inputs) {
        Shape values;
        for (Instruction const& instruction : program) {
            std::optional<Dim> const value =
                isFloat(instruction.type) ? std::nullopt : step(instruction, inputs, values);
            if (!value) {
                return {};
            }
            values.push_back(*value);
        }
        return values.back();
    }

    Shape const& assumedInt32() const { return mAssumedInt32; }

private:
    std::optional<Dim> step(Instruction const& instruction, Shape const& inputs, Shape const& values) {
        if (instruction.opcode == Opcode::kInput) {
            return inputs[instruction.integer];
        }
        if (instruction.opcode == Opcode::kConstant) {
            return wrapped(instruction.integer, instruction.type);
        }
        Shape operands(3);
        for (int operand = 0; operand < operandCount(instruction.opcode); ++operand) {
            operands[operand] = values[instruction.operands[operand]];
        }
        if (isStatic(operands)) {
            return applyToIntegers(instruction, operands[0].value, operands[1].value, operands[2].value);
        }
        std::optional<Dim> const exact = applyExactly(instruction, operands[0], operands[1], operands[2]);
        return exact ? fitted(narrowed(*exact), instruction.type) : std::nullopt;
    }

    std::optional<Dim> fitted(Dim exact, Type type) {
        if (exact.isConstant()) {
            return wrapped(exact.value, type);
        }
        DimRange const range = rangeOf(exact);
        if (type == Type::kBool || (range.min >= limitsOf(type).min && range.max <= limitsOf(type).max)) {
            return exact;
        }
        // Exporters keep shapes in int32, and before a profile is known no size has a bound.
        if (type == Type::kInt32) {
            mAssumedInt32.push_back(exact);
            return exact;
        }
        return {};
    }

    Shape mAssumedInt32;
};

} // namespace

std::optional<Shape> symbolicResults(Node node, Inference result, Program const& program, Shape const& shape) {
    Values const inputs = node.inputs();
    if (!isSmall(shape) || isFloat(program.back().type) || !std::ranges::all_of(inputs, &Value::hasElements)) {
        return {};
    }
    std::vector<Shape> operands(volume(shape).value);
    for (Value const input : inputs) {
        Shape const spread = broadcastElements(input, shape);
        for (size_t index = 0; index < operands.size(); ++index) {
            operands[index].push_back(spread[index]);
        }
    }
    SymbolicMachine machine;
    Shape elements;
    for (Shape const& operand : operands) {
        std::optional<Dim> const element = machine.evaluate(program, operand);
        if (!element) {
            return {};
        }
        elements.push_back(*element);
    }
    for (Dim const size : machine.assumedInt32()) {
        result.require(minOf(isAtMost(INT32_MIN, size), isAtMost(size, INT32_MAX)), "the size ", size,
                       " does not fit in int32");
    }
    return elements;
}

void inferElements(Node node, Inference result, Program const& program, Shape const& shape) {
    if (std::optional<Shape> const elements = symbolicResults(node, result, program, shape)) {
        result.elements(*elements);
    }
}

} // namespace kiln::layers
