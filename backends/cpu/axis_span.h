// Neighbouring axes of a dense tensor, which make it a row-major [outer, span, inner].
#pragma once

#include <kiln/sdk/graph.h>
#include <kiln/sdk/run.h>

#include <algorithm>

namespace kiln::cpu {

class AxisSpan {
public:
    /// From the first to the last of `axes` in memory. With none, it is empty.
    AxisSpan(Layout layout, int64_t rank, Ints const& axes) : mOrder(axisOrder(layout, rank)) {
        auto const isListed = [&](int64_t axis) { return std::ranges::count(axes, axis) > 0; };
        mFirst = std::ranges::find_if(mOrder, isListed) - mOrder.begin();
        mLast = std::max(mFirst, mOrder.rend() - std::find_if(mOrder.rbegin(), mOrder.rend(), isListed));
    }

    /// From the outermost. It includes any that lie between those that were listed.
    Ints axes() const { return {mOrder.begin() + mFirst, mOrder.begin() + mLast}; }
    int64_t outer(TensorShape const& shape) const { return product(shape, 0, mFirst); }
    int64_t length(TensorShape const& shape) const { return product(shape, mFirst, mLast); }
    int64_t inner(TensorShape const& shape) const { return product(shape, mLast, shape.rank); }

private:
    int64_t product(TensorShape const& shape, int64_t first, int64_t last) const {
        int64_t result = 1;
        for (int64_t position = first; position < last; ++position) {
            result *= shape.dims[mOrder[position]];
        }
        return result;
    }

    Ints mOrder;
    int64_t mFirst;
    int64_t mLast;
};

} // namespace kiln::cpu
