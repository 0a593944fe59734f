#include "core/schedule/joining.h"

namespace kiln::core {
namespace {

/// That of the first input that is computed, as it is likely that of the others.
Layout layoutFor(NodeImpl const& node, StepList const& steps, Homes const& homes) {
    for (ValueInfo const* input : node.inputs) {
        if (input->data == nullptr) {
            Layout const layout = homes.layoutAround(input).value_or(steps.peek(input, Side::kDevice).layout);
            return Task::isBlocked(layout) || layout == Layout::kChannelsLast ? Layout::kChannelsLast : Layout::kLinear;
        }
    }
    return Layout::kLinear;
}

bool writeInPlace(Placement const& source, Placement const& whole, Placement const& window, int64_t alignment,
                  Schedule& schedule, StepList const& steps) {
    Buffer& buffer = schedule.buffers[source.buffer];
    Dim const start = window.offset * window.elementBytes();
    if (buffer.kind != Buffer::Kind::kTemporary || !source.fillsBuffer() ||
        !source.satisfies({whole.type, whole.layout}) || !isMultipleOf(start, alignment)) {
        return false;
    }
    if (source.strides != window.strides) {
        Step* const writer = steps.writerOf(source.buffer);
        if (writer == nullptr || !writer->offer.proposal.allowsPitch || writer->conversion != nullptr ||
            writer->outputs[0].value != source.value || writer->outputs[0].layout != whole.layout ||
            source.value->users.size() != 1 || source.value->isOutput || !onlyWidensRows(whole, window, alignment)) {
            return false;
        }
        writer->outputs[0].strides = window.strides;
    }
    buffer.kind = Buffer::Kind::kPart;
    buffer.index = whole.buffer;
    buffer.offset = start;
    return true;
}

} // namespace

bool isJoin(NodeImpl const& node) {
    Dim origin[kMaxRank];
    return !node.inputs.empty() && node.definition->place(node, 0, origin);
}

std::vector<Shape> originsOf(NodeImpl const& join) {
    std::vector<Shape> origins;
    Dim origin[kMaxRank];
    for (size_t index = 0; index < join.inputs.size(); ++index) {
        join.definition->place(join, index, origin);
        origins.emplace_back(origin, origin + join.outputs[0]->shape.size());
    }
    return origins;
}

bool onlyWidensRows(Placement const& whole, Placement const& window, int64_t alignment) {
    Ints const order = axisOrder(whole.layout, whole.strides.size());
    for (int64_t const axis : order) {
        if (axis != order.back() && Value(whole.value).dim(axis) != Value(window.value).dim(axis)) {
            return false;
        }
    }
    return !order.empty() && isMultipleOf(Value(whole.value).dim(order.back()) * whole.elementBytes(), alignment);
}

bool scheduleJoin(NodeImpl const& node, Scheduling& scheduling, Schedule& schedule, StepList& steps, Homes& homes) {
    if (!isJoin(node)) {
        return false;
    }
    if (std::optional<Placement> const view = homes.viewOf(node)) {
        steps.put(*view);
        return true;
    }
    ValueInfo const* const output = node.outputs[0];
    Placement const whole =
        homes.roomFor(output, {scheduling.target.storageOf(*output, Side::kDevice), layoutFor(node, steps, homes)});
    int64_t const alignment = scheduling.target.traits().alignment;
    std::vector<Shape> const origins = originsOf(node);
    for (size_t index = 0; index < node.inputs.size(); ++index) {
        ValueInfo const* const input = node.inputs[index];
        Placement const window = whole.windowAt(input, origins[index], alignment);
        if (homes.liesAt(input, window)) {
            continue;
        }
        Placement const source =
            steps.fetch(input, {steps.peek(input, Side::kDevice).type, Layout::kStrided}, Side::kDevice, labelOf(node));
        if (!scheduling.isEarly(output->shape) || !writeInPlace(source, whole, window, alignment, schedule, steps)) {
            steps.convert(source, window, text(labelOf(node), " takes it as input ", index));
        }
    }
    steps.put(whole);
    return true;
}

} // namespace kiln::core
