#include "backends/cpu/support/tensors.h"

namespace kiln::cpu {
namespace {

std::vector<TensorShape> optimumShapes(Values const& values) {
    std::vector<TensorShape> shapes;
    for (Value const value : values) {
        Ints dims;
        for (Dim const dim : value.shape()) {
            dims.push_back(optimumOf(dim));
        }
        shapes.push_back(linearShape(value.type(), dims));
    }
    return shapes;
}

} // namespace

Proposal proposeFloat32(Task const& task, Layout layout, std::string variant) {
    Proposal proposal = task.propose(layout, std::move(variant));
    for (auto* const formats : {&proposal.inputs, &proposal.outputs}) {
        for (Format& format : *formats) {
            format.type = Type::kFloat32;
        }
    }
    return proposal;
}

Format anyStrides(Task const& task, size_t input, Layout layout) {
    Port const& port = task.inputs[input];
    return {port.type, Task::isBlocked(port.layout) ? layout : Layout::kStrided};
}

bool hasContiguousRows(Task const& task, size_t input) {
    Port const& port = task.inputs[input];
    return port.type == Type::kFloat32 && !Task::isBlocked(port.layout) &&
           (port.strides.back() == 1 || task.input(input).dim(-1) == 1);
}

std::vector<Layout> denseLayouts(int64_t rank) {
    return rank > 2 ? std::vector{Layout::kLinear, Layout::kChannelsLast} : std::vector{Layout::kLinear};
}

Layout layoutNamed(std::string const& variant) {
    for (Layout const layout : {Layout::kLinear, Layout::kChannelsLast, Layout::kTransposed}) {
        if (variant == toText(layout)) {
            return layout;
        }
    }
    fail("the variant '", variant, "' names no dense layout");
}

std::vector<TensorShape> inputShapes(Shapes shapes, size_t first, size_t last, std::vector<TensorShape> leading) {
    for (size_t input = first; input < last; ++input) {
        leading.push_back(shapes.input(input));
    }
    return leading;
}

Grid gridOver(TensorShape const& output, Layout layout, std::vector<TensorShape> const& inputs) {
    Grid grid;
    for (int64_t const axis : axisOrder(layout, output.rank)) {
        GridAxis& added = grid.emplace_back(output.dims[axis]);
        for (TensorShape const& input : inputs) {
            added.strides.push_back(broadcastStrides(input, output.rank)[axis]);
        }
        added.strides.push_back(output.strides[axis]);
    }
    return grid;
}

ElementMap mapOver(CompiledProgram const& program, TensorShape const& output, Layout layout,
                   std::vector<TensorShape> const& inputs) {
    return {program, coalesce(gridOver(output, layout, inputs), inputs.size() + 1), typesOf(inputs, output)};
}

std::vector<Type> typesOf(std::vector<TensorShape> const& inputs, TensorShape const& output) {
    std::vector<Type> types;
    for (TensorShape const& input : inputs) {
        types.push_back(input.type);
    }
    types.push_back(output.type);
    return types;
}

OptimumShapes::OptimumShapes(Node node)
    : mInputs(optimumShapes(node.inputs())), mOutputs(optimumShapes(node.outputs())) {}

} // namespace kiln::cpu
