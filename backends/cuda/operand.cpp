#include "backends/cuda/operand.h"

#include <algorithm>
#include <numeric>

namespace kiln::cuda {
namespace {

constexpr int kWidestPack = 16;

Operand describe(Operand::Home home, size_t index, Value value, Port const& port) {
    Shape strides(port.strides.begin(), port.strides.end());
    return {home, index, port.type, value.shape(), std::move(strides), port.offset, port.type != value.type()};
}

Dim broadcastStride(Operand const& operand, Shape const& shape, size_t axis) {
    size_t const missing = shape.size() - operand.shape.size();
    if (axis < missing) {
        return 0;
    }
    Dim const length = operand.shape[axis - missing];
    Dim const stride = operand.strides[axis - missing];
    // A symbolic length that differs from the space's may turn out to be 1.
    return length == shape[axis] ? stride : stride * (Dim(1) - isEqual(length, 1));
}

/// The widest pack that never leaves the innermost stretch.
int innermostWidth(std::vector<Stretch> const& stretches) {
    return stretches.size() == 1 ? kWidestPack : widthDividing(stretches.front().length, kWidestPack);
}

} // namespace

Operand inputOf(Task const& task, size_t index) {
    return describe(Operand::Home::kInput, index, task.input(index), task.inputs[index]);
}

Operand outputOf(Task const& task, size_t index) {
    return describe(Operand::Home::kOutput, index, task.output(index), task.outputs[index]);
}

std::vector<Operand> inputsOf(Task const& task, size_t count) {
    std::vector<Operand> inputs;
    for (size_t index = 0; index < count; ++index) {
        inputs.push_back(inputOf(task, index));
    }
    return inputs;
}

Operand scratch(Type type, Shape const& shape, Dim offset, Layout layout) {
    return {Operand::Home::kWorkspace, 0, type, shape, denseStrides(shape, layout), offset};
}

Operand permuted(Operand operand, Ints const& order) {
    operand.shape = permuted(operand.shape, order);
    operand.strides = permuted(operand.strides, order);
    return operand;
}

Dim Space::length(size_t group) const {
    Dim product = 1;
    for (int64_t const axis : groups[group]) {
        product = product * shape[axis];
    }
    return product;
}

Ints axesBetween(int64_t first, int64_t last) {
    Ints axes(std::max<int64_t>(last - first, 0));
    std::iota(axes.begin(), axes.end(), first);
    return axes;
}

Ints memoryOrder(Operand const& operand) {
    auto const key = [&](int64_t axis) {
        int64_t const stride = std::abs(optimumOf(operand.strides[axis]));
        return std::pair(stride == 0 ? INT64_MIN : -stride, axis);
    };
    Ints axes = axesBetween(0, std::ssize(operand.shape));
    std::sort(axes.begin(), axes.end(), [&](int64_t left, int64_t right) { return key(left) < key(right); });
    return axes;
}

int64_t contiguousAxis(Operand const& operand) {
    auto const found = std::find(operand.strides.begin(), operand.strides.end(), Dim(1));
    return found == operand.strides.end() ? -1 : found - operand.strides.begin();
}

Ints without(Ints axes, Ints const& unwanted) {
    std::erase_if(axes, [&](int64_t axis) { return std::count(unwanted.begin(), unwanted.end(), axis) != 0; });
    return axes;
}

std::vector<Stretch> stretchesOf(Operand const& operand, Space const& space, size_t group) {
    std::vector<Stretch> stretches;
    for (auto axis = space.groups[group].rbegin(); axis != space.groups[group].rend(); ++axis) {
        Stretch const next{space.shape[*axis], broadcastStride(operand, space.shape, *axis)};
        if (next.length == 1) {
            continue;
        }
        if (!stretches.empty() && next.stride == stretches.back().stride * stretches.back().length) {
            stretches.back().length = stretches.back().length * next.length;
        } else {
            stretches.push_back(next);
        }
    }
    return stretches;
}

bool variesAlong(Operand const& operand, Space const& space, size_t group) {
    return std::ranges::any_of(stretchesOf(operand, space, group),
                               [](Stretch const& stretch) { return stretch.stride != 0; });
}

int contiguousWidth(Operand const& operand, Space const& space) {
    size_t const last = space.groups.size() - 1;
    std::vector<Stretch> const inner = stretchesOf(operand, space, last);
    if (inner.empty() || inner.front().stride != 1) {
        return 1;
    }
    int aligned = widthDividing(operand.offset, vectorWidth(operand.type));
    for (size_t group = 0; group <= last; ++group) {
        std::vector<Stretch> const stretches = stretchesOf(operand, space, group);
        for (size_t index = group == last ? 1 : 0; index < stretches.size(); ++index) {
            aligned = widthDividing(stretches[index].stride, aligned);
        }
    }
    return std::min(innermostWidth(inner), aligned == vectorWidth(operand.type) ? kWidestPack : aligned);
}

int uniformWidth(Operand const& operand, Space const& space) {
    std::vector<Stretch> const inner = stretchesOf(operand, space, space.groups.size() - 1);
    return inner.empty() || inner.front().stride != 0 ? 1 : innermostWidth(inner);
}

int packWidth(Operand const& operand, Space const& space) {
    int const widest = std::min({contiguousWidth(operand, space), vectorWidth(operand.type), 8});
    return widthDividing(space.length(space.groups.size() - 1), widest);
}

int widthDividing(Dim length, int limit) {
    while (limit > 1 && !isMultipleOf(length, limit)) {
        limit /= 2;
    }
    return limit;
}

} // namespace kiln::cuda
