#include "core/api/network/network.h"
#include "core/api/plugins/v2_ops.h"

#include <kiln/ops/pointwise.h>

#include <algorithm>
#include <set>

namespace kiln::api {
namespace {

/// The nearest type of layer for each op. Any other is shown as kPLUGIN.
constexpr std::pair<std::string_view, LayerType> kLayerTypes[] = {
    {"conv", LayerType::kCONVOLUTION},  {"deconv", LayerType::kDECONVOLUTION},
    {"pool", LayerType::kPOOLING},      {"matmul", LayerType::kMATRIX_MULTIPLY},
    {"softmax", LayerType::kSOFTMAX},   {"normalize", LayerType::kNORMALIZATION},
    {"reduce", LayerType::kREDUCE},     {"concat", LayerType::kCONCATENATION},
    {"reshape", LayerType::kSHUFFLE},   {"transpose", LayerType::kSHUFFLE},
    {"slice", LayerType::kSLICE},       {"expand", LayerType::kSLICE},
    {"pad", LayerType::kSLICE},         {"resize", LayerType::kRESIZE},
    {"gather", LayerType::kGATHER},     {"gatherElements", LayerType::kGATHER},
    {"gatherNd", LayerType::kGATHER},   {"scatterElements", LayerType::kSCATTER},
    {"scatterNd", LayerType::kSCATTER}, {"topK", LayerType::kTOPK},
    {"nonZero", LayerType::kNON_ZERO},  {"gridSample", LayerType::kGRID_SAMPLE},
    {"nms", LayerType::kNMS},           {"literal", LayerType::kSHAPE},
    {"iota", LayerType::kFILL},         {"random", LayerType::kFILL},
    {"quantize", LayerType::kQUANTIZE}, {"dequantize", LayerType::kDEQUANTIZE},
    {"read", LayerType::kIDENTITY},     {kPluginCallOp, LayerType::kPLUGIN_V2},
};

LayerType layerTypeOf(Node node) {
    if (node.is<ops::Pointwise>()) {
        Opcode const last = node.as<ops::Pointwise>().program.back().opcode;
        if (last == Opcode::kCast) {
            return LayerType::kCAST;
        }
        if (node.inputCount() > 1) {
            return last == Opcode::kSelect && node.inputCount() == 3 ? LayerType::kSELECT : LayerType::kELEMENTWISE;
        }
        bool const activates =
            operandCount(last) > 1 || last == Opcode::kTanh || (last >= Opcode::kRelu && last <= Opcode::kGeluTanh);
        return activates ? LayerType::kACTIVATION : LayerType::kUNARY;
    }
    auto const* const found =
        std::ranges::find_if(kLayerTypes, [&](auto const& row) { return row.first == node.info()->op; });
    return found != std::end(kLayerTypes) ? found->second : LayerType::kPLUGIN;
}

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
        for (Node const node : mGraph.nodes()) {
            ++mNameUses[node.name()];
            std::vector<TensorImpl*> inputs;
            for (Value const input : node.inputs()) {
                inputs.push_back(&tensorOf(input));
            }
            LayerImpl& layer = addLayer(layerTypeOf(node), node.name(), node.outputs(), inputs);
            if (layer.type == LayerType::kPLUGIN_V2) {
                layer.pluginNumber = pluginNumberOf(node);
            }
        }
    }

    LayerImpl& addLayer(LayerType type, std::string const& name, Values const& values,
                        std::vector<TensorImpl*> const& inputs) {
        LayerImpl& layer = mNetwork.layers.emplace_back(mNetwork, type, values.size());
        layer.name = name;
        layer.imported = &mImported;
        layer.inputs = inputs;
        mImported.layers.emplace_back(&layer, inputs);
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
            LayerImpl const& layer = addLayer(LayerType::kCONSTANT, value.name(), {value}, {});
            ++mNameUses[value.name()];
            mImported.weightNames[&layer.outputs[0]] = value.name();
        }
        return *mTensors.at(value.info());
    }

    /// A value with several names gets an identity layer for each after the first.
    TensorImpl& tensorNamed(NamedValue const& named, bool isOutput) {
        if (auto const known = mByName.find(named.name); known != mByName.end() && !isOutput) {
            return *known->second;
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
    std::map<TensorImpl const*, TensorImpl*> fed;
    for (auto const& [layer, originals] : layers) {
        for (size_t slot = 0; slot < originals.size(); ++slot) {
            TensorImpl* const now = layer->inputs[slot];
            bool const isFine = originals[slot]->producer == nullptr
                                    ? fed.try_emplace(originals[slot], now).first->second == now
                                    : originals[slot] == now;
            if (!isFine) {
                fail(layer->label(), " comes from a parser: only an input of the model can be replaced, and then in "
                                     "all the layers that use it");
            }
        }
    }
    std::vector<TensorImpl*> current;
    for (TensorImpl* const input : inputs) {
        current.push_back(fed.try_emplace(input, input).first->second);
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
