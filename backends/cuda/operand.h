// Tensors as generated kernels address them: symbolic sizes and strides, broadcast to an index space.
#pragma once

#include <kiln/sdk/tactic.h>

namespace kiln::cuda {

/// The widest access of one instruction, and so the device's alignment.
constexpr int kVectorBytes = 16;

/// A tensor of a run. Change the shape and strides to see it in another way.
struct Operand {
    enum class Home { kInput, kOutput, kWorkspace, kPacked, kFaultWord };

    Home home;
    size_t index;
    Type type;
    Shape shape;
    Shape strides;
    /// Elements from an aligned address. In the workspace, from its start.
    Dim offset;
    /// It is stored in a narrower type than the graph's, so finite values must stay finite.
    bool keepsFinite = false;
};

Operand inputOf(Task const& task, size_t index = 0);
Operand outputOf(Task const& task, size_t index = 0);
/// The first `count` inputs.
std::vector<Operand> inputsOf(Task const& task, size_t count);
/// A dense tensor in the workspace, `offset` of its own elements from the start.
Operand scratch(Type type, Shape const& shape, Dim offset = 0, Layout layout = Layout::kLinear);

/// Axis i of the result is axis order[i] of `operand`.
Operand permuted(Operand operand, Ints const& order);

template <typename Item>
std::vector<Item> permuted(std::vector<Item> const& items, Ints const& order) {
    std::vector<Item> result;
    for (int64_t const index : order) {
        result.push_back(items[index]);
    }
    return result;
}

/// The coordinates of a kernel. Each flattens a group of `shape`'s axes, the outermost first. A matmul's
/// epilogue has {{0, 1}, {2}} for rows and columns, a channels-last convolution's {{0, 2, 3}, {1}}.
struct Space {
    Shape shape;
    std::vector<Ints> groups;

    Dim length(size_t group) const;
};

/// The axes from `first` up to `last`.
Ints axesBetween(int64_t first, int64_t last);
/// The axes by falling stride, at the optimum shapes.
Ints memoryOrder(Operand const& operand);

/// The axis of stride 1, or -1.
int64_t contiguousAxis(Operand const& operand);
/// `axes` without those in `unwanted`.
Ints without(Ints axes, Ints const& unwanted);
/// One coordinate for all of `shape`, in row-major order.
inline Space flatSpace(Shape const& shape) { return {shape, {axesBetween(0, std::ssize(shape))}}; }

/// Neighbouring axes of a group that an operand crosses with one stride.
struct Stretch {
    Dim length;
    Dim stride;
};

/// The innermost comes first.
std::vector<Stretch> stretchesOf(Operand const& operand, Space const& space, size_t group);
/// False where the operand is always broadcast along that coordinate.
bool variesAlong(Operand const& operand, Space const& space, size_t group);
/// How many elements along the last coordinate are always adjacent and aligned: a power of two, up to 16.
int contiguousWidth(Operand const& operand, Space const& space);
/// How many along the last coordinate are always the same element, likewise.
int uniformWidth(Operand const& operand, Space const& space);
/// The largest power of two up to `limit` that always divides `length`.
int widthDividing(Dim length, int limit);

/// The width for a kernel that moves whole packs of `operand`: one access, that divides the last coordinate.
int packWidth(Operand const& operand, Space const& space);

inline int64_t roundUp(int64_t number, int64_t multiple) { return ceilDiv(number, multiple).value * multiple; }

inline int vectorWidth(Type type) { return kVectorBytes / static_cast<int>(sizeOf(type)); }

} // namespace kiln::cuda
