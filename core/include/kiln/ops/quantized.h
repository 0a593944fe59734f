// Products of 8-bit operands. They are ops of their own, so that no tactic takes one for a float product.
//
// The second operand is int8 and the first int8 or uint8, or both are float8. The epilogue's input 0 is the sum as
// a float32; integers are summed exactly first. Scales, zero points, the bias, a residual, the activation and the
// rounding to 8 bits are all in the epilogue, whose result has any type. Padding is with the number 0.
#pragma once

#include <kiln/ops/matmul.h>
#include <kiln/ops/window.h>

namespace kiln {
namespace ops {

struct QuantizedConv : Conv {
    static char const* op() { return "quantizedConv"; }
};

struct QuantizedMatMul : MatMul {
    static char const* op() { return "quantizedMatmul"; }
};

} // namespace ops
} // namespace kiln
