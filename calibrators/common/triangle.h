// The Cholesky factor of a matrix of moments, and the sums of products that it and GPTQ spend their time in.
#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace kiln::calibrators {

/// One number for each of the rows that are worked on side by side. It fits in any CPU's vector registers.
using Lanes = std::array<float, 32>;
constexpr int64_t kLanes = std::tuple_size_v<Lanes>;

/// The sum of factors[i] * terms[i].
Lanes weightedSum(float const* factors, Lanes const* terms, int64_t count);

/// Makes the upper triangle of a symmetric, row-major matrix into U, with UᵀU the matrix. No pivot is below
/// `leastPivot`, which the caller knows the exact ones to exceed.
void factorInPlace(std::span<float> matrix, int64_t size, float leastPivot, int threads);

} // namespace kiln::calibrators
