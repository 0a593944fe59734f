// What calibration finds out about a graph's tensors.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

namespace kiln::core {

/// A tensor's name, and one of its axes.
using TensorAxis = std::pair<std::string, size_t>;

/// By tensor name.
struct Findings {
    std::map<std::string, double> ranges;
    std::map<std::string, double> rootMeanSquares;
    /// By peaksKeyOf.
    std::map<std::string, std::vector<float>> channelPeaks;
    std::map<TensorAxis, std::vector<float>> channelMeans;
    /// Why the layer that gives the tensor must stay in float.
    std::map<std::string, std::string> keptInFloat;
    /// All that a 16-bit build finds.
    std::set<std::string> keptInFp32;
};

} // namespace kiln::core
