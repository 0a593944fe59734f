// A pointwise program as CUDA C++ over operations.cuh.
#pragma once

#include <kiln/sdk/program.h>

namespace kiln::cuda {

/// A struct template `name`<kLanes> that holds a pack of each of `operands`, and whose call gives the results.
/// The first `results` inputs are the call's parameters, and the operands are those after them.
/// With `isQuick`, the results need no more precision than 16-bit floats have.
std::string programSource(std::string const& name, Program const& program, std::vector<Type> const& operands,
                          size_t results, bool isQuick);

} // namespace kiln::cuda
