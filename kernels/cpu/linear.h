// Products with rows of weights that are read as they are stored, and widened in registers.
//
// A tile is one token by four rows of weights, or up to four tokens by two, with a vector of partial sums for each
// pair. A task's weights stay in the L2 cache while its tokens pass. One token is bound by memory, or with 4 bits by
// the widening; many are bound by the FMA units.
#pragma once

#include "kernels/cpu/result.h"

#include <kiln/sdk/weight_rows.h>

namespace kiln::cpu {

struct LinearShape {
    int64_t tokens;
    int64_t columns;
    /// The depth is a multiple of WeightRows::kBlock. Without bits, the weights are plain numbers of `type`.
    WeightRows rows;
    Type type;
};

/// `input` is dense.
void multiplyByRows(LinearShape const& shape, float const* input, void const* weights, Result const& result,
                    int threads);

} // namespace kiln::cpu
