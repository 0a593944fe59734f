// Some nodes of ONNX Runtime's graph, as an ONNX model for Kiln's parser.
#pragma once

#include "tools/onnxruntime/interface.h"

namespace kiln::ort {

using Nodes = std::vector<Node const*>;
using ValueInfos = std::vector<ValueInfo const*>;

/// With those that its subgraphs read, and without those that are left out.
ValueInfos valuesReadBy(Node const* node);
ValueInfos valuesWrittenBy(Node const* node);
/// Fails for a node with an attribute or a constant that no model for Kiln can hold.
void checkWritable(Node const* node);

struct Piece {
    /// `nodes` are in the order of `graph`, and give `outputs`.
    Piece(Graph const* graph, Nodes nodes, ValueInfos outputs);

    /// With the shapes that ONNX Runtime expects of the inputs.
    std::string model() const;
    std::vector<std::string> inputNames() const;
    /// Whether ONNX Runtime knows how many axes each input has.
    bool hasRanks() const;

    Graph const* graph;
    Nodes nodes;
    ValueInfos outputs;
    ValueInfos inputs;
    ValueInfos constants;
};

/// The same model with this many axes for each input, in their order. An input that had another number gets free ones.
std::string withRanks(std::string const& model, std::vector<size_t> const& ranks);
/// The same model, in which the inputs may have any shapes.
std::string withoutShapes(std::string const& model);

} // namespace kiln::ort
