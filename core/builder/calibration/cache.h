// Calibration caches in TensorRT's text format: see docs/quantization.md.
#pragma once

#include "core/builder/calibration/ranges.h"

namespace kiln::core {

struct CalibrationCache {
    /// As the first line names it, after the version. Empty in the oldest files.
    std::string algorithm;
    /// A scale of zero or infinity gives a range of zero: the tensor is listed, but its range is not known.
    Findings findings;
};

/// Thrown for a file that starts as a cache does, and so may be replaced.
class DamagedCache : public Error {
public:
    using Error::Error;
};

CalibrationCache parseCalibrationCache(std::string_view file);
std::string formatCalibrationCache(CalibrationCache const& cache);

} // namespace kiln::core
