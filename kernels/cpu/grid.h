// An index space that several strided tensors share.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace kiln::cpu {

struct GridAxis {
    int64_t length;
    /// In elements, one for each tensor.
    std::vector<int64_t> strides;
};

/// The outermost axis comes first.
using Grid = std::vector<GridAxis>;

/// The same walk with as few axes as possible, but at least one.
Grid coalesce(Grid const& grid, size_t tensors);

int64_t pointCount(Grid const& grid);

/// Where point `index` of the walk lies in `tensor`.
inline int64_t offsetOf(Grid const& grid, size_t tensor, int64_t index) {
    int64_t offset = 0;
    for (size_t axis = grid.size() - 1; axis > 0; --axis) {
        offset += index % grid[axis].length * grid[axis].strides[tensor];
        index /= grid[axis].length;
    }
    return offset + index * grid[0].strides[tensor];
}

} // namespace kiln::cpu
