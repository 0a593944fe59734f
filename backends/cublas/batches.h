// A broadcast, strided matmul as the fewest calls of a BLAS product, which has one batch axis.
#pragma once

#include <kiln/sdk/run.h>

namespace kiln::cublas {

/// Elements in each of the two operands and in the dense result.
struct Steps {
    int64_t left = 0;
    int64_t right = 0;
    int64_t result = 0;
};

struct BatchAxis {
    int64_t length = 1;
    Steps strides;
};

struct Matrix {
    int64_t rows;
    int64_t columns;
    /// Whether a row's elements are adjacent; else a column's are.
    bool isRowMajor;
    /// Elements from one row to the next, or from one column to the next.
    int64_t pitch;
};

struct Batches {
    /// One of each operand's last two axes has adjacent elements, and the other does not make them overlap.
    Batches(TensorShape const& leftShape, TensorShape const& rightShape, TensorShape const& resultShape);

    Matrix left;
    Matrix right;
    /// The library's batch axis.
    BatchAxis inner;
    /// The axes that take a call for each index.
    std::vector<BatchAxis> outer;

    int64_t callCount() const;
    Steps offsetsOf(int64_t call) const;
};

} // namespace kiln::cublas
