#include "layers/rewrites/support/subexpression.h"

#include "layers/rewrites/support/rewrite.h"

#include <kiln/ops/pointwise.h>

namespace kiln::rewrites {
namespace {

Span<Instruction> programOf(Node pointwise) {
    return itemsOf<Instruction>(pointwise.info()->attributes[0], AttributeKind::kProgram);
}

} // namespace

Subexpression::Subexpression(Value value) : mValue(value) {
    // The program is the only attribute that this code knows the meaning of.
    if (Node const node = source<ops::Pointwise>(value); node && node.info()->attributes.size() == 1) {
        mNode = node;
        mPosition = programOf(node).size() - 1;
    }
}

Instruction const& Subexpression::instruction() const { return programOf(mNode)[mPosition]; }

Type Subexpression::type() const { return mValue ? mValue.type() : instruction().type; }

Subexpression Subexpression::operand(int index) const {
    if (index >= operandCount(opcode())) {
        return {};
    }
    Subexpression inner;
    inner.mNode = mNode;
    inner.mPosition = instruction().operands[index];
    return inner.opcode() == Opcode::kInput ? Subexpression(mNode.input(inner.instruction().integer)) : inner;
}

std::optional<double> Subexpression::scalar() const {
    if (opcode() == Opcode::kConstant) {
        return isFloat(type()) ? instruction().real : static_cast<double>(instruction().integer);
    }
    if (isFoldable(mValue) && mValue.count() == 1) {
        return mValue.real();
    }
    return {};
}

std::array<std::pair<Subexpression, Subexpression>, 2> Subexpression::eitherWay(Opcode opcode) const {
    Subexpression const left = operandOf(opcode, 0);
    Subexpression const right = operandOf(opcode, 1);
    return {{{left, right}, {right, left}}};
}

std::pair<Subexpression, double> Subexpression::scaling() const {
    for (auto const& [scaled, factor] : eitherWay(Opcode::kMultiply)) {
        if (factor.scalar()) {
            return {scaled, *factor.scalar()};
        }
    }
    if (auto const divisor = operandOf(Opcode::kDivide, 1).scalar(); divisor && isFloat(type())) {
        return {operand(), 1 / *divisor};
    }
    return {};
}

} // namespace kiln::rewrites
