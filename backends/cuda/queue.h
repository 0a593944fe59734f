// A context's stream, with the CUDA graphs that it has recorded.
#pragma once

#include <kiln/sdk/run.h>

namespace kiln::cuda {

/// When a graph runs independent steps side by side.
enum class Branching { kNever, kWhereFaster, kAlways };

Owned<VQueue> makeQueue(int ordinal, Branching branching);

} // namespace kiln::cuda
