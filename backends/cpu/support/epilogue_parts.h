// Taking the epilogue of a matmul or convolution apart.
#pragma once

#include <kiln/sdk/tactic.h>

#include <optional>

namespace kiln::cpu {

/// The node's inputs before those of the epilogue.
constexpr size_t kOwnInputs = 2;

inline size_t nodeInputOf(Instruction const& input) { return static_cast<size_t>(input.integer) + kOwnInputs - 1; }

inline bool isSums(Instruction const& instruction) {
    return instruction.opcode == Opcode::kInput && instruction.integer == 0;
}

/// In order, and once for each operand that is `value`.
inline std::vector<int32_t> usersOf(Program const& program, int32_t value) {
    std::vector<int32_t> users;
    for (int32_t number = 0; number < std::ssize(program); ++number) {
        for (int operand = 0; operand < operandCount(program[number].opcode); ++operand) {
            if (program[number].operands[operand] == value) {
                users.push_back(number);
            }
        }
    }
    return users;
}

/// The instruction that reads `value`, when there is one such operand in all the program.
inline std::optional<int32_t> soleUser(Program const& program, int32_t value) {
    std::vector<int32_t> const users = usersOf(program, value);
    return users.size() == 1 ? std::optional(users[0]) : std::nullopt;
}

/// What is left of `program` when input 0 is the value of instruction `done`; for -1, what its result needs.
inline Program restAfter(Program program, int32_t done) {
    if (done >= 0) {
        program[done] = {.opcode = Opcode::kInput, .type = program[done].type};
    }
    ProgramBuilder builder;
    std::vector<int32_t> inputs(inputCount(program));
    for (Instruction const& instruction : program) {
        if (instruction.opcode == Opcode::kInput) {
            inputs[instruction.integer] = builder.input(instruction.integer, instruction.type);
        }
    }
    return builder.finish(builder.append(program, inputs));
}

inline bool isBias(Value operand, Value result, Layout layout) {
    int64_t const fromEnd = axisOrder(layout, result.rank()).back() - result.rank();
    return operand.rank() >= -fromEnd && operand.dim(fromEnd) == result.dim(fromEnd) &&
           operand.count() == result.dim(fromEnd);
}

} // namespace kiln::cpu
