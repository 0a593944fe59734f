// The factors of a matmul that has a right matrix for each item of a batch. TMA reads both where they lie.
#pragma once

#include "backends/cuda/operand.h"

#include <optional>

namespace kiln::cuda {

/// The items that a tensor map has axes for, beside those of a matrix.
constexpr size_t kItemAxes = 3;

/// [items..., line, depth], where a line is a row of the left factor or a column of the right one.
struct Factor : Operand {
    Dim lines() const { return shape[kItemAxes]; }
    Dim depth() const { return shape[kItemAxes + 1]; }
    /// Whether the lines are adjacent, and not the elements of one line.
    bool isTransposed() const { return strides[kItemAxes + 1] != 1; }
    /// The lengths of the items' axes, or 1 where the factor is broadcast.
    Shape ownItems() const;
    /// Of the boxes that make up a tile of `tileLines`.
    int boxLines(int tileLines) const { return !isTransposed() ? tileLines : tileLines % 64 == 0 ? 64 : 32; }
};

struct Batch {
    /// Empty unless tensor maps can describe both operands of a matmul that gives `result`.
    static std::optional<Batch> of(Operand const& left, Operand const& right, Shape const& result);

    /// Items that share their right matrix count as one with more rows, where those lie evenly apart.
    Factor left;
    Factor right;

    Shape items() const { return {left.shape.begin(), left.shape.begin() + kItemAxes}; }
};

} // namespace kiln::cuda
