#include "core/api/common/formats.h"

#include "core/lowering/shapes.h"
#include "core/lowering/term.h"

#include <algorithm>

namespace kiln::api {
namespace {

/// In the order of TensorFormat.
constexpr FormatTraits kFormats[] = {
    {"linear", 1, 0, false}, {"chw2", 2, 2, false},       {"hwc8", 8, 2, true},     {"chw4", 4, 2, false},
    {"chw16", 16, 2, false}, {"chw32", 32, 2, false},     {"dhwc8", 8, 3, true},    {"cdhw32", 32, 3, false},
    {"hwc", 1, 2, true},     {"dla-linear", 0, 0, false}, {"dla-hwc4", 0, 0, true}, {"hwc16", 16, 2, true},
    {"dhwc", 1, 3, true},
};
static_assert(std::ssize(kFormats) == EnumMax<TensorFormat>());

template <typename Item>
std::vector<Item> moved(std::vector<Item> items, size_t from, size_t to) {
    Item const item = items[from];
    items.erase(items.begin() + from);
    items.insert(items.begin() + to, item);
    return items;
}

} // namespace

FormatTraits const& traitsOf(TensorFormat format) {
    return kFormats[static_cast<size_t>(checkedEnum(format, "tensor format"))];
}

TensorFormat formatNamed(std::string const& name) {
    auto const* const found = std::ranges::find(kFormats, name, &FormatTraits::name);
    if (found == std::end(kFormats)) {
        fail("the tensor format '", name, "' is unknown to this release");
    }
    return static_cast<TensorFormat>(found - kFormats);
}

bool suits(TensorFormat format, Span<Dim> shape) {
    FormatTraits const& traits = traitsOf(format);
    return format == TensorFormat::kLINEAR || (traits.vector > 0 && shape.size() > traits.spatialAxes &&
                                               shape[traits.channelAxis(shape.size())].isConstant());
}

int64_t channelsOf(TensorFormat format, Span<Dim> shape) {
    return format == TensorFormat::kLINEAR ? 0 : toInt(shape[traitsOf(format).channelAxis(shape.size())]);
}

Shape packedShape(TensorFormat format, Shape shape) {
    if (format == TensorFormat::kLINEAR) {
        return shape;
    }
    FormatTraits const& traits = traitsOf(format);
    size_t const axis = traits.channelAxis(shape.size());
    shape[axis] = ceilDiv(shape[axis], traits.vector);
    if (traits.channelsLast) {
        shape[axis] = shape[axis] * traits.vector;
        return moved(shape, axis, shape.size() - 1);
    }
    shape.emplace_back(traits.vector);
    return shape;
}

Ints unpackedLengths(TensorFormat format, Span<int64_t> packed, int64_t channels) {
    Ints lengths(packed.begin(), packed.end());
    if (format == TensorFormat::kLINEAR) {
        return lengths;
    }
    FormatTraits const& traits = traitsOf(format);
    lengths.pop_back();
    if (traits.channelsLast) {
        lengths.insert(lengths.end() - static_cast<ptrdiff_t>(traits.spatialAxes), channels);
    } else {
        lengths[traits.channelAxis(lengths.size())] = channels;
    }
    return lengths;
}

Ints stridesOf(TensorFormat format, Ints lengths) {
    FormatTraits const& traits = traitsOf(format);
    Ints order = axisOrder(Layout::kLinear, lengths.size());
    if (format != TensorFormat::kLINEAR) {
        size_t const axis = traits.channelAxis(lengths.size());
        lengths[axis] = toInt(ceilDiv(lengths[axis], traits.vector));
        order = traits.channelsLast ? moved(order, axis, order.size() - 1) : order;
    }
    Ints strides(lengths.size());
    int64_t step = 1;
    for (size_t position = order.size(); position-- > 0;) {
        strides[order[position]] = std::exchange(step, step * lengths[order[position]]);
    }
    return strides;
}

Value pack(Graph const& graph, Value value, TensorFormat format) {
    if (format == TensorFormat::kLINEAR) {
        return value;
    }
    FormatTraits const& traits = traitsOf(format);
    Shape shape = value.shape();
    auto const axis = static_cast<int64_t>(traits.channelAxis(shape.size()));
    Dim const vectors = ceilDiv(shape[axis], traits.vector);
    value = lowering::padAxis(graph, value, axis, 0, vectors * traits.vector - shape[axis]);
    if (traits.channelsLast) {
        return lowering::moveAxis(graph, value, axis, -1);
    }
    shape[axis] = traits.vector;
    shape.insert(shape.begin() + axis, vectors);
    return lowering::moveAxis(graph, ops::reshape(graph, value, shape), axis + 1, -1);
}

Value unpack(Graph const& graph, Value packed, TensorFormat format, int64_t channels) {
    if (format == TensorFormat::kLINEAR) {
        return packed;
    }
    FormatTraits const& traits = traitsOf(format);
    auto axis = static_cast<int64_t>(traits.channelAxis(packed.shape().size()));
    Value value = lowering::moveAxis(graph, packed, -1, axis);
    if (!traits.channelsLast) {
        --axis;
        value = lowering::mergeAxes(graph, value, axis, axis + 2);
    }
    return lowering::sliceBetween(graph, value, axis, 0, channels);
}

Values withOneBatch(Graph const& graph, Values values) {
    Dim batch = 1;
    for (Value const value : values) {
        batch = batch == 1 ? value.dim(0) : batch;
    }
    for (Value& value : values) {
        value = ops::expand(graph, value, lowering::joined({batch}, lowering::part(value.shape(), 1)));
    }
    return values;
}

Value narrowToInt32(Graph const& graph, Value wide) {
    return lowering::emit(graph, lowering::clamp(wide, INT32_MIN, INT32_MAX).as(Type::kInt32));
}

} // namespace kiln::api
