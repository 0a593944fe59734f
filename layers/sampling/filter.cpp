#include "layers/sampling/filter.h"

namespace kiln::layers {
namespace {

/// Keys' kernel.
double cubicWeight(double distance, double a) {
    if (distance <= 1) {
        return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
    }
    return distance < 2 ? a * (((distance - 5) * distance + 8) * distance - 4) : 0;
}

} // namespace

Samples neighbours(double coordinate, ops::Interpolation interpolation, double cubicCoefficient, double stretch) {
    bool const isCubic = interpolation == ops::Interpolation::kCubic;
    double const radius = (isCubic ? 2 : 1) * stretch;
    Samples samples;
    auto const last = static_cast<int64_t>(std::floor(coordinate + radius));
    for (auto index = static_cast<int64_t>(std::ceil(coordinate - radius)); index <= last; ++index) {
        double const distance = std::abs(static_cast<double>(index) - coordinate) / stretch;
        double const weight = isCubic ? cubicWeight(distance, cubicCoefficient) : 1 - distance;
        if (weight != 0) {
            samples.push_back({index, weight});
        }
    }
    return samples;
}

} // namespace kiln::layers
