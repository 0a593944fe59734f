#include "kernels/cpu/grid.h"

namespace kiln::cpu {
namespace {

bool continues(GridAxis const& outer, GridAxis const& inner) {
    for (size_t tensor = 0; tensor < outer.strides.size(); ++tensor) {
        if (outer.strides[tensor] != inner.strides[tensor] * inner.length) {
            return false;
        }
    }
    return true;
}

} // namespace

Grid coalesce(Grid const& grid, size_t tensors) {
    Grid merged;
    for (GridAxis const& axis : grid) {
        if (axis.length == 1) {
            continue;
        }
        if (!merged.empty() && continues(merged.back(), axis)) {
            merged.back() = {merged.back().length * axis.length, axis.strides};
        } else {
            merged.push_back(axis);
        }
    }
    if (merged.empty()) {
        merged.push_back({1, std::vector<int64_t>(tensors, 0)});
    }
    return merged;
}

int64_t pointCount(Grid const& grid) {
    int64_t count = 1;
    for (GridAxis const& axis : grid) {
        count *= axis.length;
    }
    return count;
}

} // namespace kiln::cpu
