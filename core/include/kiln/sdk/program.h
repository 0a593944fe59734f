// Building and reading pointwise programs.
#pragma once

#include <kiln/abi/program.h>
#include <kiln/sdk/half.h>

#include <vector>

namespace kiln {

using Program = std::vector<Instruction>;

inline int operandCount(Opcode opcode) {
    if (opcode < Opcode::kAdd) {
        return opcode < Opcode::kCast ? 0 : 1;
    }
    return opcode < Opcode::kSelect ? 2 : 3;
}

inline bool givesBool(Opcode opcode) {
    return opcode == Opcode::kIsNan || opcode == Opcode::kIsInf || opcode == Opcode::kEqual ||
           opcode == Opcode::kLess || opcode == Opcode::kLessEqual;
}

/// "" for a number that is no opcode.
inline std::string toText(Opcode opcode) {
    static std::vector<char const*> const kNames[] = {
        {"input", "constant"},
        {"cast",  "negate", "abs", "sign", "not",     "floor",    "ceil", "round",    "sqrt",  "reciprocal", "exp",
         "log",   "sin",    "cos", "tan",  "asin",    "acos",     "atan", "sinh",     "cosh",  "tanh",       "asinh",
         "acosh", "atanh",  "erf", "relu", "sigmoid", "softplus", "gelu", "geluTanh", "isNan", "isInf"},
        {"add", "subtract", "multiply", "divide", "remainder", "modulo", "power", "min", "max", "and", "or", "xor",
         "shiftLeft", "shiftRight", "equal", "less", "lessEqual"},
        {"select"}};
    static constexpr Opcode kFirst[] = {Opcode::kInput, Opcode::kCast, Opcode::kAdd, Opcode::kSelect};
    int const group = operandCount(opcode);
    size_t const index = static_cast<size_t>(opcode) - static_cast<size_t>(kFirst[group]);
    return index < kNames[group].size() ? kNames[group][index] : "";
}

inline bool operator==(Instruction const& left, Instruction const& right) {
    return left.opcode == right.opcode && left.type == right.type && left.operands[0] == right.operands[0] &&
           left.operands[1] == right.operands[1] && left.operands[2] == right.operands[2] &&
           left.integer == right.integer && bitCast<uint64_t>(left.real) == bitCast<uint64_t>(right.real);
}

/// One more than the highest input that the program reads.
inline size_t inputCount(Span<Instruction> program) {
    size_t count = 0;
    for (Instruction const& instruction : program) {
        if (instruction.opcode == Opcode::kInput && static_cast<size_t>(instruction.integer) >= count) {
            count = static_cast<size_t>(instruction.integer) + 1;
        }
    }
    return count;
}

/// Methods return an instruction's number. Equal instructions are shared.
class ProgramBuilder {
public:
    int32_t input(size_t index, Type type) {
        return add({Opcode::kInput, type, {0, 0, 0}, 0, static_cast<int64_t>(index), 0});
    }
    int32_t constant(double value, Type type) {
        return isFloat(type) ? add({Opcode::kConstant, type, {0, 0, 0}, 0, 0, value})
                             : integer(static_cast<int64_t>(value), type);
    }
    int32_t integer(int64_t value, Type type) { return add({Opcode::kConstant, type, {0, 0, 0}, 0, value, 0}); }
    int32_t cast(int32_t operand, Type type) {
        return typeOf(operand) == type ? operand : add({Opcode::kCast, type, {operand, 0, 0}, 0, 0, 0});
    }
    int32_t apply(Opcode opcode, int32_t first, int32_t second = 0, int32_t third = 0) {
        Type const type = givesBool(opcode) ? Type::kBool : typeOf(opcode == Opcode::kSelect ? second : first);
        return add({opcode, type, {first, second, third}, 0, 0, 0});
    }

    /// Adds all of `program`, with the instruction inputs[i] in place of its input i.
    int32_t append(Span<Instruction> program, std::vector<int32_t> const& inputs) {
        std::vector<int32_t> numbers;
        for (Instruction instruction : program) {
            for (int operand = 0; operand < operandCount(instruction.opcode); ++operand) {
                instruction.operands[operand] = numbers.at(static_cast<size_t>(instruction.operands[operand]));
            }
            bool const isInput = instruction.opcode == Opcode::kInput;
            numbers.push_back(isInput ? inputs.at(static_cast<size_t>(instruction.integer)) : add(instruction));
        }
        return numbers.back();
    }

    Instruction const& at(int32_t number) const { return mProgram.at(static_cast<size_t>(number)); }
    Type typeOf(int32_t number) const { return at(number).type; }

    /// The program that gives `result`, without the instructions that it does not need.
    Program finish(int32_t result) const {
        std::vector<int32_t> renumbered(mProgram.size(), -1);
        Program kept;
        keep(result, renumbered, kept);
        return kept;
    }

private:
    int32_t add(Instruction const& instruction) {
        size_t number = 0;
        while (number < mProgram.size() && !(mProgram[number] == instruction)) {
            ++number;
        }
        if (number == mProgram.size()) {
            mProgram.push_back(instruction);
        }
        return static_cast<int32_t>(number);
    }

    int32_t keep(int32_t number, std::vector<int32_t>& renumbered, Program& kept) const {
        int32_t& slot = renumbered.at(static_cast<size_t>(number));
        if (slot < 0) {
            Instruction instruction = at(number);
            for (int operand = 0; operand < operandCount(instruction.opcode); ++operand) {
                instruction.operands[operand] = keep(instruction.operands[operand], renumbered, kept);
            }
            slot = static_cast<int32_t>(kept.size());
            kept.push_back(instruction);
        }
        return slot;
    }

    Program mProgram;
};

} // namespace kiln
