// A context's stream, with the CUDA graphs that it has recorded.
#pragma once

#include <kiln/sdk/run.h>

namespace kiln::cuda {

Owned<VQueue> makeQueue(int ordinal);

} // namespace kiln::cuda
