#include "backends/cuda/masks.h"

#include <kiln/ops/indexing.h>
#include <kiln/ops/matmul.h>
#include <kiln/ops/movement.h>
#include <kiln/ops/pointwise.h>
#include <kiln/ops/quantized_attention.h>
#include <kiln/ops/reduction.h>

#include <algorithm>
#include <unordered_set>

namespace kiln::cuda {
namespace {

/// What a node does with a very negative number. In rising order of concern.
enum class Fate { kIgnored, kPassedOn, kUsed };

Fate fateIn(Program const& program, Instruction const& instruction, int operand) {
    using enum Opcode;
    // A score is scaled by less than this, and stays a mask.
    constexpr double kMostShrinking = 100;
    Instruction const& other = program[instruction.operands[operand == 0 ? 1 : 0]];
    double const factor = other.opcode == kConstant ? other.real : 1;
    switch (instruction.opcode) {
    case kRelu:
    case kExp:
    case kSigmoid:
    case kTanh:
    case kSoftplus:
    case kGelu:
    case kGeluTanh:
    case kLess:
    case kLessEqual: return Fate::kIgnored;
    case kCast:
    case kAdd:
    case kMin:
    case kMax:
    case kSelect: return Fate::kPassedOn;
    case kMultiply: return factor * kMostShrinking >= 1 ? Fate::kPassedOn : Fate::kUsed;
    case kDivide: return operand == 0 && factor > 0 && factor <= kMostShrinking ? Fate::kPassedOn : Fate::kUsed;
    case kSubtract: return operand == 0 ? Fate::kPassedOn : Fate::kUsed;
    default: return Fate::kUsed;
    }
}

Fate fateIn(Program const& program, size_t input) {
    std::vector<bool> carries;
    for (Instruction const& instruction : program) {
        bool carried = instruction.opcode == Opcode::kInput && std::cmp_equal(instruction.integer, input);
        for (int operand = 0; operand < operandCount(instruction.opcode); ++operand) {
            Fate const fate =
                carries[instruction.operands[operand]] ? fateIn(program, instruction, operand) : Fate::kIgnored;
            if (fate == Fate::kUsed) {
                return fate;
            }
            carried = carried || fate == Fate::kPassedOn;
        }
        carries.push_back(carried);
    }
    return carries.back() ? Fate::kPassedOn : Fate::kIgnored;
}

template <typename... Schemas>
bool isAnyOf(Node node) {
    return (node.is<Schemas>() || ...);
}

Fate fateIn(Node node, size_t input) {
    constexpr size_t kAttentionMask = 3;
    constexpr size_t kFactors = 2;
    if (node.is<ops::Softmax>() ||
        (isAnyOf<ops::Attention, ops::QuantizedAttention>(node) && input == kAttentionMask)) {
        return Fate::kIgnored;
    }
    if (node.is<ops::Pointwise>()) {
        return fateIn(node.as<ops::Pointwise>().program, input);
    }
    if (node.is<ops::MatMul>() && input >= kFactors) {
        return fateIn(node.as<ops::MatMul>().epilogue, input - kFactors + 1);
    }
    if (node.is<ops::Reduce>()) {
        ops::Reduction const kind = node.as<ops::Reduce>().kind;
        return kind == ops::Reduction::kMax || kind == ops::Reduction::kArgMax ? Fate::kIgnored : Fate::kUsed;
    }
    bool const moves = isAnyOf<ops::Reshape, ops::Transpose, ops::Slice, ops::Expand, ops::Concat, ops::Pad,
                               ops::Gather, ops::GatherElements, ops::GatherNd>(node);
    return moves ? Fate::kPassedOn : Fate::kUsed;
}

} // namespace

bool mayHoldMask(Value value) {
    constexpr size_t kMostVisited = 1024;
    std::unordered_set<ValueInfo const*> visited{value.info()};
    for (Values pending{value}; !pending.empty();) {
        Value const carrier = pending.back();
        pending.pop_back();
        if (carrier.isOutput() || visited.size() > kMostVisited) {
            return false;
        }
        for (Node const user : carrier.users()) {
            for (size_t input = 0; input < user.inputCount(); ++input) {
                Fate const fate = user.input(input) == carrier ? fateIn(user, input) : Fate::kIgnored;
                if (fate == Fate::kUsed) {
                    return false;
                }
                if (fate == Fate::kPassedOn && visited.insert(user.output().info()).second) {
                    pending.push_back(user.output());
                }
            }
        }
    }
    // The result of an expansion does not know its users.
    return !value.info()->users.empty();
}

} // namespace kiln::cuda
