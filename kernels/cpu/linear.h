// Products with weights that stay in their stored coding, and are widened as they are used.
//
// Rows of weights are cut into 32-bit words, and those are packed in gemm.h's panels, scales and zeros included. So a
// vector holds a word of each of its columns, and a mask takes one step of the depth from it. A few tokens each sum
// their products from there, bound by memory or, with 4 bits, almost as much by the vector units.
// For more tokens, a slice of a panel is widened into the L1 cache, where gemm.h's tiles read it.
#pragma once

#include "kernels/cpu/result.h"

#include <kiln/sdk/weight_rows.h>

namespace kiln::cpu {

struct LinearWeights {
    int64_t columns;
    /// The depth is a multiple of WeightRows::kBlock. Without bits, the weights are plain numbers of `type`.
    WeightRows rows;
    Type type;

    /// Of one row.
    int64_t words() const {
        return (rows.bits != 0 ? rows.bytes() : rows.depth * static_cast<int64_t>(sizeOf(type))) / 4;
    }
};

/// `panels` has room for packedSize(weights.words(), weights.columns) floats.
void packRows(LinearWeights const& weights, void const* rows, float* panels, int threads);

/// In floats.
int64_t linearScratchSize(LinearWeights const& weights);

/// `input` is dense.
void multiplyByRows(LinearWeights const& weights, float const* panels, float const* input, int64_t tokens,
                    Result const& result, float* scratch, int threads);

} // namespace kiln::cpu
