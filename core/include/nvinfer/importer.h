// Kiln's own: how a parser hands a whole graph to a network. Each node becomes a layer.
#pragma once

#include "../NvInfer.h"

#include <kiln/abi/graph.h>

namespace kiln {

struct NamedValue {
    char const* name;
    ValueInfo const* value;
};

struct ImportRequest {
    uint32_t size;
    /// From createGraph(). The network owns it from here on, also after a failure.
    VGraph* graph;
    /// Values that must become tensors, and the names that they get.
    Span<NamedValue> tensors;
    /// Takes the tensor for each of `tensors`.
    nvinfer1::ITensor** found;
    /// Whether the graph's outputs become the network's.
    bool marksOutputs;
    /// Else INT64 values between the nodes are INT32 to the layers that a program adds.
    bool keepsInt64;
};

/// Implemented by the network; it grows by appending. In an implicit-batch network, the first axis of the
/// graph's inputs is the batch, and must be a symbol.
class VImporter {
public:
    virtual VGraph* createGraph() noexcept = 0;
    virtual nvinfer1::IPluginRegistry& registry() noexcept = 0;
    virtual nvinfer1::ILogger& logger() noexcept = 0;
    /// Adds a clone of `plugin` to such a graph or to one of its subgraphs, and writes a value for each output.
    virtual bool addPlugin(VGraph& graph, nvinfer1::IPluginV2 const& plugin, char const* name,
                           Span<ValueInfo const*> inputs, ValueInfo const** outputs, VErrorSink& error) noexcept = 0;
    virtual bool import(ImportRequest const& request, VErrorSink& error) noexcept = 0;

protected:
    ~VImporter() = default;
};

} // namespace kiln
