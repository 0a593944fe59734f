// From calibration data to ranges.
#pragma once

#include "core/builder/calibration/probe.h"
#include "core/builder/calibration/ranges.h"

namespace kiln::core {

/// The ranges that were asked for, and those of the graph's inputs and outputs. Empty when there is no batch.
std::optional<Findings> measureRanges(Bench const& bench, GraphImpl const& graph, Questions const& questions,
                                      VCalibrationAlgorithm const& algorithm);

} // namespace kiln::core
