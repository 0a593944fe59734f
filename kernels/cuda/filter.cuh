// Interpolation as a product of one filter for each axis. Coordinates are doubles, so that one which lies
// exactly between two elements falls as it does on the host.
#pragma once

#include "kiln/ops/sampling.h"

/// The taps from `first` to `last` around a coordinate, on an endless axis.
struct Filter {
    Int64 first;
    Int64 last;
    /// Of the first tap from the coordinate, and between taps, in units of the filter's own scale.
    Accumulator offset;
    Accumulator step;

    __device__ static Filter point(Int64 index) { return {index, index, 0, 0}; }

    __device__ static Filter around(double coordinate, double stretch) {
        double const radius = (kInterpolation == kCubic ? 2 : 1) * stretch;
        double const first = ceil(coordinate - radius);
        return {Int64(first), Int64(floor(coordinate + radius)), Accumulator((first - coordinate) / stretch),
                Accumulator(1 / stretch)};
    }

    /// Keys' kernel for kCubic, else a triangle.
    __device__ Accumulator weight(Int64 index) const {
        Accumulator const distance = fabs(offset + int(index - first) * step);
        Accumulator const c = kCubicCoefficient;
        if (kInterpolation != kCubic) {
            return 1 - distance;
        }
        return distance < 1                   ? ((c + 2) * distance - (c + 3)) * distance * distance + 1
               : distance > 1 && distance < 2 ? c * (((distance - 5) * distance + 8) * distance - 4)
                                              : 0;
    }
};

/// Far outside any tensor, but still an exact integer. NaN goes to the low end.
__device__ inline double bounded(double coordinate) { return fmin(fmax(coordinate, -1e15), 1e15); }

/// Calls `visit(position, weight)` for each combination of taps on the axes from kAxis on, of which those not in
/// the bit set kFiltered stay as they are. `place(axis, index)` gives a tap's coordinate, or -1 to leave it out.
template <int kAxis, int kFiltered, int kRank, typename Place, typename Visit>
__device__ void forEachTap(Pack<Filter, kRank> const& filters, Pack<Index, kRank> position, Accumulator weight,
                           Place place, Visit visit) {
    if constexpr (kAxis == kRank) {
        visit(position, weight);
    } else if constexpr ((kFiltered >> kAxis & 1) == 0) {
        forEachTap<kAxis + 1, kFiltered>(filters, position, weight, place, visit);
    } else {
#pragma unroll 1
        for (Int64 index = filters[kAxis].first; index <= filters[kAxis].last; ++index) {
            Accumulator const factor = filters[kAxis].weight(index);
            position[kAxis] = place(kAxis, index);
            if (factor != 0 && position[kAxis] >= 0) {
                forEachTap<kAxis + 1, kFiltered>(filters, position, weight * factor, place, visit);
            }
        }
    }
}
