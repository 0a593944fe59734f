// A pointwise program as CUDA C++ over operations.cuh.
#pragma once

#include <kiln/sdk/program.h>

namespace kiln::cuda {

/// A struct template `name`<kLanes> that holds a pack of each of `operands`, and whose call gives the results.
/// With `takesResult`, input 0 is the call's parameter and the operands are the inputs after it.
/// With `isQuick`, the results need no more precision than 16-bit floats have.
std::string programSource(std::string const& name, Program const& program, std::vector<Type> const& operands,
                          bool takesResult, bool isQuick);

} // namespace kiln::cuda
