// Where a value lies in memory.
#pragma once

#include "core/graph/dim_values.h"

#include <kiln/abi/tactic.h>

namespace kiln::core {

/// On the CPU back end everything is on the device.
enum class Side { kDevice, kHost };
constexpr size_t kSideCount = 2;

constexpr size_t kNoBuffer = SIZE_MAX;

struct Placement {
    ValueInfo const* value = nullptr;
    Side side = Side::kDevice;
    Type type{};
    Layout layout{};
    /// Strides and offset count elements.
    Shape strides;
    Dim offset;
    size_t buffer = kNoBuffer;
    /// The bytes of the buffer, of which a view may cover only a part.
    Dim capacity;

    /// With a buffer yet to be given.
    static Placement dense(ValueInfo const* value, Format format, Side side);

    bool satisfies(Format format) const;
    /// Itself, under the name of a `format` that it satisfies.
    Placement labelled(Format format) const;
    /// Another value within the same buffer. It is dense if its strides are and it starts at a multiple
    /// of `alignment` bytes.
    Placement window(ValueInfo const* other, Span<Dim> otherStrides, Dim start, int64_t alignment) const;
    /// That of a part of its own value, which starts at the coordinates `origin`.
    Placement windowAt(ValueInfo const* part, Span<Dim> origin, int64_t alignment) const;
    bool fillsBuffer() const;

    Dim elementBytes() const { return static_cast<int64_t>(sizeOf(type)); }
    Port port() const { return {type, layout, strides, offset}; }
    TensorShape shapeAt(DimValues& values) const { return values.shapeOf(type, layout, value->shape, strides); }
};

} // namespace kiln::core
