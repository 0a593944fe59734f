#pragma once

#include <kiln/ops/window.h>

namespace kiln::rewrites {

/// Whether a convolution is one matrix, applied to each pixel of its input.
inline bool readsEachPixelAlone(Node node) {
    auto const conv = node.as<ops::Conv>();
    Shape const zeros(conv.strides.size(), 0);
    return volume(node.input(1).shape(), 2) == 1 && conv.groups == 1 && conv.strides == Ints(zeros.size(), 1) &&
           conv.padsBefore == zeros && conv.padsAfter == zeros;
}

} // namespace kiln::rewrites
