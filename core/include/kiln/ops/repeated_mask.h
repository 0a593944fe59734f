// Attention within the windows of images, where each window has a mask and all images share those.
#pragma once

#include <kiln/ops/matmul.h>

namespace kiln {
namespace ops {

/// (q, k, v, mask) -> as Attention. The mask's first length P is a constant that divides B, and item b has mask b % P.
struct RepeatedMaskAttention : Attention {
    static char const* op() { return "repeatedMaskAttention"; }
};

} // namespace ops
} // namespace kiln
