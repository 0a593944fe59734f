// What trtexec prints and exports. Scripts read these, so their words and keys are fixed.
#pragma once

#include "tools/lib/driver/running/timing.h"
#include "tools/trtexec/inference.h"

namespace kiln::trtexec {

/// `batch` is the implicit one, which counts in the throughput.
void printSummary(std::vector<Trace> const& traces, int32_t batch, std::vector<double> const& percentiles);
void printAverages(std::vector<Trace> const& traces, size_t runs);
void printProfile(std::vector<driver::StepTime> const& steps, size_t runs);
void printOutputs(VEngine const& engine, Arrays const& outputs);

std::string timesJson(std::vector<Trace> const& traces);
std::string profileJson(std::vector<driver::StepTime> const& steps, size_t runs);
std::string outputsJson(VEngine const& engine, Arrays const& outputs);

} // namespace kiln::trtexec
