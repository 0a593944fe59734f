#include "calibrators/common/triangle.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace kiln::calibrators {

Lanes weightedSum(float const* factors, Lanes const* terms, int64_t count) {
    Lanes sums{};
    for (int64_t index = 0; index < count; ++index) {
#pragma GCC unroll 32
        for (int64_t lane = 0; lane < kLanes; ++lane) {
            sums[lane] += factors[index] * terms[index][lane];
        }
    }
    return sums;
}

// It makes the lower triangle, a strip of columns at a time, and mirrors each strip.
void factorInPlace(std::span<float> matrix, int64_t size, float leastPivot, int threads) {
    std::vector<Lanes> strip(size);
    for (int64_t first = 0; first < size; first += kLanes) {
        int64_t const last = std::min(first + kLanes, size);
        for (int64_t column = 0; column < first; ++column) {
            std::copy(&matrix[column * size + first], &matrix[column * size + last], strip[column].begin());
        }
        auto const finishRow = [&](int64_t row) {
            float* const own = &matrix[row * size];
            Lanes const known = weightedSum(own, strip.data(), first);
            for (int64_t column = first; column < std::min(last, row + 1); ++column) {
                float const* const above = &matrix[column * size];
                float rest = own[column] - known[column - first];
                for (int64_t step = first; step < column; ++step) {
                    rest -= own[step] * above[step];
                }
                own[column] = column == row ? std::sqrt(std::max(rest, leastPivot)) : rest / above[column];
                matrix[column * size + row] = own[column];
            }
        };
        for (int64_t row = first; row < last; ++row) {
            finishRow(row);
        }
#pragma omp parallel for num_threads(threads) schedule(dynamic, 64)
        for (int64_t row = last; row < size; ++row) {
            finishRow(row);
        }
    }
}

} // namespace kiln::calibrators
