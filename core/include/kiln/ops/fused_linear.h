// A linear node with the work around it, so that a decoder's layer takes few launches.
#pragma once

#include <kiln/ops/linear.h>

namespace kiln {
namespace ops {

/// (x, weights, [second weights], [gains], [cache, cosines, sines, slots], epilogue operands...) -> as Linear.
struct FusedLinear : Linear {
    /// The second weights have the form and shape of the first. Their product with x is the epilogue's input 1, and
    /// its operands follow that.
    bool paired = false;
    /// x is first divided by sqrt(mean(x * x) + epsilon) along its last axis, and multiplied by the gains [K].
    bool normalizes = false;
    double epsilon = 0;
    /// The result [T, (H + 2 G) D] has the heads of queries, keys and values. The first two pass through Rotary, and
    /// the last two into CacheWrite. The outputs are then the cache, and the queries [T, H, D]. Not with `paired`.
    bool writesCache = false;
    KILN_SCHEMA("fusedLinear", Linear::fields(visit), KILN_FIELD(paired), KILN_FIELD(normalizes), KILN_FIELD(epsilon),
                KILN_FIELD(writesCache))

    size_t matrixCount() const { return paired ? 2 : 1; }
    size_t gainsInput() const { return 1 + matrixCount(); }
    size_t cacheInput() const { return gainsInput() + (normalizes ? 1 : 0); }
    size_t firstEpilogueOperand() const { return cacheInput() + (writesCache ? 4 : 0); }
};

} // namespace ops
} // namespace kiln
