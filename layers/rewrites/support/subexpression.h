// Arithmetic as a tree to match patterns on, however it is divided among pointwise nodes.
#pragma once

#include <kiln/sdk/graph.h>

#include <array>
#include <optional>

namespace kiln::rewrites {

/// A value, or an instruction inside a pointwise node. The null term matches nothing, and gives null terms.
class Subexpression {
public:
    Subexpression() = default;
    Subexpression(Value value);

    explicit operator bool() const { return mValue || mNode; }
    bool operator==(Subexpression const& other) const = default;

    /// Null inside a program.
    Value value() const { return mValue; }
    Type type() const;
    /// kInput for a value that no pointwise node computes.
    Opcode opcode() const { return mNode ? instruction().opcode : Opcode::kInput; }
    Subexpression operand(int index = 0) const;
    /// The number, for a constant of one element.
    std::optional<double> scalar() const;

    /// Operand `index`, when this term is an `opcode`.
    Subexpression operandOf(Opcode opcode, int index = 0) const {
        return this->opcode() == opcode ? operand(index) : Subexpression();
    }
    /// The operands of a commutative `opcode`, both ways round.
    std::array<std::pair<Subexpression, Subexpression>, 2> eitherWay(Opcode opcode) const;
    /// This term as another times a number, when it multiplies or divides by a scalar. Else null.
    std::pair<Subexpression, double> scaling() const;

private:
    Instruction const& instruction() const;

    Value mValue;
    Node mNode;
    size_t mPosition = 0;
};

} // namespace kiln::rewrites
