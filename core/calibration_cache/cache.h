// Calibration caches in TensorRT's text format: see docs/quantization.md.
#pragma once

#include "core/calibration_cache/findings.h"

#include <kiln/sdk/error.h>

#include <string_view>

namespace kiln::core {

/// What a cache was made from, as digests. Each is empty where it is not known: all are in TensorRT's caches.
struct Origin {
    /// Of the release and of the network's inputs and outputs. Under one signature, a network has one digest.
    std::string signature;
    std::string network;
    /// A word for each floating constant that is not tiny, and pairs: a tensor, and what it is computed from.
    std::set<std::string> weights;
    std::string data;
    /// In words.
    std::string pictures;
};

/// Whether the entries are those that Kiln wrote.
enum class Checksum { kAbsent, kRight, kWrong };

struct CalibrationCache {
    /// As the first line names it, after the version. Empty in the oldest files.
    std::string algorithm;
    /// A scale of zero or infinity gives a range of zero: the tensor is listed, but its range is not known.
    Findings findings;
    Origin origin;
    Checksum checksum = Checksum::kAbsent;
};

/// Thrown for a file that starts as a cache does, and so may be replaced.
class DamagedCache : public Error {
public:
    using Error::Error;
};

CalibrationCache parseCalibrationCache(std::string_view file);
std::string formatCalibrationCache(CalibrationCache const& cache);

} // namespace kiln::core
