#include "core/schedule/placement.h"

#include <kiln/sdk/tactic.h>

namespace kiln::core {

Placement Placement::dense(ValueInfo const* value, Format format, Side side) {
    Layout const layout = format.layout == Layout::kStrided ? Layout::kLinear : format.layout;
    Placement placement{value, side, format.type, layout, denseStrides(value->shape, layout)};
    Shape padded(value->shape.begin(), value->shape.end());
    if (Task::isBlocked(layout) && padded.size() > 1) {
        int64_t const block = layout == Layout::kBlocked8 ? 8 : 16;
        padded[1] = ceilDiv(padded[1], block) * block;
    }
    placement.capacity = volume(padded) * placement.elementBytes();
    return placement;
}

bool Placement::satisfies(Format format) const {
    if (format.type != type || format.layout == Layout::kPacked) {
        return false;
    }
    if (format.layout == layout || format.layout == Layout::kStrided) {
        return true;
    }
    return layout != Layout::kStrided && !Task::isBlocked(layout) && !Task::isBlocked(format.layout) &&
           strides == denseStrides(value->shape, format.layout);
}

Placement Placement::labelled(Format format) const {
    Placement result = *this;
    result.layout = format.layout == Layout::kStrided ? layout : format.layout;
    return result;
}

Placement Placement::window(ValueInfo const* other, Span<Dim> otherStrides, Dim start, int64_t alignment) const {
    Placement result{other, side, type, Layout::kStrided, {}, offset + start, buffer, capacity};
    for (size_t axis = 0; axis < other->shape.size(); ++axis) {
        result.strides.push_back(other->shape[axis] == 1 ? Dim(0) : otherStrides[axis]);
    }
    if (isMultipleOf(result.offset * elementBytes(), alignment)) {
        for (Layout const candidate : {Layout::kTransposed, Layout::kChannelsLast, Layout::kLinear}) {
            if (result.strides == denseStrides(other->shape, candidate)) {
                result.layout = candidate;
            }
        }
    }
    return result;
}

Placement Placement::windowAt(ValueInfo const* part, Span<Dim> origin, int64_t alignment) const {
    Dim start = 0;
    for (size_t axis = 0; axis < strides.size(); ++axis) {
        start = start + origin[axis] * strides[axis];
    }
    return window(part, strides, start, alignment);
}

bool Placement::fillsBuffer() const {
    return layout != Layout::kStrided && offset == 0 && capacity == dense(value, {type, layout}, side).capacity;
}

} // namespace kiln::core
