// Softmax, normalisation and reductions, of one contiguous row or of the columns of a row-major matrix.
//
// A row is passed two or three times, from the L1 cache after the first. Sums run in vectors of floats over short
// stretches, and in doubles beyond, so that their error does not grow with the length. The exponential bounds
// softmax, and memory bandwidth the others. An output may be the input, except in a reduction.
#pragma once

#include <cstdint>

namespace kiln::cpu {

/// This many floats are summed plainly.
constexpr int64_t kStretch = 128;

/// `length` rows, `stride` apart, of which `columns` are taken.
struct Columns {
    int64_t length;
    int64_t stride;
    int64_t columns;
};

void softmaxRow(float const* input, float* output, int64_t length, bool logarithm);
void softmaxColumns(float const* input, float* output, Columns shape, bool logarithm);

void normalizeRow(float const* input, float* output, int64_t length, double epsilon, bool centered);

enum class Fold { kSum, kMin, kMax };

/// One output for each column. A stride of 1 makes it a row. Only a sum is divided.
void foldColumns(Fold kind, int64_t divisor, float const* input, float* output, Columns shape);

} // namespace kiln::cpu
