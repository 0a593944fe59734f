// An extension of VOp, for an op whose node in a model stands for several nodes of the graph.
#pragma once

#include <kiln/abi/parser.h>

namespace kiln {

/// For VOp::queryInterface, with version 1. VGraph::queryInterface gives an op's for this id followed by its name.
constexpr char const* kMacroId = "kiln.macro:";

/// A parser calls it instead of adding the op's node. Unlike a shape rule or an expansion, it may read the elements of
/// tensors to work the outputs' shapes out. Frozen.
class VMacro {
public:
    /// Adds what `node` means to `graph`, and writes node.outputCount values.
    virtual bool addNodes(CustomNode const& node, VGraph& graph, ValueInfo const** outputs,
                          VErrorSink& error) const noexcept = 0;

protected:
    ~VMacro() = default;
};

} // namespace kiln
