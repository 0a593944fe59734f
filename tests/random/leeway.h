// How far an engine of 16 or 8 bits may be from the reference: a few times as far as rounding moves the reference
// itself.
#pragma once

#include "tests/random/weaver.h"

#include <optional>

namespace kiln::test {

/// Of the outputs' elements.
struct Tally {
    int64_t compared = 0;
    /// Those that rounding moves too far to tell much: they overflow, cancel or sit on a step.
    int64_t vague = 0;
    /// The engines in which calibration has given some tensor a range.
    int64_t calibrated = 0;
};

/// What a precision rounds to.
struct Narrowing {
    Type storage = Type::kFloat16;
    /// That of the factors of products, if it is narrower.
    std::optional<Type> factors;
};

class Leeway {
public:
    Leeway(Recipe const& recipe, std::vector<ShapeRanges> const& profiles, Narrowing narrowing);

    /// Finds the ranges of the factors. False where one is not finite, and 8 bits have no right result.
    bool calibrate(std::vector<Tensors> const& batches);

    /// `actual`, with the expected element wherever rounding explains the difference. `tally` may be null.
    Tensors forgive(Tensors actual, Tensors const& expected, Tensors const& inputs, Tally* tally);

private:
    /// By output: how far each element strays in some runs of the rounded graph.
    std::map<std::string, Reals> spreads(Tensors const& expected, Tensors const& inputs);

    Runner mRounded;
};

} // namespace kiln::test
