#include "core/api/parsers/import.h"

#include "core/api/common/creation.h"
#include "core/lowering/checks.h"
#include "core/lowering/shapes.h"

namespace kiln::api {

ModelImport::ModelImport(INetworkDefinition& network, ModelFormat format, std::string pluginNamespace)
    : mNamespace(std::move(pluginNamespace)), mNetwork(network), mImporter(network.getImporter()),
      mGraph(mImporter.createGraph()) {
    options.format = format;
    options.client = this;
    options.batch = batch();
    options.bindsInt64AsInt32 = true;
    if (kIsVersion10) {
        options.int4Tensors = this;
    }
}

Dim ModelImport::batch() const {
    return mNetwork.hasImplicitBatchDimension() ? mGraph->symbol("implicit batch") : Dim();
}

std::map<std::string, ITensor*> ModelImport::run() {
    parseModel(options, *mGraph);
    bool const isCaffe = options.format == ModelFormat::kCaffe;
    for (auto& [name, value] : mTensors) {
        // In this API, an inner product gives an image of one pixel.
        if (isCaffe && value.rank() == 2 && !value.isInput()) {
            value = lowering::unsqueeze(Graph(*mGraph, name), value, {2, 3});
        }
    }
    auto tensors = mImporter.import({std::move(mGraph), mTensors, !isCaffe, !options.bindsInt64AsInt32,
                                     options.format == ModelFormat::kOnnx ? reparser() : nullptr});
    for (std::string const& name : mInt4Tensors) {
        tensors.at(name)->setType(toDataType(Type::kInt8, Coding::kInt4));
    }
    return tensors;
}

Reparse ModelImport::reparser() const {
    return [&network = mNetwork, path = options.path, bytes = std::string(options.bytes.begin(), options.bytes.end()),
            narrows = options.bindsInt64AsInt32, initializers = options.initializers,
            overridden = options.overriddenTypes](std::map<std::string, Shape> const& shapes, VGraph& graph) {
        ModelImport again(network, ModelFormat::kOnnx);
        again.options.path = path;
        again.options.bytes = bytes;
        again.options.bindsInt64AsInt32 = narrows;
        again.options.overriddenTypes = overridden;
        again.options.initializers = initializers;
        again.options.shapes = shapes;
        again.options.overridesShapes = true;
        parseModel(again.options, graph);
        return again.mTensors;
    };
}

bool ModelImport::addCustomNode(CustomNode const& node, VGraph& graph, ValueInfo const** outputs,
                                VErrorSink& error) noexcept {
    return guard(error, [&] {
        IPluginCreator* const creator = creatorFor(mImporter.registry(), node.type, node.attributes, mNamespace);
        if (creator == nullptr) {
            return false;
        }
        PluginPtr const plugin = createPlugin(*creator, node.name, node.attributes);
        addPlugin(node, Graph(graph, node.name), *plugin, outputs);
        return true;
    });
}

void ModelImport::addPlugin(CustomNode const& node, Graph const& graph, IPluginV2 const& plugin,
                            ValueInfo const** outputs) {
    // A UFF model's images have their channels last, and plugins expect them first.
    auto const moveChannels = [&](Value value, int64_t from, int64_t to) {
        return options.format == ModelFormat::kUff && value.rank() == 4 ? lowering::moveAxis(graph, value, from, to)
                                                                        : value;
    };
    Values inputs;
    for (Value const input : node.inputs) {
        bool const narrows = input.type() == Type::kInt64 && options.bindsInt64AsInt32;
        inputs.push_back(moveChannels(narrows ? lowering::narrowOperand(graph, input) : input, 3, 1));
    }
    if (plugin.getNbOutputs() < static_cast<int64_t>(node.outputCount)) {
        fail("the plugin has ", plugin.getNbOutputs(), " outputs, but the node has ", node.outputCount);
    }
    Values const results = mImporter.addPlugin(graph, plugin, inputs, shapeInputsOf(node.attributes));
    for (size_t index = 0; index < node.outputCount; ++index) {
        outputs[index] = moveChannels(results[index], 1, 3).info();
    }
}

bool roundsToHalf(DataType weightType) {
    if (weightType != DataType::kFLOAT && weightType != DataType::kHALF && weightType != DataType::kINT8) {
        fail("the weight type must be kFLOAT or kHALF; kINT8 counts as kFLOAT");
    }
    return weightType == DataType::kHALF;
}

} // namespace kiln::api
