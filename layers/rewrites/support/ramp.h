// Integer tensors that count along their axes, as positions and indices do.
#pragma once

#include "layers/rewrites/support/subexpression.h"

#include <map>

namespace kiln::rewrites {

/// Each element is `start`, plus `step` times its coordinate on each axis that has a slope.
struct Ramp {
    /// It only holds for an axis of `length`: a dynamic length may turn out to be 1 and be broadcast.
    struct Slope {
        int64_t step;
        Dim length;

        bool operator==(Slope const& other) const = default;
    };

    Dim start;
    /// By axis, counted from the end: -1 is the last.
    std::map<int64_t, Slope> slopes;
};

std::optional<Ramp> rampOf(Subexpression term);

/// The ramp of indices[..., column], as a tensor without the last axis.
std::optional<Ramp> rampOfColumn(Value indices, int64_t column);

/// left + factor * right.
std::optional<Ramp> combine(std::optional<Ramp> left, std::optional<Ramp> const& right, int64_t factor);

} // namespace kiln::rewrites
