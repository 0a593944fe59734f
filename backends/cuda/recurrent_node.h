// What the tactics for recurrent layers share.
#pragma once

#include "backends/cuda/tactic.h"

namespace kiln::cuda {

/// The node's tensors and sizes, as kernels/cuda/recurrent_cell.cuh reads them.
void addRecurrentLayer(Generator& generator);

} // namespace kiln::cuda
