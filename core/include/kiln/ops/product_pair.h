// Two products in a row, so that the wide tensor between them need not be read from memory.
#pragma once

#include <kiln/ops/schema.h>

namespace kiln {
namespace ops {

/// (x, w, operands..., second w, second operands...) -> (the second result, [the first]).
/// Both are a MatMul with weights [K, N] or, if they `convolve`, a Conv with weights [N, K, 1...] and no strides or
/// pads. One whose weights have 8 bits is the quantized op. The second multiplies the first one's result.
struct ProductPair {
    bool convolve = false;
    Program epilogue;
    Program secondEpilogue;
    bool givesFirst = false;
    /// Of a convolution's first result, it gives only every so many pixels along each spatial axis. Empty for all.
    Ints firstSteps;
    KILN_SCHEMA("productPair", KILN_FIELD(convolve), KILN_FIELD(epilogue), KILN_FIELD(secondEpilogue),
                KILN_FIELD(givesFirst), KILN_FIELD(firstSteps))

    size_t secondWeights() const { return 1 + std::max<size_t>(inputCount(epilogue), 1); }
};

} // namespace ops
} // namespace kiln
