// Finding a model's nodes and weights again among the layers that the parser made of them.
#pragma once

#include "core/api/common/convert.h"

#include <map>
#include <set>

namespace kiln::api {

inline ITensor const* outputOfNode(INetworkDefinition const& network, std::string const& node, int64_t index) {
    // Further layers of one node have "#" and a number after its name.
    std::vector<ILayer const*> layers;
    std::set<ITensor const*> inner;
    for (int32_t number = 0; number < network.getNbLayers(); ++number) {
        ILayer const* const layer = network.getLayer(number);
        if (layer->getType() != LayerType::kCONSTANT &&
            (layer->getName() == node || std::string_view(layer->getName()).starts_with(node + "#"))) {
            layers.push_back(layer);
            for (int32_t input = 0; input < layer->getNbInputs(); ++input) {
                inner.insert(layer->getInput(input));
            }
        }
    }
    std::erase_if(layers, [&](ILayer const* layer) { return inner.contains(layer->getOutput(0)); });
    if (layers.size() != 1) {
        fail("no one layer gives the results of the node '", node, "'; find the tensor by its own name");
    }
    return layers[0]->getOutput(static_cast<int32_t>(checkedIndex(index, layers[0]->getNbOutputs(), "output")));
}

inline std::map<std::string, IConstantLayer*> constantsOf(INetworkDefinition const& network) {
    std::map<std::string, IConstantLayer*> constants;
    for (int32_t number = 0; number < network.getNbLayers(); ++number) {
        if (ILayer* const layer = network.getLayer(number); layer->getType() == LayerType::kCONSTANT) {
            constants[layer->getName()] = static_cast<IConstantLayer*>(layer);
        }
    }
    return constants;
}

inline void giveWeights(INetworkDefinition const& network, IRefitter& refitter) {
    auto const constants = constantsOf(network);
    std::vector<char const*> names(static_cast<size_t>(refitter.getAllWeights(0, nullptr)));
    refitter.getAllWeights(static_cast<int32_t>(names.size()), names.data());
    for (char const* name : names) {
        if (!constants.contains(name) || !refitter.copyNamedWeights(name, constants.at(name)->getWeights())) {
            fail("the model has no weights '", name, "' like the engine's");
        }
    }
}

} // namespace kiln::api
