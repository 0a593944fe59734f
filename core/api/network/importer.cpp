#include "core/api/network/network.h"
#include "core/api/network/node_fields.h"
#include "core/api/plugins/v2_ops.h"

#include <algorithm>
#include <set>

namespace kiln::api {
namespace {

/// Makes the layers and tensors of one graph.
class Adoption {
public:
    Adoption(NetworkImpl& network, ImportedGraph& imported)
        : mNetwork(network), mImported(imported), mGraph(*imported.graph) {}

    void run(ImportRequest const& request) {
        std::vector<NamedValue> outputs;
        for (GraphOutput const& output : mGraph.raw().outputs()) {
            outputs.push_back({output.name, output.value});
        }
        mImported.outputs.resize(outputs.size());
        for (Value const input : mGraph.raw().inputs()) {
            addInput(input);
        }
        addLayers(request.tensors);
        for (NamedValue const& output : outputs) {
            if (request.marksOutputs) {
                mNetwork.mark(tensorNamed(output, true), false);
            }
        }
        for (size_t index = 0; index < request.tensors.size(); ++index) {
            request.found[index] = &tensorNamed(request.tensors[index], false);
        }
        nameTheRest();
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
        mTensors[value.info()] = mByName[tensor.name] = &tensor;
        mNamed.insert(&tensor);
    }

    void addLayers(Span<NamedValue> wanted) {
        // Nodes that only a wanted tensor needs must be in the running order too.
        for (NamedValue const& tensor : wanted) {
            expose(tensor.value, nullptr);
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
        LayerImpl& layer = addLayer(describeNode(node, mNetwork.batchAxes()), node.name(), node.outputs());
        if (layer.type == LayerType::kPLUGIN_V2) {
            layer.pluginNumber = pluginNumberOf(node);
        }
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
            expose(values[index], &layer.outputs[index]);
        }
        return layer;
    }

    void expose(Value value, TensorImpl* tensor) {
        mGraph.output(value, text("\n", mImported.outputs.size()));
        mImported.outputs.push_back(tensor);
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
    TensorImpl& tensorNamed(NamedValue const& named, bool isOutput) {
        if (auto const known = mByName.find(named.name); known != mByName.end() && !isOutput) {
            return *known->second;
        }
        if (auto const known = mByName.find(named.name); known != mByName.end() && known->second->producer == nullptr) {
            // Bindings need names of their own. Programs expect the output to keep this one.
            known->second->name = text("__", named.name);
            mByName[known->second->name] = known->second;
        }
        TensorImpl* tensor = &tensorOf(named.value);
        if (!mNamed.insert(tensor).second) {
            LayerImpl& alias = mNetwork.makeLayer(LayerType::kIDENTITY, std::vector<ITensor*>{tensor}, {});
            alias.name = text(named.name, " (alias)");
            tensor = &alias.outputs[0];
        }
        tensor->name = named.name;
        return *(mByName[named.name] = tensor);
    }

    void nameTheRest() {
        for (TensorImpl* const tensor : mImported.outputs) {
            if (tensor != nullptr && !mNamed.contains(tensor)) {
                std::string const stem = tensor->name;
                for (int number = 2; !mByName.try_emplace(tensor->name, tensor).second; ++number) {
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
    std::map<std::string, TensorImpl*> mByName;
    std::set<TensorImpl const*> mNamed;
    std::map<std::string, int> mNameUses;
};

} // namespace

std::vector<TensorImpl*> ImportedGraph::currentInputs() const {
    std::map<TensorImpl const*, std::set<TensorImpl*>> fed;
    for (auto const& [layer, originals] : layers) {
        for (size_t slot = 0; slot < layer->inputs.size(); ++slot) {
            if (originals[slot]->producer == nullptr) {
                fed[originals[slot]].insert(layer->inputs[slot]);
            }
        }
    }
    std::vector<TensorImpl*> current;
    for (TensorImpl* const input : inputs) {
        current.push_back(fed[input].size() == 1 ? *fed[input].begin() : input);
    }
    return current;
}

VGraph* Importer::createGraph() noexcept { return mNetwork.session->host().raw().createGraph(); }
IPluginRegistry& Importer::registry() noexcept { return mNetwork.session->registry(); }
ILogger& Importer::logger() noexcept { return mNetwork.session->logger(); }

bool Importer::addPlugin(VGraph& graph, IPluginV2 const& plugin, char const* name, Span<ValueInfo const*> inputs,
                         ValueInfo const** outputs, VErrorSink& error) noexcept {
    return guard(error, [&] {
        mNetwork.plugins.push_back(cloneOf(plugin));
        Values const results = addPluginCall(Graph(graph, name), *mNetwork.plugins.back(), mNetwork.plugins.size() - 1,
                                             {inputs.begin(), inputs.end()});
        std::ranges::transform(results, outputs, &Value::info);
        return true;
    });
}

bool Importer::import(ImportRequest const& request, VErrorSink& error) noexcept {
    return guard(error, [&] {
        ImportedGraph& imported = mGraphs.emplace_back(
            ImportedGraph{.graph = Owned<VGraph>(request.graph), .keepsInt64 = request.keepsInt64});
        Adoption(mNetwork, imported).run(request);
        return true;
    });
}

} // namespace kiln::api
