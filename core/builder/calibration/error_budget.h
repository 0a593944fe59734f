// The setting "max-error": finding the fewest layers that must stay in float.
#pragma once

#include "core/builder/calibration/probe.h"
#include "core/builder/calibration/ranges.h"

namespace kiln::core {

/// Only the first batches, up to this weight, choose what stays wide. The others judge the choice.
constexpr int64_t kChoosingWeight = 16;

std::optional<double> errorLimit(EnvironmentImpl const& environment);
/// To three digits.
std::string roundedText(double number);

/// Fills findings.keptInFloat from among `layers`, so that the relative L2 error which 8 bits add to each output of
/// `graph`, over the calibration data, is at most `limit`.
void meetErrorLimit(Bench const& bench, GraphImpl const& graph, std::set<std::string> const& layers, double limit,
                    Findings& findings);

} // namespace kiln::core
