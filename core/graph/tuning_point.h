// Moves the optimum shapes for a while, so that tactics can be asked about another part of a range.
#pragma once

#include "core/graph/polynomial.h"

#include <unordered_map>

namespace kiln::core {

/// A value for each symbol of a graph's inputs.
using TuningPoint = std::unordered_map<Atom const*, int64_t>;

/// While it lives, optimumOf() gives this thread the values at `point`. Null stands for the profile's own optimum.
class AtPoint {
public:
    explicit AtPoint(TuningPoint const* point);
    AtPoint(AtPoint const&) = delete;
    AtPoint& operator=(AtPoint const&) = delete;
    ~AtPoint();

    /// Null while the thread is at the profile's optimum.
    static AtPoint* current();

    // The domain for foldDim().
    static int64_t constant(int64_t value) { return value; }
    static int64_t apply(DimOp op, int64_t left, int64_t right) { return applyToConstants(op, left, right); }
    int64_t atom(Atom const& atom);

private:
    TuningPoint const* mPoint;
    AtPoint* mOuter;
    std::unordered_map<Atom const*, int64_t> mComputed;
};

} // namespace kiln::core
