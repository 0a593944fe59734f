// The steps that a pointwise program is made of: one opcode over a block of elements.
#pragma once

#include <kiln/abi/program.h>

namespace kiln::cpu {

/// The type in which values of `type` travel between steps. A bool is a float, 0 or 1, so that comparisons and
/// choices among floats stay in SIMD registers.
constexpr Type carrierOf(Type type) {
    switch (type) {
    case Type::kFloat64: return Type::kFloat64;
    case Type::kInt8:
    case Type::kUInt8:
    case Type::kInt32:
    case Type::kInt64: return Type::kInt64;
    default: return Type::kFloat32;
    }
}

/// Element i is data[i & mask]. A mask of 0 repeats a constant, which then fills the widest vector.
struct StepOperand {
    void const* data;
    int64_t mask;
};

struct StepKind {
    Opcode opcode;
    Type type;
    Type operandTypes[3];
};

/// `result` may be the memory of an operand with the same carrier.
using StepFunction = void (*)(StepKind const& kind, StepOperand const* operands, void* result, int64_t count);

/// The SIMD step of an opcode among float carriers; null where there is none.
StepFunction vectorStep(StepKind const& kind);

/// Likewise for one whose operands are integers.
StepFunction integerStep(StepKind const& kind);

/// Any step, an element at a time.
void scalarStep(StepKind const& kind, StepOperand const* operands, void* result, int64_t count);

/// Writes an instruction's constant to element `index` of its carrier.
void storeConstant(Instruction const& constant, void* data, int64_t index);

} // namespace kiln::cpu
