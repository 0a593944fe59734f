// What the rewrites that fuse convolutions and matmuls ask of them.
#pragma once

#include "layers/rewrites/support/rewrite.h"

#include <kiln/ops/quantized.h>

namespace kiln::rewrites {

inline bool convolves(Node node) { return node.is<ops::Conv>() || node.is<ops::QuantizedConv>(); }

/// Whether a convolution's window is one pixel, and never lies outside the image.
inline bool readsSinglePixels(Node node) {
    auto const conv = node.as<ops::Conv>();
    Shape const zeros(conv.strides.size(), 0);
    return volume(node.input(1).shape(), 2) == 1 && conv.padsBefore == zeros && conv.padsAfter == zeros;
}

inline bool hasStrides(ops::Conv const& conv) { return conv.strides != Ints(conv.strides.size(), 1); }

/// Whether a convolution is one matrix, applied to each pixel of its input.
inline bool readsEachPixelAlone(Node node) {
    auto const conv = node.as<ops::Conv>();
    return readsSinglePixels(node) && conv.groups == 1 && !hasStrides(conv);
}

/// Whether `value` is the first input of `node`, and no other.
inline bool readsOnlyAsFirst(Node node, Value value) {
    return node.input() == value && std::ranges::count(node.inputs(), value) == 1;
}

/// The bytes of a factor, if `node` is a product that may be fused, with constant weights in 16 or 8 bits. Else 0.
inline int64_t factorBytes(Node node, Environment environment) {
    bool const isQuantized = node.is<ops::QuantizedConv>() || node.is<ops::QuantizedMatMul>();
    if (!(isQuantized || node.is<ops::Conv>() || node.is<ops::MatMul>()) || isPinned(node) ||
        !node.input(1).isConstant() || node.input(1).count() == 0) {
        return 0;
    }
    if (isQuantized) {
        return 1;
    }
    Type const type = node.input(1).type();
    std::string const precision = environment.setting("precision");
    return (type == Type::kFloat32 ? precision != "fp32" && precision != "tf32" : sizeOf(type) == 2) ? 2 : 0;
}

} // namespace kiln::rewrites
