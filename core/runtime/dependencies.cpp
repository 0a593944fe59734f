#include "core/runtime/dependencies.h"

#include <boost/dynamic_bitset.hpp>
#include <kiln/sdk/type.h>

#include <algorithm>

namespace kiln::core {
namespace {

bool mayMeet(std::vector<Footprint> const& left, std::vector<Footprint> const& right) {
    return std::ranges::find_first_of(left, right, &Footprint::mayOverlap) != left.end();
}

bool conflict(Effects const& earlier, Effects const& later) {
    return (earlier.usesSharedState && later.usesSharedState) || mayMeet(earlier.writes, later.reads) ||
           mayMeet(earlier.writes, later.writes) || mayMeet(earlier.reads, later.writes);
}

} // namespace

Footprint::Footprint(void const* block, int64_t bytes)
    : mBegin(reinterpret_cast<intptr_t>(block)), mEnd(mBegin + bytes), mElementBytes(bytes) {}

Footprint::Footprint(Tensor const& tensor) : Footprint(tensor.data, static_cast<int64_t>(sizeOf(tensor.shape.type))) {
    for (int32_t axis = 0; axis < tensor.shape.rank; ++axis) {
        int64_t const length = tensor.shape.dims[axis];
        int64_t const stride = tensor.shape.strides[axis] * mElementBytes;
        if (length == 0) {
            mEnd = mBegin;
            return;
        }
        if (stride != 0) {
            (stride < 0 ? mBegin : mEnd) += (length - 1) * stride;
            mAxes.push_back({length, std::abs(stride)});
        }
    }
}

int64_t Footprint::widthWithin(int64_t period) const {
    int64_t width = mElementBytes;
    for (auto const& [length, stride] : mAxes) {
        width += stride % period == 0 ? 0 : (length - 1) * stride;
    }
    return width;
}

bool Footprint::mayOverlap(Footprint const& other) const {
    auto const takeTurns = [&](Axis const& axis) {
        int64_t const period = axis.stride;
        int64_t const shift = ((other.mBegin - mBegin) % period + period) % period;
        return widthWithin(period) <= shift && shift + other.widthWithin(period) <= period;
    };
    return std::max(mBegin, other.mBegin) < std::min(mEnd, other.mEnd) && std::ranges::none_of(mAxes, takeTurns);
}

std::vector<std::vector<size_t>> predecessorsOf(std::vector<Effects> const& steps) {
    std::vector<std::vector<size_t>> predecessors(steps.size());
    std::vector ancestors(steps.size(), boost::dynamic_bitset<>(steps.size()));
    for (size_t step = 0; step < steps.size(); ++step) {
        for (size_t earlier = step; earlier-- > 0;) {
            if (!ancestors[step][earlier] && conflict(steps[earlier], steps[step])) {
                predecessors[step].push_back(earlier);
                ancestors[step].set(earlier) |= ancestors[earlier];
            }
        }
    }
    return predecessors;
}

} // namespace kiln::core
