// Exporters do some shape arithmetic in floating point. Followed as fractions, it stays symbolic.
#pragma once

#include <kiln/sdk/graph.h>

#include <optional>

namespace kiln::parsers::onnx {

struct Fraction {
    Dim numerator;
    /// Never negative.
    Dim denominator = 1;
};

/// The simplest fraction that rounds to `number` as a float32, such as 7/10 for 0.7.
Fraction simplestFraction(double number);
/// The elements of a small tensor that follows from shapes and constants. Unset for any other, and wherever
/// floating-point rounding could make the fractions wrong.
std::optional<std::vector<Fraction>> fractionsOf(Value value);
/// Rounds towards zero.
Dim truncated(Fraction fraction);

} // namespace kiln::parsers::onnx
