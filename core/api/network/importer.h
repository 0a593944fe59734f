// Makes a parsed model part of a network.
#pragma once

#include "core/api/network/imported.h"

namespace kiln::api {

class Importer final : public VImporter {
public:
    explicit Importer(NetworkImpl& network) : mNetwork(network) {}

    Owned<VGraph> createGraph() override;
    IPluginRegistry& registry() noexcept override;
    ILogger& logger() noexcept override;
    Values addPlugin(Graph const& graph, IPluginV2 const& plugin, Values const& inputs,
                     Ints const& shapeInputs) override;
    std::map<std::string, ITensor*> import(ImportRequest request) override;

    std::deque<ImportedGraph> const& graphs() const { return mGraphs; }

private:
    NetworkImpl& mNetwork;
    std::deque<ImportedGraph> mGraphs;
};

} // namespace kiln::api
