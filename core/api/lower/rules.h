// The meaning of each type of layer, by the file that holds it.
#pragma once

#include "core/api/network/kinds.h"

namespace kiln::api::rules {

// pointwise.cpp
Rule activation, parametricRelu, unary, elementwise, select, scale, identity, cast, quantize, dequantize;
// window.cpp
Rule convolution, deconvolution, pooling, localResponse, padding, resize, gridSample;
// algebra.cpp
Rule fullyConnected, matrixMultiply, einsum, reduce, softmax, raggedSoftmax, normalization;
// movement.cpp
Rule constant, fill, shape, concatenation, shuffle, slice;
// indexing.cpp
Rule gather, scatter, oneHot, reverseSequence, topK, nonZero, suppression;
// control.cpp
Rule assertion, plugin;
// recurrent.cpp
Rule recurrent;

} // namespace kiln::api::rules
