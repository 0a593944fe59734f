// The passes that a pointwise program is made of: one opcode over a block of elements.
#pragma once

#include <kiln/abi/program.h>

namespace kiln::cpu {

/// The type in which values of `type` travel between passes. A bool is a float, 0 or 1, so that comparisons and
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
struct PassOperand {
    void const* data;
    int64_t mask;
};

struct PassKind {
    Opcode opcode;
    Type type;
    Type operandTypes[3];
};

/// `result` may be the memory of an operand with the same carrier.
using PassFunction = void (*)(PassKind const& kind, PassOperand const* operands, void* result, int64_t count);

/// The SIMD pass of an opcode among float carriers; null where there is none.
PassFunction vectorPass(PassKind const& kind);

/// Likewise for one whose operands are integers.
PassFunction integerPass(PassKind const& kind);

/// Any pass, an element at a time.
void scalarPass(PassKind const& kind, PassOperand const* operands, void* result, int64_t count);

/// Writes an instruction's constant to element `index` of its carrier.
void storeConstant(Instruction const& constant, void* data, int64_t index);

} // namespace kiln::cpu
