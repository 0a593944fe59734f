// Turns attention's scores into probabilities: the scale, the mask and the softmax.
//
// Rows are short, and each pass over one ends in a sum that the next pass needs. So several rows take each pass in
// turn, and the processor works on one while it waits for another.
#pragma once

#include "kernels/cpu/attention.h"

namespace kiln::cpu {

/// The scores of consecutive queries of one head.
struct ScoreRows {
    float* data;
    /// At least `keys`, rounded up to the width of a panel.
    int64_t rowStride;
    int64_t firstQuery;
    int64_t queries;
    /// Those that a causal query does not see get 0.
    int64_t keys;
    /// That of the first query, or null.
    float const* mask;
};

void weighScores(AttentionShape const& shape, ScoreRows const& rows);

} // namespace kiln::cpu
