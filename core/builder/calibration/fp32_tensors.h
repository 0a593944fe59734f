// The setting "max-error" in a 16-bit build: finding the tensors that must stay in FP32.
#pragma once

#include "core/builder/calibration/probe.h"

#include <set>

namespace kiln::core {

/// Whether the build has all that the search needs, and a use for it.
bool searchesFp32Tensors(Bench const& bench);

/// Names of tensors of `graph` such that the relative L2 error which 16 bits add to each output, over the calibration
/// data, is at most `limit`. The graph has been through the rewrites before Phase::kCalibrate, and has unique names.
std::set<std::string> findFp32Tensors(Bench const& bench, GraphImpl const& graph, double limit);

/// With the nodes that make and use them, and all that lies inside those.
void keepInFp32(GraphImpl& graph, std::set<std::string> const& names);

} // namespace kiln::core
