#include "calibrators/common/distribution.h"

#include <numeric>
#include <span>

namespace kiln::calibrators {
namespace {

constexpr size_t kLevels = kSteps + 1;

/// P is `kept` with the clipped share in its last bin. Q merges `kept` into levels, and spreads each evenly over
/// those of its bins that P uses.
double divergence(std::span<double const> kept, double clipped, double total) {
    auto const p = [&](size_t bin) { return kept[bin] + (bin + 1 == kept.size() ? clipped : 0); };
    double sum = 0;
    for (size_t level = 0; level < kLevels; ++level) {
        size_t const first = (level * kept.size() + kLevels - 1) / kLevels;
        size_t const end = ((level + 1) * kept.size() + kLevels - 1) / kLevels;
        double merged = 0;
        double used = 0;
        for (size_t bin = first; bin < end; ++bin) {
            merged += kept[bin];
            used += p(bin) > 0 ? 1 : 0;
        }
        for (size_t bin = first; bin < end; ++bin) {
            if (double const share = p(bin) / total; share > 0) {
                sum += merged > 0 ? share * std::log(share * used * (total - clipped) / merged) : INFINITY;
            }
        }
    }
    return sum;
}

double squaredError(Distribution const& distribution, double range) {
    double const step = range / kSteps;
    double sum = 0;
    for (Distribution::Bin const& bin : distribution.bins()) {
        double const middle = (bin.start + bin.end) / 2;
        // The exact error of the middle would reward a range whose steps happen to meet the middles.
        double const rounding = middle < step / 2 ? middle * middle : step * step / 12;
        sum += bin.share * (middle > range ? (middle - range) * (middle - range) + rounding : rounding);
    }
    return sum;
}

} // namespace

Distribution::Distribution(Statistics const& statistics) {
    auto const total = static_cast<double>(std::reduce(statistics.counts.begin(), statistics.counts.end()));
    for (int64_t bin = 0; bin < kHistogramBins; ++bin) {
        if (int64_t const count = statistics.counts[bin]; count > 0) {
            double const end = bin == 0 ? 0 : std::min(binStart(bin + 1), statistics.peak);
            mBins.push_back({binStart(bin), end, static_cast<double>(count) / total});
        }
    }
}

double Distribution::shareAbove(double magnitude) const {
    double share = 0;
    for (Bin const& bin : mBins) {
        if (bin.end > magnitude) {
            share += bin.start >= magnitude ? bin.share : bin.share * (bin.end - magnitude) / (bin.end - bin.start);
        }
    }
    return share;
}

double Distribution::quantile(double share) const {
    double above = 1 - share;
    for (auto bin = mBins.rbegin(); bin != mBins.rend() && bin->end > 0; above -= bin++->share) {
        if (above < bin->share) {
            return bin->end - (bin->end - bin->start) * above / bin->share;
        }
    }
    return peak();
}

Reals Distribution::evenBins(size_t count) const {
    Reals shares(count);
    double const perMagnitude = static_cast<double>(count) / peak();
    for (Bin const& bin : mBins) {
        double const start = bin.start * perMagnitude;
        double const end = bin.end * perMagnitude;
        size_t const first = std::min(static_cast<size_t>(start), count - 1);
        if (start == end && end > 0) {
            shares[first] += bin.share;
        }
        for (size_t index = first; start < end && index < count && static_cast<double>(index) < end; ++index) {
            auto const edge = static_cast<double>(index);
            shares[index] += bin.share * (std::min(end, edge + 1) - std::max(start, edge)) / (end - start);
        }
    }
    return shares;
}

double leastRangeWithin(Distribution const& distribution, double peak, double factor) {
    constexpr int kCandidates = 1024;
    Reals errors;
    for (int candidate = 1; candidate <= kCandidates; ++candidate) {
        errors.push_back(squaredError(distribution, peak * candidate / kCandidates));
    }
    double const limit = factor * std::ranges::min(errors);
    auto const found = std::ranges::find_if(errors, [&](double error) { return error <= limit; });
    return peak * static_cast<double>(found - errors.begin() + 1) / kCandidates;
}

size_t leastDivergentLength(Reals const& bins) {
    // A range that keeps a single spike has no divergence at all, however much it clips.
    constexpr double kMostClipped = 0.01;
    double const total = std::reduce(bins.begin(), bins.end());
    size_t best = bins.size();
    double least = INFINITY;
    double clipped = 0;
    for (size_t length = bins.size(); length >= kLevels && clipped <= kMostClipped * total; clipped += bins[--length]) {
        if (double const found = divergence({bins.data(), length}, clipped, total); found < least) {
            least = found;
            best = length;
        }
    }
    return best;
}

} // namespace kiln::calibrators
