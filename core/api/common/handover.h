// How libkiln_nvparsers hands a whole graph to a network of libkiln_nvinfer. Each node becomes a layer.
// The two libraries come together, so this is no part of the binary interface.
#pragma once

#include <NvInfer.h>
#include <kiln/sdk/graph.h>

#include <functional>
#include <map>

namespace kiln {

/// Parses a model again into `graph`, with other input shapes than it states. Gives its tensors by name.
using Reparse = std::function<std::map<std::string, Value>(std::map<std::string, Shape> const& shapes, VGraph& graph)>;

struct ImportRequest {
    /// From createGraph().
    Owned<VGraph> graph;
    /// Values that must become tensors, by the names that they get.
    std::map<std::string, Value> tensors;
    /// Whether the graph's outputs become the network's.
    bool marksOutputs;
    /// Else INT64 values between the nodes are INT32 to the layers that a program adds.
    bool keepsInt64;
    /// Empty for a format whose inputs cannot be given other dimensions afterwards.
    Reparse reparse;
};

/// Implemented by the network. In an implicit-batch network, the first axis of the
/// graph's inputs is the batch, and must be a symbol.
class VImporter {
public:
    virtual Owned<VGraph> createGraph() = 0;
    virtual nvinfer1::IPluginRegistry& registry() noexcept = 0;
    virtual nvinfer1::ILogger& logger() noexcept = 0;
    /// Adds a clone of `plugin` to such a graph or to one of its subgraphs.
    virtual Values addPlugin(Graph const& graph, nvinfer1::IPluginV2 const& plugin, Values const& inputs,
                             Ints const& shapeInputs) = 0;
    /// Gives the tensor for each of the request's.
    virtual std::map<std::string, nvinfer1::ITensor*> import(ImportRequest request) = 0;

protected:
    ~VImporter() = default;
};

} // namespace kiln
