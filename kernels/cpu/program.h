// Runs a pointwise program over a plane of elements.
//
// The plane is cut into blocks of up to 1,024 elements. Each instruction is one pass over a block, between
// registers that lie on the stack and stay in the L1 cache. A tensor that is contiguous over a block is read or
// written in place; any other goes through a register. Memory bandwidth bounds short programs, the passes long ones.
#pragma once

#include "kernels/cpu/copy.h"
#include "kernels/cpu/passes.h"

#include <array>

namespace kiln::cpu {

constexpr size_t kMaxProgramInputs = 32;

struct ProgramTensors {
    std::array<void const*, kMaxProgramInputs> inputs;
    /// May be an input that lies in the same way.
    void* output;
};

class CompiledProgram {
public:
    /// False for a program with more inputs or instructions than the stack has room for.
    static bool accepts(Span<Instruction> program);

    explicit CompiledProgram(Span<Instruction> given);

    /// `planes` has an entry for each input, and then the output's.
    void run(ProgramTensors const& tensors, Span<Plane> planes, int64_t rows, int64_t columns) const;

private:
    /// Where a value is. Registers and constants are numbered apart.
    struct Place {
        int32_t index;
        bool isConstant;
    };
    struct Load {
        size_t input;
        Type carrier;
        int32_t target;
    };
    struct Pass {
        PassFunction function;
        PassKind kind;
        std::array<Place, 3> operands;
        int32_t target;
    };
    struct alignas(64) Constant {
        char bytes[64];
    };
    class Evaluation;

    std::vector<Load> mLoads;
    std::vector<Pass> mPasses;
    std::vector<Constant> mConstants;
    Place mResult{};
    Type mResultCarrier;
    int64_t mBlockElements = 0;
    int64_t mRegisterBytes = 0;
};

} // namespace kiln::cpu
