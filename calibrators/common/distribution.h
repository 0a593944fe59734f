// A histogram read as a distribution of magnitudes, which are taken to be spread evenly within each bin.
#pragma once

#include <kiln/sdk/calibration.h>

namespace kiln::calibrators {

/// An int8 has this many steps above zero.
constexpr int kSteps = 127;

class Distribution {
public:
    struct Bin {
        double start;
        double end;
        /// Of all elements.
        double share;
    };

    explicit Distribution(Statistics const& statistics);

    /// Those that are not empty, rising. Zeros have one of no width.
    std::vector<Bin> const& bins() const { return mBins; }
    double peak() const { return mBins.back().end; }
    /// The share of the magnitudes above `magnitude`.
    double shareAbove(double magnitude) const;
    /// The magnitude that `share` of them do not exceed; where that is zero, the peak.
    double quantile(double share) const;
    /// The shares of `count` equal bins from zero to the peak, without the zeros.
    Reals evenBins(size_t count) const;

private:
    std::vector<Bin> mBins;
};

/// The smallest range whose squared error of rounding and clipping is at most `factor` times the least of any.
double leastRangeWithin(Distribution const& distribution, double peak, double factor);

/// The range, as a number of `bins`, whose int8 form has the least Kullback-Leibler divergence from them.
size_t leastDivergentLength(Reals const& bins);

/// The entropy calibrators' resolution.
constexpr size_t kEntropyBins = 2048;

} // namespace kiln::calibrators
