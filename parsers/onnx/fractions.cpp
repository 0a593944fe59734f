#include "parsers/onnx/fractions.h"

#include <kiln/ops/movement.h>
#include <kiln/ops/pointwise.h>

#include <algorithm>
#include <bit>

namespace kiln::parsers::onnx {

namespace {

using Fractions = std::vector<Fraction>;

constexpr int kMaxVisits = 64;
/// With so few binary places, float32 holds lengths of up to a million exactly.
constexpr int64_t kMaxDenominator = 16;

bool isExact(Fraction const& fraction) {
    Dim const denominator = fraction.denominator;
    return denominator.isConstant() && denominator.value <= kMaxDenominator &&
           std::has_single_bit(static_cast<uint64_t>(denominator.value));
}

/// A dynamic length is taken to be small enough.
bool fitsFloat(Dim integer) { return !integer.isConstant() || (integer.value > -(1 << 24) && integer.value < 1 << 24); }

std::optional<Fraction> exactly(double number) {
    for (int64_t denominator = 1; denominator <= kMaxDenominator && std::abs(number) < 0x1p20; denominator *= 2) {
        double const numerator = number * static_cast<double>(denominator);
        if (numerator == std::floor(numerator)) {
            return Fraction{static_cast<int64_t>(numerator), denominator};
        }
    }
    return std::nullopt;
}

/// A quotient is rounded, so all that may follow one is rounding to a whole number.
std::optional<Fraction> compute(Instruction const& instruction, Fraction left, Fraction right) {
    auto const [a, b] = left;
    auto const [c, d] = right;
    bool const isWide = instruction.type == Type::kFloat32 || instruction.type == Type::kFloat64;
    if (!isWide || (operandCount(instruction.opcode) == 2 && !(isExact(left) && isExact(right)))) {
        return std::nullopt;
    }
    switch (instruction.opcode) {
    case Opcode::kCast: return left;
    case Opcode::kFloor: return Fraction{floorDiv(a, b)};
    case Opcode::kCeil: return Fraction{ceilDiv(a, b)};
    case Opcode::kAdd: return Fraction{a * d + c * b, b * d};
    case Opcode::kSubtract: return Fraction{a * d - c * b, b * d};
    case Opcode::kMultiply: return Fraction{a * c, b * d};
    case Opcode::kDivide: return rangeOf(c).min >= 0 && c != 0 ? std::optional(Fraction{a * d, b * c}) : std::nullopt;
    default: return std::nullopt;
    }
}

std::optional<Fraction> runProgram(Program const& program, std::vector<Fractions> const& inputs, size_t element) {
    Fractions results;
    for (Instruction const& instruction : program) {
        std::optional<Fraction> result;
        if (instruction.opcode == Opcode::kInput) {
            Fractions const& input = inputs[instruction.integer];
            result = input[input.size() == 1 ? 0 : element];
        } else if (instruction.opcode == Opcode::kConstant) {
            result = isFloat(instruction.type) ? exactly(instruction.real) : std::nullopt;
        } else {
            result = compute(instruction, results[instruction.operands[0]], results[instruction.operands[1]]);
        }
        if (!result) {
            return std::nullopt;
        }
        results.push_back(*result);
    }
    return results.back();
}

std::optional<Fraction> elementOf(Node node, std::vector<Fractions> const& inputs, size_t element) {
    if (node.is<ops::Pointwise>()) {
        return runProgram(node.as<ops::Pointwise>().program, inputs, element);
    }
    if (node.is<ops::Slice>()) {
        auto const slice = node.as<ops::Slice>();
        Dim const position = slice.starts.at(0) + slice.steps.at(0) * static_cast<int64_t>(element);
        return position.isConstant() ? std::optional(inputs[0].at(position.value)) : std::nullopt;
    }
    for (Fractions const& input : inputs) {
        if (element < input.size()) {
            return input[element];
        }
        element -= input.size();
    }
    return std::nullopt;
}

std::optional<Fractions> follow(Value value, int& visits) {
    if (value.rank() > 1 || !value.count().isConstant() || value.count().value > kMaxSymbolicElements ||
        ++visits > kMaxVisits) {
        return std::nullopt;
    }
    if (value.hasElements() && (value.isInput() || !std::ranges::all_of(value.elements(), fitsFloat))) {
        return std::nullopt;
    }
    Node const node = value.producer();
    std::vector<Fractions> inputs;
    if (!value.hasElements() && !value.isConstant()) {
        if (!node.is<ops::Pointwise>() && !node.is<ops::Slice>() && !node.is<ops::Concat>() &&
            !node.is<ops::Reshape>()) {
            return std::nullopt;
        }
        for (Value const input : node.inputs()) {
            std::optional<Fractions> fractions = follow(input, visits);
            if (!fractions) {
                return std::nullopt;
            }
            inputs.push_back(std::move(*fractions));
        }
    }
    Fractions fractions;
    for (int64_t element = 0; element < value.count().value; ++element) {
        std::optional<Fraction> const fraction = value.hasElements()  ? Fraction{value.elements()[element]}
                                                 : value.isConstant() ? exactly(value.real(element))
                                                                      : elementOf(node, inputs, element);
        if (!fraction) {
            return std::nullopt;
        }
        fractions.push_back(*fraction);
    }
    return fractions;
}

} // namespace

Fraction simplestFraction(double number) {
    if (!(number > 0x1p-20 && number < 0x1p20)) {
        fail("the scale ", number, " is out of range");
    }
    // Convergents of the continued fraction.
    int64_t numerators[2] = {0, 1};
    int64_t denominators[2] = {1, 0};
    for (double rest = number;; rest = 1 / (rest - std::floor(rest))) {
        auto const whole = static_cast<int64_t>(rest);
        numerators[0] = std::exchange(numerators[1], whole * numerators[1] + numerators[0]);
        denominators[0] = std::exchange(denominators[1], whole * denominators[1] + denominators[0]);
        if (static_cast<float>(static_cast<double>(numerators[1]) / static_cast<double>(denominators[1])) ==
            static_cast<float>(number)) {
            return {numerators[1], denominators[1]};
        }
    }
}

std::optional<Fractions> fractionsOf(Value value) {
    int visits = 0;
    return follow(value, visits);
}

Dim truncated(Fraction fraction) {
    auto const [numerator, denominator] = fraction;
    return maxOf(floorDiv(numerator, denominator), minOf(ceilDiv(numerator, denominator), 0));
}

} // namespace kiln::parsers::onnx
