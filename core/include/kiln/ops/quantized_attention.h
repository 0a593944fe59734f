// Attention of 8-bit operands. Like the products of quantized.h, it is an op of its own.
#pragma once

#include <kiln/ops/matmul.h>

namespace kiln {
namespace ops {

/// As Attention, but q, k and v are float8, and the result before the epilogue is float32. `scale` includes the scales
/// of q and k. A kernel may round the softmax's weights to the three fraction bits of float8, drop those below 2^-17
/// of their row's largest, and round the result to float16.
struct QuantizedAttention : Attention {
    static char const* op() { return "quantizedAttention"; }
};

} // namespace ops
} // namespace kiln
