// Arithmetic that fails on data for which it has no result.
#pragma once

#include "core/lowering/term.h"

namespace kiln::lowering {

/// Emits `quotient`, which divides by `divisor`. An integer divisor must not be 0.
Value emitDivision(Graph const& graph, Term const& quotient, Value divisor);

/// `opcode` is kDivide, kRemainder or kModulo.
inline Value divide(Graph const& graph, Opcode opcode, Value dividend, Value divisor) {
    return emitDivision(graph, apply(opcode, dividend, divisor), divisor);
}

/// The lengths of sequences, which must be from 0 to `steps`. None gives none.
Value checkLengths(Graph const& graph, Value lengths, Dim steps);

/// Indices that, unlike those of a gather, do not count from the end.
Value checkNotNegative(Graph const& graph, Value indices);

/// An int64 value as int32, which it must fit.
Value fitToInt32(Graph const& graph, Value wide);
/// Likewise for a layer's operand, whose constants and sizes saturate instead, as the open end of a slice must.
Value narrowOperand(Graph const& graph, Value wide);

} // namespace kiln::lowering
