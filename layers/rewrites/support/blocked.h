// The weights of a matmul that are dequantized in blocks along its depth.
#pragma once

#include "layers/rewrites/support/rewrite.h"

#include <optional>

namespace kiln::rewrites {

/// All three are constants. `zeros` may also be one for all weights.
struct BlockedWeights {
    Value codes;
    Value scales;
    Value zeros;
    /// Of the codes, along which the scales and zeros have an entry for each block.
    int64_t depthAxis;
    /// A multiple of WeightRows::kBlock. The last block may be shorter.
    int64_t block;
};

std::optional<BlockedWeights> blockedWeightsOf(Node matmul);

/// Whether the node spreads the scales of such weights, or dequantizes them, and so must not be folded.
bool makesBlockedWeights(Node node);

/// With zeros at the end of its last axis.
Value paddedToDepth(Graph const& graph, Value value, Dim depth);

} // namespace kiln::rewrites
