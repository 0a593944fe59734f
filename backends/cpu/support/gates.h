// Finding a gated activation in an epilogue, however the model spells it.
#pragma once

#include "kernels/cpu/gate.h"

#include <kiln/sdk/program.h>

#include <optional>

namespace kiln::cpu {

struct FoundGate {
    Gate gate;
    /// The instruction that has its result.
    int32_t result;
};

/// Empty unless a gate is all that reads the instruction `value`.
std::optional<FoundGate> gateAfter(Program const& program, int32_t value);

} // namespace kiln::cpu
