#include "layers/rewrites/quantize/signs.h"

#include "layers/rewrites/support/quantized.h"

#include <kiln/ops/movement.h>
#include <kiln/ops/pointwise.h>
#include <kiln/ops/reduction.h>
#include <kiln/ops/sampling.h>
#include <kiln/ops/window.h>

#include <unordered_set>

namespace kiln::rewrites {
namespace {

using enum Opcode;

/// A tensor is never negative if none of these is. Empty when nothing is known.
using Conditions = std::optional<Values>;

bool isNonNegativeReal(Instruction const& instruction) {
    return instruction.opcode == kConstant && instruction.real >= 0;
}

/// Walks from the result to the inputs, over the instructions that must not be negative.
Conditions conditionsOfProgram(Node node) {
    Program const program = node.as<ops::Pointwise>().program;
    std::vector<bool> matters(program.size());
    matters.back() = true;
    Values inputs;
    for (size_t number = program.size(); number-- > 0;) {
        Instruction const& instruction = program[number];
        auto const [left, right, third] = instruction.operands;
        if (!matters[number] || (isFloat(instruction.type) && isNonNegativeReal(instruction))) {
            continue;
        }
        // Integers wrap around.
        if (!isFloat(instruction.type)) {
            return {};
        }
        switch (instruction.opcode) {
        case kRelu:
        case kAbs:
        case kSigmoid: break;
        case kInput: inputs.push_back(node.input(instruction.integer)); break;
        case kCast: matters[left] = true; break;
        case kMax: matters[isNonNegativeReal(program[left]) ? left : right] = true; break;
        case kMin:
        case kAdd:
        case kMultiply: matters[left] = matters[right] = true; break;
        default: return {};
        }
    }
    return inputs;
}

/// Whether each result is an element of an input, or a sum of such with positive weights.
bool picksOrBlends(Node node) {
    if (node.is<ops::Resize>()) {
        auto const resize = node.as<ops::Resize>();
        return resize.interpolation != ops::Interpolation::kCubic && resize.outsideValue >= 0;
    }
    return node.is<ops::Pool>() || node.is<ops::Reduce>() || node.is<ops::Reshape>() || node.is<ops::Transpose>() ||
           node.is<ops::Slice>() || node.is<ops::Expand>() || node.is<ops::Pad>() || node.is<ops::Concat>();
}

Conditions conditionsOf(Value value) {
    if (value.isConstant()) {
        for (int64_t index = 0; index < toInt(value.count()); ++index) {
            if (value.real(index) < 0) {
                return {};
            }
        }
        return Values();
    }
    Node const node = value.producer();
    if (node.is<ops::Dequantize>() && node.input().type() == Type::kUInt8 && uniformNumber(node.input(2)) == 0) {
        return Values{node.input(1)};
    }
    if (node.is<ops::Pointwise>()) {
        return conditionsOfProgram(node);
    }
    return picksOrBlends(node) ? Conditions(node.inputs()) : std::nullopt;
}

} // namespace

bool isNeverNegative(Value value) {
    std::unordered_set<ValueInfo const*> seen;
    for (Values open{value}; !open.empty();) {
        Value const next = open.back();
        open.pop_back();
        if (seen.insert(next.info()).second) {
            Conditions const conditions = conditionsOf(next);
            if (!conditions) {
                return false;
            }
            open.insert(open.end(), conditions->begin(), conditions->end());
        }
    }
    return true;
}

} // namespace kiln::rewrites
