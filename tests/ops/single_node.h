// One node's reference. Expected values in this folder are worked out from the definitions; those with many
// digits come from PyTorch in float64, or for roiAlign from ONNX Runtime.
#pragma once

#include "tests/support/support.h"

#include <functional>

namespace kiln::test {

using HostTensors = std::vector<HostTensor>;

/// Element i is (7 i mod 11) - 5: -5, 2, -2, 5, 1, -3, 4, 0, -4, 3, -1, and again.
HostTensor pattern(Ints const& shape);
/// 0, 1, 2 and so on.
HostTensor ramp(Ints const& shape);
inline HostTensor int64s(Ints const& shape, Ints const& elements) { return integersOf(Type::kInt64, shape, elements); }

HostTensors referenceOutputs(std::function<Node(Graph const&, Values const&)> const& addNode,
                             HostTensors const& inputs);

template <typename Schema>
HostTensors outputsOf(Schema const& schema, HostTensors const& inputs) {
    return referenceOutputs([&](Graph const& graph, Values const& values) { return graph.addNode(schema, values); },
                            inputs);
}

template <typename Schema>
HostTensor outputOf(Schema const& schema, HostTensors const& inputs) {
    return outputsOf(schema, inputs).at(0);
}

/// To the seven digits that the tests give.
void expectEqual(HostTensor const& actual, HostTensor const& expected, char const* file = __builtin_FILE(),
                 int line = __builtin_LINE());

/// The shape rule refuses the node with `words` in its message.
template <typename Schema>
void expectRefusal(std::string const& words, Schema const& schema, HostTensors const& inputs) {
    EXPECT_TRUE(failsWith(words, [&] { outputsOf(schema, inputs); })) << "expected: " << words;
}

/// One instruction over inputs of one type.
Program programOf(Opcode opcode, Type type = Type::kFloat32);

} // namespace kiln::test
