// The two products of attention for one query, over keys and values that are read where they lie.
#pragma once

#include <cstdint>

namespace kiln::cpu {

/// The keys or values of one head, whose features are adjacent.
struct HeadRows {
    float const* data;
    int64_t count;
    int64_t stride;
    int64_t features;
};

void scoreKeys(float const* query, HeadRows const& keys, float* scores);
void addWeightedValues(float const* weights, HeadRows const& values, float* sums);

} // namespace kiln::cpu
