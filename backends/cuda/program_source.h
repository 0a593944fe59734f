// A pointwise program as CUDA C++ over operations.cuh.
#pragma once

#include <kiln/sdk/program.h>

namespace kiln::cuda {

/// What the results need: FP32's precision, that of 16-bit floats, or that of numbers which 8 bits have rounded or
/// will.
enum class Accuracy { kFull, kQuick, kCoarse };

/// A struct template `name`<kLanes> that holds a pack of each of `operands`, and whose call gives the results.
/// The first `results` inputs are the call's parameters, and the operands are those after them.
std::string programSource(std::string const& name, Program const& program, std::vector<Type> const& operands,
                          size_t results, Accuracy accuracy);

} // namespace kiln::cuda
