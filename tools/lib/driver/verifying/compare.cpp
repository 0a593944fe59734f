#include "tools/lib/driver/verifying/compare.h"

#include <fmt/core.h>

#include <cmath>

namespace kiln::driver {
namespace {

/// Below this size an error counts as absolute, so that rounding around a reference of zeros is no fault.
constexpr double kSmallestScale = 1e-6;
constexpr double kElementAllowance = 10;

bool isOrdinary(double value) { return std::isfinite(value) && value > kHighestMask; }

bool matchesSpecial(double found, double reference, Tolerance tolerance) {
    if (std::isnan(reference)) {
        return std::isnan(found);
    }
    if (tolerance.allowsClampedMasks && reference < 0 && found < -kLargestHalf / 2) {
        return true;
    }
    return std::isinf(reference) ? found == reference : std::abs(found / reference - 1) <= tolerance.relative;
}

std::string elementFault(Array const& found, Array const& reference, int64_t index) {
    return fmt::format("element {} is {:.6g} instead of {:.6g}", index, found.real(index), reference.real(index));
}

Difference compareIntegers(Array const& found, Array const& reference) {
    int64_t wrong = 0;
    for (int64_t index = 0; index < found.count(); ++index) {
        wrong += found.integer(index) != reference.integer(index) ? 1 : 0;
    }
    return {0, wrong == 0 ? "" : text(wrong, " of its ", found.count(), " elements differ")};
}

Difference compareFloats(Array const& found, Array const& reference, Tolerance tolerance) {
    double squaredError = 0;
    double squaredSize = 0;
    double worstError = 0;
    int64_t worst = 0;
    for (int64_t index = 0; index < found.count(); ++index) {
        double const value = found.real(index);
        double const wanted = reference.real(index);
        if (isOrdinary(wanted) ? !std::isfinite(value) : !matchesSpecial(value, wanted, tolerance)) {
            return {INFINITY, elementFault(found, reference, index)};
        }
        if (isOrdinary(wanted)) {
            double const error = std::abs(value - wanted);
            squaredError += error * error;
            squaredSize += wanted * wanted;
            worst = error > worstError ? index : worst;
            worstError = std::max(worstError, error);
        }
    }
    double const floor = kSmallestScale * std::sqrt(std::max<double>(static_cast<double>(found.count()), 1));
    double const relativeError = std::sqrt(squaredError) / std::max(std::sqrt(squaredSize), floor);
    double const allowed =
        kElementAllowance * tolerance.relative * std::max(largestMagnitude(reference), kSmallestScale);
    bool const agrees = relativeError <= tolerance.relative && worstError <= allowed;
    return {relativeError, agrees ? "" : elementFault(found, reference, worst)};
}

} // namespace

Difference compare(Array const& found, Array const& reference, Tolerance tolerance) {
    if (found.type != reference.type || found.shape != reference.shape) {
        return {INFINITY, text("it is ", found.type, found.shape, " instead of ", reference.type, reference.shape)};
    }
    return isFloat(found.type) ? compareFloats(found, reference, tolerance) : compareIntegers(found, reference);
}

double largestMagnitude(Array const& array) {
    double largest = 0;
    for (int64_t index = 0; index < array.count(); ++index) {
        double const value = array.real(index);
        largest = isOrdinary(value) ? std::max(largest, std::abs(value)) : largest;
    }
    return largest;
}

} // namespace kiln::driver
