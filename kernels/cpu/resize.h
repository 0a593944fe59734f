// Nearest and linear resampling of the two middle axes of a row-major tensor [outer, height, width, inner].
// A task writes whole lines, from tables of the two sources of each position. Memory bandwidth bounds it.
#pragma once

#include <cstdint>
#include <vector>

namespace kiln::cpu {

/// first * (1 - weight) + second * weight.
struct Sample {
    int64_t first;
    int64_t second;
    float weight;
};

struct ResizeAxis {
    int64_t input;
    /// One for each output position.
    std::vector<Sample> samples;
};

struct ResizeShape {
    int64_t outer;
    ResizeAxis height;
    ResizeAxis width;
    int64_t inner;
};

void resize(ResizeShape const& shape, float const* input, float* output, int threads);

} // namespace kiln::cpu
