// Parsed models. The graph stays whole, and is copied when the network is lowered; its layers and tensors are
// handles for what a program may still do: name, mark, constrain, change and extend.
#pragma once

#include "core/api/network/layer.h"

#include <kiln/sdk/graph.h>
#include <nvinfer/importer.h>

namespace kiln::api {

struct ImportedGraph {
    Owned<VGraph> graph;
    /// One for each input of the graph.
    std::vector<TensorImpl*> inputs;
    /// One for each output of the graph; null for the model's own, as every tensor has been marked after them.
    std::vector<TensorImpl*> outputs;
    /// With the inputs that each had at first.
    std::vector<std::pair<LayerImpl const*, std::vector<TensorImpl*>>> layers;
    /// The constants that are weights of the model, and not made by the parser.
    std::map<TensorImpl const*, std::string> weightNames;
    bool keepsInt64 = false;

    /// What now feeds each input of the graph: its tensor, unless all its users were given another.
    std::vector<TensorImpl*> currentInputs() const;
};

class Importer final : public VImporter {
public:
    explicit Importer(NetworkImpl& network) : mNetwork(network) {}

    VGraph* createGraph() noexcept override;
    IPluginRegistry& registry() noexcept override;
    ILogger& logger() noexcept override;
    bool addPlugin(VGraph& graph, IPluginV2 const& plugin, char const* name, Span<ValueInfo const*> inputs,
                   ValueInfo const** outputs, VErrorSink& error) noexcept override;
    bool import(ImportRequest const& request, VErrorSink& error) noexcept override;

    std::deque<ImportedGraph> const& graphs() const { return mGraphs; }

private:
    NetworkImpl& mNetwork;
    std::deque<ImportedGraph> mGraphs;
};

} // namespace kiln::api
