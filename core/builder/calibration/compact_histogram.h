// The host's side of kCompactHistogramOp.
#pragma once

#include <kiln/abi/magnitudes.h>

#include <algorithm>
#include <vector>

namespace kiln::core {

/// The state of kHistogramOp that the compact one stands for. A coarse bin's count goes to the middle of its bins.
inline std::vector<int64_t> fullHistogram(std::vector<int64_t> const& compact) {
    int64_t const zeros = compact[kCompactLength - 2];
    int64_t const peak = compact[kCompactLength - 1];
    int64_t const start =
        std::max<int64_t>(((peak >> kHistogramShift) / kBinsOfACoarseBin + 1) * kBinsOfACoarseBin - kFineBins, 0);
    std::vector<int64_t> full(kHistogramBins + 1);
    for (int64_t bin = 0; bin < start; bin += kBinsOfACoarseBin) {
        full[bin + kBinsOfACoarseBin / 2] = compact[kFineBins + bin / kBinsOfACoarseBin] - (bin == 0 ? zeros : 0);
    }
    std::copy_n(compact.begin(), kFineBins, full.begin() + start);
    full.front() = zeros;
    full.back() = peak;
    return full;
}

} // namespace kiln::core
