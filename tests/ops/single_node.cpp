#include "tests/ops/single_node.h"

namespace kiln::test {
namespace {

HostTensor generated(Ints const& shape, int64_t (*element)(int64_t)) {
    Ints elements;
    for (int64_t index = 0; index < toInt(volume(toShape(shape))); ++index) {
        elements.push_back(element(index));
    }
    return integersOf(Type::kFloat32, shape, elements);
}

} // namespace

HostTensor pattern(Ints const& shape) {
    return generated(shape, [](int64_t index) { return index * 7 % 11 - 5; });
}

HostTensor ramp(Ints const& shape) {
    return generated(shape, [](int64_t index) { return index; });
}

HostTensors referenceOutputs(std::function<Node(Graph const&, Values const&)> const& addNode,
                             HostTensors const& inputs) {
    TestGraph const graph;
    Tensors named;
    Values values;
    for (HostTensor const& input : inputs) {
        values.push_back(graph.input(text("x", values.size()), input.type, toShape(input.shape)));
        named[values.back().name()] = input;
    }
    Node const node = addNode(graph, values);
    for (size_t index = 0; index < node.outputCount(); ++index) {
        graph.output(node.output(index), text("y", index));
    }
    HostTensors outputs;
    for (auto const& [name, output] : runReference(graph, named)) {
        outputs.push_back(output);
    }
    return outputs;
}

void expectEqual(HostTensor const& actual, HostTensor const& expected, char const* file, int line) {
    if (std::string const problem = difference(actual, expected, 1e-6); !problem.empty()) {
        ADD_FAILURE_AT(file, line) << "the result " << problem;
    }
}

Program programOf(Opcode opcode, Type type) {
    ProgramBuilder builder;
    int32_t const first = builder.input(0, type);
    return builder.finish(builder.apply(opcode, first, operandCount(opcode) == 2 ? builder.input(1, type) : 0));
}

} // namespace kiln::test
