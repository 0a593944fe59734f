#pragma once

#include <kiln/ops/schema.h>

namespace kiln {
namespace ops {

/// (inputs...) -> the program's result for each element of the inputs, broadcast by NumPy's rule.
struct Pointwise {
    Program program;
    KILN_SCHEMA("pointwise", KILN_FIELD(program))
};

/// (x, scale, zeroPoint) -> saturate(round(x / scale) + zeroPoint), in zeroPoint's type. The division is
/// in x's type and ties go to even. scale and zeroPoint broadcast to x. Float8 is not rounded first.
struct Quantize {
    KILN_EMPTY_SCHEMA("quantize")
};

/// (q, scale, zeroPoint) -> (q - zeroPoint) * scale, in scale's type. scale and zeroPoint broadcast to q.
struct Dequantize {
    KILN_EMPTY_SCHEMA("dequantize")
};

inline Value pointwise(Graph const& graph, Program program, Values const& inputs) {
    Pointwise schema;
    schema.program = std::move(program);
    return graph.add(schema, inputs);
}

/// A node of one instruction.
inline Value compute(Graph const& graph, Opcode opcode, Values const& inputs) {
    ProgramBuilder builder;
    int32_t operands[3] = {0, 0, 0};
    if (inputs.size() != static_cast<size_t>(operandCount(opcode))) {
        fail("'", opcode, "' takes ", operandCount(opcode), " operands, not ", inputs.size());
    }
    for (size_t index = 0; index < inputs.size(); ++index) {
        operands[index] = builder.input(index, inputs[index].type());
    }
    return pointwise(graph, builder.finish(builder.apply(opcode, operands[0], operands[1], operands[2])), inputs);
}

inline Value cast(Graph const& graph, Value input, Type type) {
    ProgramBuilder builder;
    int32_t const result = builder.cast(builder.input(0, input.type()), type);
    return input.type() == type ? input : pointwise(graph, builder.finish(result), {input});
}

} // namespace ops
} // namespace kiln
