// Finds the ranges for an 8-bit build: from the user, from a cache or from data.
#pragma once

#include "core/builder/calibration/probe.h"
#include "core/builder/calibration/ranges.h"

namespace kiln::core {

/// Says that a build's ranges are only good for timing. The plan keeps it among its settings.
constexpr char const* kMadeUpSetting = "calibration.made-up";

/// Fails for a plan with that setting, unless `environment` allows it.
void refuseMadeUpRanges(Settings const& ofPlan, EnvironmentImpl const& environment);

/// Tells apart tensors of one name, in the same way for every profile. The last keeps it, as a blob does in Caffe.
void nameTensorsUniquely(GraphImpl& graph);

/// `graph` has been through the rewrites before Phase::kCalibrate. Empty for a model with scales of its own.
std::optional<Findings> calibrate(Bench const& bench, GraphImpl const& graph);

} // namespace kiln::core
