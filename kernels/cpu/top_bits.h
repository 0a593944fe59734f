// The top bits of an 8-bit product's input, for a processor whose instructions are only exact with the other seven.
//
// A calibrated tensor has few elements in the upper half of its range. Each of those adds one row of the weights to
// the sums of the pixels whose windows meet it. Reading those rows bounds the speed.
#pragma once

#include "kernels/cpu/window.h"

namespace kiln::cpu {

constexpr uint8_t kTopBit = 0x80;

int64_t countTopBits(uint8_t const* bytes, int64_t count);

/// `low` gets the seven low bits of each byte, and `top`, unless it is null, the top bit as 0 or 1.
void splitTopBits(uint8_t const* bytes, int64_t count, uint8_t* low, uint8_t* top, int threads);

/// Adds `factor` times the product of the top bits to `sums`. Tensors are channels-last, in one group, and `weights`
/// is [tap][input channel][output channel].
void addTopBits(WindowShape const& shape, uint8_t const* input, int8_t const* weights, int16_t factor, int32_t* sums,
                int threads);

/// The same, from a product of the top bits that was made apart.
void addTopSums(int32_t const* topSums, int64_t count, int16_t factor, int32_t* sums, int threads);

} // namespace kiln::cpu
