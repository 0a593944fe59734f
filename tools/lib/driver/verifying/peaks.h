// Measures how large a model's tensors get, also where they cannot be outputs: in branches and loops.
#pragma once

#include "tools/lib/driver/building/model.h"

namespace kiln::driver {

struct Peak {
    std::string tensor;
    /// As largestMagnitude() counts it.
    double magnitude = 0;
};

/// Runs the model on its inputs. Gives the float32 tensors that are not kept in FP32, each name once, with its
/// largest over all iterations: the inputs, then those computed from them in running order.
std::vector<Peak> measurePeaks(Workbench const& bench, Model const& model, Settings const& settings);

} // namespace kiln::driver
