// Pointwise programs as kernels of their own.
#pragma once

#include "backends/cuda/step.h"

namespace kiln::cuda {

/// Writes the program's result over `inputs`, broadcast, to `output`, which may be one of them.
Step pointwiseStep(Task const& task, Program const& program, std::vector<Operand> const& inputs, Operand const& output,
                   Dim workspaceBytes = 0);

Step epilogueStep(Task const& task, Epilogue const& epilogue);

/// Copies `input` to `output`, in its type and layout.
Step copyStep(Task const& task, Operand const& input, Operand const& output, Dim workspaceBytes = 0);

} // namespace kiln::cuda
