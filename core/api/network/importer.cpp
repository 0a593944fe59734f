#include "core/api/network/network.h"
#include "core/api/network/node_fields.h"
#include "core/api/plugins/v2_ops.h"
#ifdef KILN_TENSORRT_10
#include "core/api/v10/v3_plugin.h"
#endif

#include <algorithm>
#include <set>

namespace kiln::api {
namespace {

/// Makes the layers and tensors of one graph.
class Adoption {
public:
    Adoption(NetworkImpl& network, ImportedGraph& imported)
        : mNetwork(network), mImported(imported), mGraph(*imported.graph) {}

    std::map<std::string, ITensor*> run(ImportRequest const& request) {
        std::vector<std::pair<std::string, Value>> outputs;
        for (GraphOutput const& output : mGraph.raw().outputs()) {
            outputs.emplace_back(output.name, output.value);
        }
        for (Value const input : mGraph.raw().inputs()) {
            addInput(input);
        }
        addLayers(request.tensors);
        for (auto const& [name, value] : outputs) {
            if (request.marksOutputs) {
                mNetwork.mark(tensorNamed(name, value, true), false);
            }
        }
        std::map<std::string, ITensor*> found;
        for (auto const& [name, value] : request.tensors) {
            found[name] = &tensorNamed(name, value, false);
        }
        nameTheRest();
        return found;
    }

private:
    void addInput(Value value) {
        Shape const shape = value.shape();
        size_t const hidden = mNetwork.batchAxes();
        if (shape.size() < hidden) {
            fail("input '", value.name(), "' has no axis for the batch");
        }
        Span<Dim> const shown(shape.data() + hidden, shape.size() - hidden);
        TensorImpl& tensor = mNetwork.makeInput(value.name(), toDataType(value.type()), toDims(knownLengths(shown)));
        for (size_t axis = 0; axis < shown.size(); ++axis) {
            if (!shown[axis].isConstant()) {
                tensor.dimensionNames[axis] = toText(shown[axis]);
            }
        }
        mImported.inputs.push_back(&tensor);
        mTensors[value.info()] = mImported.tensors[tensor.name] = &tensor;
        mNamed.insert(&tensor);
    }

    void addLayers(std::map<std::string, Value> const& wanted) {
        // Nodes that only a wanted tensor needs must be in the running order too.
        for (auto const& [name, value] : wanted) {
            mImported.expose(value, nullptr);
        }
        std::vector<Node> const nodes = mGraph.nodes();
        // Programs take layer 0 for the one that reads the input, so it comes even before its weights.
        auto const first =
            std::ranges::find_if(nodes, [](Node node) { return std::ranges::any_of(node.inputs(), &Value::isInput); });
        LayerImpl* const firstLayer = first != nodes.end() && *first != nodes.back() ? &addLayer(*first) : nullptr;
        for (Node const node : nodes) {
            std::vector<TensorImpl*> inputs;
            for (Value const input : node.inputs()) {
                inputs.push_back(&tensorOf(input));
            }
            connect(firstLayer != nullptr && node == *first ? *firstLayer : addLayer(node), inputs);
        }
    }

    void connect(LayerImpl& layer, std::vector<TensorImpl*> const& inputs) {
        layer.inputs = inputs;
        mImported.layers.emplace_back(&layer, inputs);
    }

    LayerImpl& addLayer(Node node) {
        NodeDescription description = describeNode(node, mNetwork.batchAxes());
        size_t const plugin = description.type == LayerType::kPLUGIN_V2 ? pluginNumberOf(node) : 0;
#ifdef KILN_TENSORRT_10
        if (description.type == LayerType::kPLUGIN_V2 && V3Plugin::from(*mNetwork.plugins.at(plugin)) != nullptr) {
            description.type = LayerType::kPLUGIN_V3;
        }
#endif
        LayerImpl& layer = addLayer(description, node.name(), node.outputs());
        layer.pluginNumber = plugin;
        return layer;
    }

    LayerImpl& addLayer(NodeDescription const& description, std::string const& name, Values const& values) {
        ++mNameUses[name];
        LayerImpl& layer = mNetwork.layers.emplace_back(mNetwork, description.type, values.size());
        layer.name = name;
        for (apiv::FieldSetting const& setting : description.settings.value_or(std::vector<apiv::FieldSetting>())) {
            layer.assign(setting.field, setting.value);
        }
        layer.hasFields = description.settings.has_value();
        layer.imported = &mImported;
        for (size_t index = 0; index < values.size(); ++index) {
            layer.outputs[index].name = values[index].name();
            mTensors[values[index].info()] = &layer.outputs[index];
            mImported.expose(values[index], &layer.outputs[index]);
        }
        return layer;
    }

    TensorImpl& tensorOf(Value value) {
        if (!mTensors.contains(value.info())) {
            LayerImpl& layer = addLayer(describeConstant(mGraph, value, mImported.keepsInt64), value.name(), {value});
            connect(layer, {});
            mImported.weightNames[&layer.outputs[0]] = value.name();
        }
        return *mTensors.at(value.info());
    }

    /// A value with several names gets an identity layer for each after the first.
    TensorImpl& tensorNamed(std::string const& name, Value value, bool isOutput) {
        if (auto const known = mImported.tensors.find(name); known != mImported.tensors.end() && !isOutput) {
            return *known->second;
        }
        if (auto const known = mImported.tensors.find(name);
            known != mImported.tensors.end() && known->second->producer == nullptr) {
            // Bindings need names of their own. Programs expect the output to keep this one.
            known->second->name = text("__", name);
            mImported.tensors[known->second->name] = known->second;
        }
        TensorImpl* tensor = &tensorOf(value);
        if (!mNamed.insert(tensor).second) {
            LayerImpl& alias = mNetwork.makeLayer(LayerType::kIDENTITY, std::vector<ITensor*>{tensor}, {});
            alias.name = text(name, " (alias)");
            alias.aliasIn = &mImported;
            mImported.aliases.emplace_back(&alias, alias.inputs);
            tensor = &alias.outputs[0];
        }
        tensor->name = name;
        return *(mImported.tensors[name] = tensor);
    }

    void nameTheRest() {
        for (TensorImpl* const tensor : mImported.outputs) {
            if (tensor != nullptr && !mNamed.contains(tensor)) {
                std::string const stem = tensor->name;
                for (int number = 2; !mImported.tensors.try_emplace(tensor->name, tensor).second; ++number) {
                    tensor->name = text(stem, "#", number);
                }
            }
        }
        // A parser names the constants that it makes itself after their node.
        std::erase_if(mImported.weightNames, [&](auto const& entry) { return mNameUses.at(entry.second) > 1; });
    }

    NetworkImpl& mNetwork;
    ImportedGraph& mImported;
    Graph mGraph;
    std::map<ValueInfo const*, TensorImpl*> mTensors;
    std::set<TensorImpl const*> mNamed;
    std::map<std::string, int> mNameUses;
};

} // namespace

Owned<VGraph> Importer::createGraph() { return mNetwork.session->host().createGraph(); }
IPluginRegistry& Importer::registry() noexcept { return mNetwork.session->registry(); }
ILogger& Importer::logger() noexcept { return mNetwork.session->logger(); }

Values Importer::addPlugin(Graph const& graph, IPluginV2 const& plugin, Values const& inputs, Ints const& shapeInputs) {
    Values data = inputs;
    std::vector<Shape> const shapeValues = takeShapeInputs(graph, data, shapeInputs);
    mNetwork.plugins.push_back(cloneOf(plugin));
    return addPluginCall(graph, *mNetwork.plugins.back(), mNetwork.plugins.size() - 1, data, shapeValues).values;
}

std::map<std::string, ITensor*> Importer::import(ImportRequest request) {
    ImportedGraph& imported = mGraphs.emplace_back();
    imported.graph = std::move(request.graph);
    imported.keepsInt64 = request.keepsInt64;
    imported.reparse = std::move(request.reparse);
    return Adoption(mNetwork, imported).run(request);
}

} // namespace kiln::api
