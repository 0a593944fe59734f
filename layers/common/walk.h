// Visiting the elements of strided tensors in row-major order. Strides and offsets count elements.
#pragma once

#include <kiln/sdk/graph.h>
#include <kiln/sdk/run.h>

#include <functional>

namespace kiln::layers {

/// Elements that are evenly spaced in each of several tensors.
struct Row {
    int64_t length;
    Ints offsets;
    Ints steps;
};

using RowVisitor = std::function<void(Row const&)>;

/// Covers `dims` with rows that are as long as the tensors' `strides` allow.
void forEachRow(Ints const& dims, std::vector<Ints> const& strides, RowVisitor const& visit);
/// Likewise for a source and a target, in an order that keeps a transposition within the cache.
void forEachCopiedRow(Ints dims, Ints const& fromStrides, Ints const& toStrides, RowVisitor const& visit);

/// The offset of each position of `dims`.
Ints offsetsOf(Ints const& dims, Ints const& strides);
Ints rowMajorStrides(Ints const& dims);

void copyStrided(Ints const& dims, size_t elementBytes, void const* from, Ints const& fromStrides, void* to,
                 Ints const& toStrides);
/// Unlike memcpy, it takes the null pointers of empty tensors.
void copyBytes(void* to, void const* from, size_t bytes);

inline void const* elementAt(void const* data, Type type, int64_t offset) {
    return static_cast<char const*>(data) + offset * static_cast<int64_t>(sizeOf(type));
}

inline void* elementAt(void* data, Type type, int64_t offset) {
    return static_cast<char*>(data) + offset * static_cast<int64_t>(sizeOf(type));
}

/// The symbolic elements of `value`, broadcast to the constant `shape`.
Shape broadcastElements(Value value, Shape const& shape);

/// A dense tensor seen as lines along one axis.
struct Lines {
    int64_t outer;
    int64_t length;
    /// Also the distance between a line's elements.
    int64_t inner;

    Lines(TensorShape const& shape, int64_t axis)
        : outer(volume(shape, 0, axis)), length(shape.dims[axis]), inner(volume(shape, axis + 1)) {}

    int64_t count() const { return outer * inner; }
    int64_t offset(int64_t line, int64_t index = 0) const {
        return (line / inner * length + index) * inner + line % inner;
    }
};

/// Lays out the slices of `from` that `sources` names along the lines' axis; -1 gives `fill`, one element.
void takeSlices(void const* from, Lines lines, size_t elementBytes, Ints const& sources, void const* fill, void* to);

} // namespace kiln::layers
