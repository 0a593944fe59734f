// More of what calibration data tells of a tensor's magnitudes, by which a rewrite judges what 8 bits would leave.
#pragma once

#include <kiln/abi/calibration.h>

namespace kiln {

/// The bins of the 16 octaves up to a tensor's peak. Smaller magnitudes are only counted in coarse bins.
constexpr int64_t kFineBins = 4096;
constexpr int64_t kBinsOfACoarseBin = 64;
constexpr int64_t kCompactLength = kFineBins + kHistogramBins / kBinsOfACoarseBin + 2;

/// As kHistogramOp, with a state [kCompactLength]: the fine bins, which end with the coarse bin of the peak or else
/// start at 0; all coarse bins; the count of bin 0; and the float32 bits of the peak.
constexpr char const* kCompactHistogramOp = "compactHistogram";

/// For VGraph::queryInterface, with version 1. It gives a VMagnitudes wherever kRangesId gives a VRanges.
constexpr char const* kMagnitudesId = "kiln.magnitudes";

/// Implemented by core, and grows by appending.
class VMagnitudes {
public:
    /// The root mean square of the elements that are not zero, for a tensor whose range was asked for. It is 0 when it
    /// is not known, as for a range that was given by hand.
    virtual double rootMeanSquare(ValueInfo const* value) noexcept = 0;
    /// The largest magnitude at each position of `axis`, which has a constant length. Empty when they are not known.
    virtual Span<float> peaksAlong(ValueInfo const* value, size_t axis) noexcept = 0;

protected:
    ~VMagnitudes() = default;
};

} // namespace kiln
