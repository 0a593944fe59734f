// The device's code. Each kernel has one work item for each element of its result, and no tiling: they show the
// interface, and memory bandwidth bounds them all. A tensor is a buffer and an offset in bytes, with a View.
#pragma once

#include <kiln/abi/program.h>

#include <string>

namespace opencl {

/// Of a pointwise program.
constexpr size_t kMostInputs = 8;
constexpr size_t kMostInstructions = 96;

std::string kernelSource();
/// Whether the pointwise kernel can run it.
bool isSupported(kiln::Instruction const& instruction);

} // namespace opencl
