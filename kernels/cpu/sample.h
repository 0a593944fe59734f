// Draws a token as ops::Sample says, but sorts only the logits that top-p may keep, and takes the logarithms only for
// tokens whose noise may win. One exponential for each token bounds top-p, and the hash the rest.
#pragma once

#include <cstdint>
#include <span>

namespace kiln::cpu {

struct Sampling {
    double temperature;
    int64_t topK;
    double topP;
    uint64_t seed;
};

/// `scratch` has room for a copy of the logits.
int32_t drawToken(std::span<float const> logits, Sampling const& sampling, float* scratch);

} // namespace kiln::cpu
