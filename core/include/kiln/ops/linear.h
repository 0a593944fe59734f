// A product with weights that stay as they are stored, for models whose speed is that of reading them.
#pragma once

#include <kiln/ops/schema.h>
#include <kiln/sdk/weight_rows.h>

namespace kiln {
namespace ops {

/// (x [..., K], weights, epilogue operands...) -> [..., N] in x's type: the product of x with each row of weights.
/// K is constant. Without `bits` the weights are [N, K] in float32, float16 or bfloat16, whichever of those x is.
/// With 4 or 8 they are constant uint8 [N, bytes], laid out as WeightRows says.
struct Linear {
    int64_t bits = 0;
    bool float8 = false;
    /// 0 gives each row one scale.
    int64_t group = 0;
    Program epilogue;
    KILN_SCHEMA("linear", KILN_FIELD(bits), KILN_FIELD(float8), KILN_FIELD(group), KILN_FIELD(epilogue))

    WeightRows rowsOf(int64_t depth) const { return {depth, bits, float8, group == 0 ? depth : group}; }
};

} // namespace ops
} // namespace kiln
