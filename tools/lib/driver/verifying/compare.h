// How far a tensor is from its reference.
#pragma once

#include "tools/lib/driver/tensor_files/conversion.h"

namespace kiln::driver {

struct Tolerance {
    /// For the L2 norm of the error over that of the reference. One element may be off by ten times as
    /// much, measured against the reference's largest.
    double relative = 0;
    /// Lets a mask value be FP16's lowest, as reduced precision makes it inside a network.
    bool allowsClampedMasks = false;
};

struct Difference {
    double relativeError = 0;
    /// Empty when the tensors agree.
    std::string fault;
};

/// Integers, bools, infinities and NaNs must be equal.
Difference compare(Array const& found, Array const& reference, Tolerance tolerance);

/// The largest finite magnitude, masks aside.
double largestMagnitude(Array const& array);

constexpr double kLargestHalf = 65504;
/// Attention masks are -1e9 or lower. They would drown every other element in a norm.
constexpr double kHighestMask = -9e8;

} // namespace kiln::driver
