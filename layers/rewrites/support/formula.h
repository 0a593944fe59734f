// Pointwise programs together with the values that they read.
#pragma once

#include <kiln/sdk/graph.h>

#include <functional>

namespace kiln::rewrites {

/// In an epilogue, input 0 is the null value, which stands for the op's own result.
struct Formula {
    Program program;
    Values inputs;

    /// Whether it is small enough for one kernel's arguments and registers.
    bool fitsKernel() const { return inputs.size() <= 8 && program.size() <= 96; }
    bool isIdentity() const { return program.size() == 1 && program[0].opcode == Opcode::kInput; }
};

Formula formulaOf(Node pointwise);

/// `program` over `inputs`, where an empty program passes on its one input, of `type`.
Formula formulaOf(Program const& program, Values const& inputs, Type type);

class FormulaBuilder : public ProgramBuilder {
public:
    /// Gives the number of what stands for an instruction, whose operands are this builder's, or kKeep.
    using Rule = std::function<int32_t(Instruction const&)>;
    static constexpr int32_t kKeep = -1;

    int32_t read(Value value) { return read(value, value.type()); }
    int32_t read(Value value, Type type);
    int32_t copy(Formula const& formula, Rule const& rule = {});
    /// Inputs are numbered in the order of their first use, after the null value. Unused ones are dropped.
    Formula finish(int32_t result) const;

private:
    Values mInputs;
};

/// Whether it is so little work that it may be computed again for each element that it is broadcast to.
bool isCheap(Program const& program);

/// `outer`, with `inner` in place of its input `value`.
Formula substitute(Formula const& outer, Value value, Formula const& inner);

/// Adds what computes it: one node, or none.
Value emit(Graph const& graph, Formula formula);

/// Replaces the output of `node`, broadcasting where the formula has lost an input that shaped it.
bool replaceWithFormula(Graph const& graph, Node node, Formula const& formula);

} // namespace kiln::rewrites
