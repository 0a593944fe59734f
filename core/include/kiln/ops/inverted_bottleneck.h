// The block of a mobile network, so that its wide tensors need not pass through memory.
#pragma once

#include <kiln/ops/window.h>

namespace kiln {
namespace ops {

/// (x, w, operands..., depthwise w, operands..., [projecting w, operands...]) -> the last convolution's result.
/// A Conv of one pixel, without strides or pads, has the epilogue `widening`. The inherited attributes are those of a
/// depthwise Conv of its result. If it `projects`, another Conv of one pixel follows, with the epilogue `projection`.
/// Each one whose weights have 8 bits is the quantized op.
struct InvertedBottleneck : Conv {
    Program widening;
    bool projects = false;
    Program projection;
    KILN_SCHEMA("invertedBottleneck", Conv::fields(visit), KILN_FIELD(widening), KILN_FIELD(projects),
                KILN_FIELD(projection))

    size_t depthwiseWeights() const { return 1 + std::max<size_t>(inputCount(widening), 1); }
    size_t projectingWeights() const { return depthwiseWeights() + std::max<size_t>(inputCount(epilogue), 1); }
};

} // namespace ops
} // namespace kiln
