// A model's tensors by name, at any depth of its subgraphs.
#pragma once

#include "tools/lib/driver/building/model.h"

namespace kiln::driver {

std::vector<VGraph*> subgraphsOf(Node node);
/// The nodes that depend on an input, in running order.
std::vector<Node> variableNodes(VGraph const& graph);

/// The parser lists the top graph's tensors. Those of subgraphs, inlined branches and functions only bear their names.
class TensorNames {
public:
    explicit TensorNames(ParsedModel const& parsed);

    /// What a layer computes on the way to its outputs has the layer's name; in the top graph, it has none.
    std::string of(Value value) const;

private:
    std::map<ValueInfo const*, std::string> mOfTopGraph;
};

/// Keeps all float32 tensors of these names in FP32, with the nodes that make and use them. Each name must have one.
void keepInFp32(ParsedModel const& parsed, Strings const& names);

} // namespace kiln::driver
