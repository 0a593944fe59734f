// Indices are int32 or int64, and a negative one counts from the end. One that is still out of range
// fails the run of a `checked` node. Otherwise it gathers zero and scatters nothing.
#pragma once

#include <kiln/ops/schema.h>

namespace kiln {
namespace ops {

/// (x, indices) -> x's shape with `axis` replaced by the indices' shape.
struct Gather {
    int64_t axis = 0;
    bool checked = false;
    KILN_SCHEMA("gather", KILN_FIELD(axis), KILN_FIELD(checked))
};

/// (x, indices of x's rank) -> the indices' shape: x at the same position, with the index on `axis`.
struct GatherElements {
    int64_t axis = 0;
    bool checked = false;
    KILN_SCHEMA("gatherElements", KILN_FIELD(axis), KILN_FIELD(checked))
};

/// (x, indices [batch..., ..., k]) -> the slices of x that each row of k coordinates names. k is constant.
struct GatherNd {
    int64_t batchAxes = 0;
    bool checked = false;
    KILN_SCHEMA("gatherNd", KILN_FIELD(batchAxes), KILN_FIELD(checked))
};

enum class Combine : int32_t { kReplace, kAdd, kMultiply, kMin, kMax };

/// (x, indices, updates) -> x, updated at the positions that GatherElements would read.
struct ScatterElements {
    int64_t axis = 0;
    Combine combine = Combine::kReplace;
    bool checked = false;
    KILN_SCHEMA("scatterElements", KILN_FIELD(axis), KILN_FIELD(combine), KILN_FIELD(checked))
};

/// (x, indices, updates) -> x, updated at the slices that GatherNd would read.
struct ScatterNd {
    Combine combine = Combine::kReplace;
    bool checked = false;
    KILN_SCHEMA("scatterNd", KILN_FIELD(combine), KILN_FIELD(checked))
};

/// (x) -> int64 [rank, count]: the coordinates of the non-zero elements, in row-major order.
/// Its symbol is the count.
struct NonZero {
    KILN_EMPTY_SCHEMA("nonZero")
};

/// (x) -> (values, int64 indices), sorted. Ties keep their order, and NaN is the largest.
struct TopK {
    int64_t axis = 0;
    Dim k;
    bool largest = true;
    KILN_SCHEMA("topK", KILN_FIELD(axis), KILN_FIELD(k), KILN_FIELD(largest))
};

/// What a computed index is where its coordinates are out of range.
constexpr int64_t kNoIndex = INT64_MAX;

/// What a `checked` node fails with.
inline std::string indexFault(int64_t index, int64_t length) {
    return text(index == kNoIndex ? "an index is out of range"
                                  : text("the index ", index, " is out of range for an axis of length ", length),
                "; the setting data-faults=zeros lets it pass");
}

inline Value gather(Graph const& graph, Value input, Value indices, int64_t axis) {
    Gather schema;
    schema.axis = static_cast<int64_t>(input.axis(axis));
    return graph.add(schema, {input, indices});
}

inline Value checkedGather(Graph const& graph, Value input, Value indices, int64_t axis) {
    Gather schema;
    schema.axis = static_cast<int64_t>(input.axis(axis));
    schema.checked = true;
    return graph.add(schema, {input, indices});
}

} // namespace ops
} // namespace kiln
