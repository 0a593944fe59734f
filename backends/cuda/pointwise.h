// Pointwise programs as kernels of their own.
#pragma once

#include "backends/cuda/dispatch.h"

namespace kiln::cuda {

/// Writes the program's result over `inputs`, broadcast, to `output`, which may be one of them.
Dispatch pointwiseDispatch(Task const& task, Program const& program, std::vector<Operand> const& inputs,
                           Operand const& output, Dim workspaceBytes = 0);

Dispatch epilogueDispatch(Task const& task, Epilogue const& epilogue);

/// Copies `input` to `output`, in its type and layout.
Dispatch copyDispatch(Task const& task, Operand const& input, Operand const& output, Dim workspaceBytes = 0);

} // namespace kiln::cuda
