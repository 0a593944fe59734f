#include "backends/cpu/support/gates.h"

#include "backends/cpu/support/epilogue_parts.h"

#include <cmath>

namespace kiln::cpu {
namespace {

using enum Opcode;

/// Makes `gate` do what `step` does to the instruction `running`, if it can.
bool extend(Gate& gate, Program const& program, Instruction const& step, int32_t running) {
    if (gate.kind != Gate::Kind::kRamp || step.type != Type::kFloat32) {
        return false;
    }
    if (step.opcode == kSigmoid) {
        gate.kind = Gate::Kind::kSigmoid;
        return gate.offset == 0 && gate.low == -INFINITY && gate.high == INFINITY;
    }
    bool const isLeft = step.operands[0] == running;
    Instruction const& other = program[step.operands[isLeft ? 1 : 0]];
    auto const number = static_cast<float>(step.opcode == kRelu ? 0 : other.real);
    // Within these bounds, the few constants of an activation cannot overflow together.
    constexpr float kModerate = 1024;
    if (step.opcode != kRelu && (other.opcode != kConstant || !(std::abs(number) <= kModerate))) {
        return false;
    }
    if (step.opcode == kAdd) {
        gate = {gate.kind, gate.slope, gate.offset + number, gate.low + number, gate.high + number};
    } else if ((step.opcode == kMultiply || (step.opcode == kDivide && isLeft)) && number >= 1 / kModerate) {
        float const factor = step.opcode == kMultiply ? number : 1 / number;
        gate = {gate.kind, gate.slope * factor, gate.offset * factor, gate.low * factor, gate.high * factor};
    } else if (step.opcode == kRelu || step.opcode == kMax) {
        gate.low = std::max(gate.low, number);
    } else if (step.opcode == kMin) {
        gate.high = std::min(gate.high, number);
    } else {
        return false;
    }
    return gate.low <= gate.high;
}

} // namespace

std::optional<FoundGate> gateAfter(Program const& program, int32_t value) {
    std::vector<int32_t> const users = usersOf(program, value);
    if (program[value].type != Type::kFloat32 || users.empty() || users.size() > 2) {
        return {};
    }
    Instruction const& last = program[users.back()];
    if (users.size() == 1) {
        Gate const gate{last.opcode == kGelu ? Gate::Kind::kGelu : Gate::Kind::kGeluTanh};
        return last.opcode == kGelu || last.opcode == kGeluTanh ? std::optional<FoundGate>({gate, users[0]})
                                                                : std::nullopt;
    }
    constexpr int kMostSteps = 5;
    Gate gate{Gate::Kind::kRamp, 1, 0, -INFINITY, INFINITY};
    int32_t running = value;
    std::optional<int32_t> next = users[0];
    for (int steps = 0; next != users[1]; ++steps) {
        if (!next || steps == kMostSteps || !extend(gate, program, program[*next], running)) {
            return {};
        }
        running = *next;
        next = soleUser(program, running);
    }
    if (last.opcode != kMultiply) {
        return {};
    }
    // Hard swish is also written as x * relu6(x + 3) / 6.
    Gate scaled = gate;
    next = soleUser(program, users[1]);
    bool const isScaled = next && (program[*next].opcode == kMultiply || program[*next].opcode == kDivide) &&
                          extend(scaled, program, program[*next], users[1]);
    return isScaled ? FoundGate{scaled, *next} : FoundGate{gate, users[1]};
}

} // namespace kiln::cpu
