#include "core/lowering/checks.h"

#include "core/lowering/shapes.h"

namespace kiln::lowering {
namespace {

bool isNeverZero(Value integers) {
    int64_t const count = integers.isConstant() ? toInt(integers.count()) : 0;
    for (int64_t index = 0; index < count; ++index) {
        if (integers.integer(index) == 0) {
            return false;
        }
    }
    return integers.isConstant();
}

} // namespace

Value emitDivision(Graph const& graph, Term const& quotient, Value divisor) {
    if (!isInteger(divisor.type()) || isNeverZero(divisor)) {
        return emit(graph, quotient);
    }
    return emitChecked(graph, quotient, ~equal(divisor, 0),
                       "an integer is divided by zero; the setting data-faults=zeros lets it pass");
}

Value checkLengths(Graph const& graph, Value lengths, Dim steps) {
    if (!lengths) {
        return {};
    }
    Term const wide = Term(lengths).as(Type::kInt64);
    return emitChecked(graph, lengths, (wide >= 0) & (wide <= scalarOf(graph, steps)),
                       "the length of a sequence is out of range; the setting data-faults=zeros lets it pass");
}

Value checkNotNegative(Graph const& graph, Value indices) {
    return emitChecked(graph, indices, Term(indices) >= 0,
                       "a negative index is out of range; the setting data-faults=zeros lets it pass");
}

Value fitToInt32(Graph const& graph, Value wide) {
    Term const limited = clamp(wide, INT32_MIN, INT32_MAX);
    return emitChecked(graph, limited.as(Type::kInt32), equal(limited, wide),
                       "an INT64 value does not fit in INT32; the parser's flag kKEEP_INT64 keeps 64 bits");
}

Value narrowOperand(Graph const& graph, Value wide) {
    bool const saturates = wide.isConstant() || wide.hasElements();
    return saturates ? emit(graph, clamp(wide, INT32_MIN, INT32_MAX).as(Type::kInt32)) : fitToInt32(graph, wide);
}

} // namespace kiln::lowering
