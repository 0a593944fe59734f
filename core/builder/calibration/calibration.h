// Finds the ranges for an 8-bit build: from the user, from a cache or from data.
#pragma once

#include "core/builder/calibration/probe.h"
#include "core/builder/calibration/ranges.h"

namespace kiln::core {

/// Tells apart tensors of one name, in the same way for every profile. The last keeps it, as a blob does in Caffe.
void nameTensorsUniquely(GraphImpl& graph);

/// `graph` has been through the rewrites before Phase::kCalibrate. Empty for a model with scales of its own.
std::optional<Findings> calibrate(Bench const& bench, GraphImpl const& graph);

} // namespace kiln::core
