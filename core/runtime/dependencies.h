// Which steps must wait for which, from the memory that they touch.
#pragma once

#include <kiln/abi/run.h>

#include <vector>

namespace kiln::core {

/// The bytes of a block, or of the elements of a strided tensor.
class Footprint {
public:
    Footprint(void const* block, int64_t bytes);
    explicit Footprint(Tensor const& tensor);

    /// False only when they share no byte. It tells apart the windows of a join, also where their rows alternate.
    bool mayOverlap(Footprint const& other) const;

private:
    struct Axis {
        int64_t length;
        /// In bytes, and positive.
        int64_t stride;
    };

    /// How far it reaches along the axes whose strides are no multiples of `period`.
    int64_t widthWithin(int64_t period) const;

    int64_t mBegin;
    int64_t mEnd;
    int64_t mElementBytes;
    std::vector<Axis> mAxes;
};

struct Effects {
    std::vector<Footprint> reads;
    std::vector<Footprint> writes;
    /// It uses what a context's steps share, such as a vendor's handle or the spare workspace.
    bool usesSharedState = false;
};

/// For each step, the earlier ones that it must wait for, without those that these wait for themselves.
std::vector<std::vector<size_t>> predecessorsOf(std::vector<Effects> const& steps);

} // namespace kiln::core
