#include "core/api/parsers/import.h"

#include "core/api/common/formats.h"
#include "core/lowering/shapes.h"

#include <algorithm>
#include <deque>

namespace kiln::api {
namespace {

Attribute const* attributeOf(CustomNode const& node, std::string_view name) {
    auto const* const found = std::ranges::find(node.attributes, name, &Attribute::name);
    return found != node.attributes.end() ? found : nullptr;
}

std::string textOf(CustomNode const& node, char const* name, std::string otherwise) {
    Attribute const* const attribute = attributeOf(node, name);
    if (attribute != nullptr) {
        detail::read(*attribute, otherwise);
    }
    return otherwise;
}

/// A node's attributes, as the fields that a creator asks for.
class Fields {
public:
    Fields(CustomNode const& node, PluginFieldCollection const* wanted) {
        for (int32_t index = 0; wanted != nullptr && index < wanted->nbFields; ++index) {
            if (Attribute const* const attribute =
                    attributeOf(node, required(wanted->fields[index].name, "a field's name"))) {
                add(*attribute, wanted->fields[index].type);
            }
        }
    }

    PluginFieldCollection collection() const { return {static_cast<int32_t>(mFields.size()), mFields.data()}; }

private:
    template <typename Item>
    void put(char const* name, PluginFieldType type, std::vector<Item> const& items) {
        std::string const& bytes =
            mStorage.emplace_back(reinterpret_cast<char const*>(items.data()), items.size() * sizeof(Item));
        mFields.emplace_back(name, bytes.c_str(), type, static_cast<int32_t>(items.size()));
    }

    void add(Attribute const& attribute, PluginFieldType wanted) {
        if (attribute.kind == AttributeKind::kReals) {
            Span<double> const numbers = itemsOf<double>(attribute, attribute.kind);
            put(attribute.name, PluginFieldType::kFLOAT32, std::vector<float>(numbers.begin(), numbers.end()));
        } else if (attribute.kind == AttributeKind::kBytes) {
            put(attribute.name, PluginFieldType::kCHAR, own(attribute).bytes);
        } else if (Ints const numbers = toInts(itemsOf<Dim>(attribute, AttributeKind::kDims));
                   wanted == PluginFieldType::kDIMS) {
            put(attribute.name, wanted, std::vector{toDims(numbers)});
        } else {
            std::vector<int32_t> narrow(numbers.size());
            std::ranges::transform(numbers, narrow.begin(),
                                   [](int64_t number) { return std::clamp<int64_t>(number, INT32_MIN, INT32_MAX); });
            put(attribute.name, PluginFieldType::kINT32, narrow);
        }
    }

    std::deque<std::string> mStorage;
    std::vector<PluginField> mFields;
};

} // namespace

ModelImport::ModelImport(INetworkDefinition& network, ModelFormat format, std::string pluginNamespace)
    : mNamespace(std::move(pluginNamespace)), mNetwork(network), mImporter(network.getImporter()),
      mGraph(mImporter.createGraph()) {
    options.format = format;
    options.client = this;
    options.batch = batch();
    options.bindsInt64AsInt32 = true;
}

Dim ModelImport::batch() const {
    return mNetwork.hasImplicitBatchDimension() ? mGraph->symbol("implicit batch") : Dim();
}

std::map<std::string, ITensor*> ModelImport::run() {
    parseModel(options, *mGraph);
    bool const isCaffe = options.format == ModelFormat::kCaffe;
    std::vector<NamedValue> named;
    for (auto& [name, value] : mTensors) {
        // In this API, an inner product gives an image of one pixel.
        if (isCaffe && value.rank() == 2 && !value.isInput()) {
            value = lowering::unsqueeze(Graph(*mGraph, name), value, {2, 3});
        }
        named.push_back({name.c_str(), value.info()});
    }
    std::vector<ITensor*> found(named.size());
    Checked checked;
    checked(mImporter.import(
        {sizeof(ImportRequest), mGraph.release(), named, found.data(), !isCaffe, !options.bindsInt64AsInt32}, checked));
    std::map<std::string, ITensor*> byName;
    for (size_t index = 0; index < named.size(); ++index) {
        byName[named[index].name] = found[index];
    }
    return byName;
}

bool ModelImport::addCustomNode(CustomNode const& node, VGraph& graph, ValueInfo const** outputs,
                                VErrorSink& error) noexcept {
    return guard(error, [&] {
        IPluginCreator* const creator =
            mImporter.registry().getPluginCreator(node.type, textOf(node, "plugin_version", "1").c_str(),
                                                  textOf(node, "plugin_namespace", mNamespace).c_str());
        if (creator == nullptr) {
            return false;
        }
        Fields const fields(node, creator->getFieldNames());
        PluginFieldCollection const collection = fields.collection();
        std::unique_ptr<IPluginV2, void (*)(IPluginV2*)> const plugin(creator->createPlugin(node.name, &collection),
                                                                      [](IPluginV2* made) { made->destroy(); });
        if (!plugin) {
            fail("createPlugin of '", node.type, "' gave null");
        }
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
        inputs.push_back(moveChannels(narrows ? narrowToInt32(graph, input) : input, 3, 1));
    }
    if (plugin.getNbOutputs() < static_cast<int64_t>(node.outputCount)) {
        fail("the plugin has ", plugin.getNbOutputs(), " outputs, but the node has ", node.outputCount);
    }
    std::vector<ValueInfo const*> results(plugin.getNbOutputs());
    Checked checked;
    checked(mImporter.addPlugin(graph.raw(), plugin, node.name, infosOf(inputs), results.data(), checked));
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
