// Sliding windows over x [N, C, spatial...]. Every list has one entry for each spatial axis.
#pragma once

#include <kiln/ops/schema.h>

namespace kiln {
namespace ops {

/// (x, w [M, C / groups, window...], epilogue operands...) -> [N, M, spatial...]. The bias is in the epilogue.
struct Conv {
    Ints strides;
    Ints dilations;
    Shape padsBefore;
    Shape padsAfter;
    int64_t groups = 1;
    Program epilogue;
    KILN_SCHEMA("conv", KILN_FIELD(strides), KILN_FIELD(dilations), KILN_FIELD(padsBefore), KILN_FIELD(padsAfter),
                KILN_FIELD(groups), KILN_FIELD(epilogue))
};

/// (x, w [C, M / groups, window...], epilogue operands...) -> [N, M, spatial...]: the transpose of Conv.
/// A length is (input - 1) * stride + (window - 1) * dilation + 1 - before - after; a negative pad extends.
struct Deconv : Conv {
    static char const* op() { return "deconv"; }
};

enum class Pooling : int32_t { kMax, kAverage };

/// (x) -> (y) or, for kMax with `givesIndices`, (y, int64 row-major positions in all of x).
/// Padding never wins a maximum. With `roundsUp`, the last window may overhang the padding, provided that
/// it starts before the data's end; the overhang is never counted. Pooling over everything is a Reduce.
struct Pool {
    Pooling kind = Pooling::kMax;
    Ints window;
    Ints strides;
    Ints dilations;
    Shape padsBefore;
    Shape padsAfter;
    bool roundsUp = false;
    bool countsPadding = false;
    bool givesIndices = false;
    KILN_SCHEMA("pool", KILN_FIELD(kind), KILN_FIELD(window), KILN_FIELD(strides), KILN_FIELD(dilations),
                KILN_FIELD(padsBefore), KILN_FIELD(padsAfter), KILN_FIELD(roundsUp), KILN_FIELD(countsPadding),
                KILN_FIELD(givesIndices))
};

} // namespace ops
} // namespace kiln
