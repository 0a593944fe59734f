// The meaning of each type of layer, by the file that holds it.
#pragma once

#include "core/api/network/kinds.h"

namespace kiln::api::rules {

/// In the order of UnaryOperation.
constexpr Opcode kUnaryOpcodes[] = {
    Opcode::kExp,   Opcode::kLog,  Opcode::kSqrt,  Opcode::kReciprocal, Opcode::kAbs,   Opcode::kNegate,
    Opcode::kSin,   Opcode::kCos,  Opcode::kTan,   Opcode::kSinh,       Opcode::kCosh,  Opcode::kAsin,
    Opcode::kAcos,  Opcode::kAtan, Opcode::kAsinh, Opcode::kAcosh,      Opcode::kAtanh, Opcode::kCeil,
    Opcode::kFloor, Opcode::kErf,  Opcode::kNot,   Opcode::kSign,       Opcode::kRound, Opcode::kIsInf,
#ifdef KILN_TENSORRT_10
    Opcode::kIsNan
#endif
};
static_assert(std::ssize(kUnaryOpcodes) == EnumMax<UnaryOperation>());

// pointwise.cpp
Rule activation, parametricRelu, unary, elementwise, select, scale, identity, cast, quantize, dequantize;
// window.cpp
Rule convolution, deconvolution, pooling, localResponse, padding;
// sampling.cpp
Rule resize, gridSample;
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
// v10/layers.cpp
Rule squeezeAxes, unsqueezeAxes, cumulative, rotaryEmbedding, dynamicQuantize;
// v10/attention.cpp
Rule attention, cacheUpdate;

} // namespace kiln::api::rules
