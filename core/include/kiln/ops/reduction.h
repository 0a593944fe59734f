// Ops along axes. Floating sums and statistics are kept in FP32 or wider.
#pragma once

#include <kiln/ops/schema.h>

namespace kiln {
namespace ops {

enum class Reduction : int32_t { kSum, kMean, kProduct, kMin, kMax, kArgMin, kArgMax };

/// (x) -> x's shape with `axes`, in rising order, of length 1. kArgMin and kArgMax take one axis and give
/// int64. NaN wins a minimum or maximum. An empty set gives the operation's identity; its mean is NaN.
struct Reduce {
    Reduction kind = Reduction::kSum;
    Ints axes;
    bool lastOfTies = false;
    KILN_SCHEMA("reduce", KILN_FIELD(kind), KILN_FIELD(axes), KILN_FIELD(lastOfTies))
};

/// (x) -> running sums or products.
struct Scan {
    Reduction kind = Reduction::kSum;
    int64_t axis = 0;
    bool exclusive = false;
    bool reverse = false;
    KILN_SCHEMA("scan", KILN_FIELD(kind), KILN_FIELD(axis), KILN_FIELD(exclusive), KILN_FIELD(reverse))
};

/// (x) -> softmax, or its logarithm. A row of minus infinity gives NaN.
struct Softmax {
    int64_t axis = 0;
    bool logarithm = false;
    KILN_SCHEMA("softmax", KILN_FIELD(axis), KILN_FIELD(logarithm))
};

/// (sources..., epilogue operands...) -> (y) or (y, x).
/// x is the prologue over the sources, broadcast; with no prologue it is the one source. Over the axes
/// from `firstAxis` on, y = (x - mean) / sqrt(variance + epsilon), or without `centered`,
/// x / sqrt(mean(x * x) + epsilon). Gain and bias are in the epilogue, whose input 0 has x's type.
struct Normalize {
    int64_t firstAxis = 0;
    double epsilon = 0;
    bool centered = true;
    Program prologue;
    bool alsoGivesInput = false;
    Program epilogue;
    /// When not empty, one more output comes last: this program of output 0 alone, such as its 8-bit form.
    Program twin;
    KILN_SCHEMA("normalize", KILN_FIELD(firstAxis), KILN_FIELD(epsilon), KILN_FIELD(centered), KILN_FIELD(prologue),
                KILN_FIELD(alsoGivesInput), KILN_FIELD(epilogue), KILN_FIELD(twin))

    size_t sourceCount() const { return prologue.empty() ? 1 : inputCount(prologue); }
};

inline Value reduce(Graph const& graph, Value input, Reduction kind, Ints axes) {
    Reduce schema;
    schema.kind = kind;
    schema.axes = std::move(axes);
    return graph.add(schema, {input});
}

inline Value softmax(Graph const& graph, Value input, int64_t axis) {
    Softmax schema;
    schema.axis = static_cast<int64_t>(input.axis(axis));
    return graph.add(schema, {input});
}

} // namespace ops
} // namespace kiln
