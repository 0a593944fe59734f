// Integer products with constant weights, on the 8-bit kernels.
#pragma once

#include "parsers/common/rules.h"

#include <kiln/ops/window.h>

namespace kiln::parsers::onnx {

/// Integers, and the zero point to take from them, which may be null.
struct Steps {
    Value value;
    Value zero;
};

/// The exact int32 sums. Null where the weights are not constant, or cannot be split into parts whose sums a float
/// holds.
Value byteMatMul(Graph const& graph, Steps const& input, Steps const& weights);
Value byteConv(Graph const& graph, ops::Conv const& conv, Steps const& input, Steps const& weights);

/// The attributes of `call`, as convolve() reads them.
ops::Conv convolutionOf(Call const& call, Value input, Value weights);

} // namespace kiln::parsers::onnx
