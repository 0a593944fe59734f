// How far an FP16 engine may be from the reference: a few times as far as rounding moves the reference itself.
#pragma once

#include "tests/random/weaver.h"

namespace kiln::test {

/// Of the outputs' elements.
struct Tally {
    int64_t compared = 0;
    /// Those that rounding moves too far to tell much: they overflow, cancel or sit on a step.
    int64_t vague = 0;
};

class Leeway {
public:
    Leeway(Recipe const& recipe, std::vector<ShapeRanges> const& profiles);

    /// `actual`, with the expected element wherever rounding explains the difference. `tally` may be null.
    Tensors forgive(Tensors actual, Tensors const& expected, Tensors const& inputs, Tally* tally);

private:
    /// By output: how far each element strays in some runs of the rounded graph.
    std::map<std::string, Reals> spreads(Tensors const& expected, Tensors const& inputs);

    Runner mRounded;
};

} // namespace kiln::test
