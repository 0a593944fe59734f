// The meaning of pointwise programs. Every instruction's result is rounded or wrapped to its type.
#pragma once

#include <kiln/sdk/graph.h>
#include <kiln/sdk/run.h>

namespace kiln::layers {

struct Operand {
    TensorShape shape;
    void const* data;
};

/// The inputs of a run from `first` up to `last`.
std::vector<Operand> operandsOf(Run run, size_t first, size_t last);

/// Fills the dense `output` with a checked program's results over the operands, broadcast to its shape.
void interpret(Program const& program, std::vector<Operand> const& operands, Tensor const& output);

/// One instruction with operands, all of an integer or bool type.
int64_t applyToIntegers(Instruction const& instruction, int64_t first, int64_t second, int64_t third);
/// The value that an integer or bool type keeps of `number`.
int64_t wrapped(int64_t number, Type type);

} // namespace kiln::layers
