// For the tactics of nodes that have subgraphs.
#pragma once

#include <kiln/sdk/graph.h>
#include <kiln/sdk/run.h>

namespace kiln {

/// The node's inputs from `first` on.
inline std::vector<Tensor> tensorsFrom(Node node, Run run, size_t first) {
    std::vector<Tensor> tensors;
    for (size_t index = first; index < node.inputCount(); ++index) {
        tensors.push_back({run.input(index), const_cast<void*>(run.in(index))});
    }
    return tensors;
}

/// VRun::call(). The results have memory of their own, so they can be copied over the arguments.
inline std::vector<Tensor> callSubgraph(Run run, VGraph const* graph, std::vector<Tensor> const& arguments) {
    std::vector<Tensor> results(graph->outputs().size());
    Checked checked;
    checked(run.raw().call(graph, arguments, results.data(), checked));
    return results;
}

} // namespace kiln
