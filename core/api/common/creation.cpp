#include "core/api/common/creation.h"

#include <kiln/sdk/attributes.h>

#include <algorithm>
#include <deque>

namespace kiln::api {
namespace {

Attribute const* attributeOf(Span<Attribute> attributes, std::string_view name) {
    auto const* const found = std::ranges::find(attributes, name, &Attribute::name);
    return found != attributes.end() ? found : nullptr;
}

std::string textOf(Span<Attribute> attributes, char const* name, std::string otherwise) {
    Attribute const* const attribute = attributeOf(attributes, name);
    if (attribute != nullptr) {
        detail::read(*attribute, otherwise);
    }
    return otherwise;
}

/// A node's attributes, as the fields that a creator asks for.
class Fields {
public:
    Fields(Span<Attribute> attributes, PluginFieldCollection const* wanted) {
        for (int32_t index = 0; wanted != nullptr && index < wanted->nbFields; ++index) {
            if (Attribute const* const attribute =
                    attributeOf(attributes, required(wanted->fields[index].name, "a field's name"))) {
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
#ifdef KILN_TENSORRT_10
        } else if (wanted == PluginFieldType::kINT64) {
            put(attribute.name, wanted, numbers);
#endif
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

PluginPtr owned(IPluginV2* plugin) {
    return {plugin, [](IPluginV2* held) { held->destroy(); }};
}

} // namespace

IPluginCreator* creatorFor(IPluginRegistry& registry, char const* type, Span<Attribute> attributes,
                           std::string const& space) {
    return static_cast<Creators&>(registry).findAsV2(type, textOf(attributes, "plugin_version", "1").c_str(),
                                                     textOf(attributes, "plugin_namespace", space).c_str());
}

PluginPtr createPlugin(IPluginCreator& creator, char const* name, Span<Attribute> attributes) {
    Fields const fields(attributes, creator.getFieldNames());
    PluginFieldCollection const collection = fields.collection();
    IPluginV2* const plugin = creator.createPlugin(name, &collection);
    if (plugin == nullptr) {
        fail("createPlugin of '", creator.getPluginName(), "' gave null");
    }
    return owned(plugin);
}

Ints shapeInputsOf(Span<Attribute> attributes) {
    Attribute const* const indices = attributeOf(attributes, "tensorrt_plugin_shape_input_indices");
    return indices != nullptr ? toInts(itemsOf<Dim>(*indices, AttributeKind::kDims)) : Ints();
}

std::vector<Shape> takeShapeInputs(Graph const& graph, Values& inputs, Ints const& indices) {
    std::vector<Shape> shapeValues;
    for (int64_t const index : indices) {
        shapeValues.push_back(graph.readElements(inputs[checkedIndex(index, inputs.size(), "shape input")]));
    }
    for (int64_t index = std::ssize(inputs) - 1; index >= 0; --index) {
        if (std::ranges::count(indices, index) > 0) {
            inputs.erase(inputs.begin() + index);
        }
    }
    return shapeValues;
}

PluginPtr cloneOf(IPluginV2 const& plugin) {
    IPluginV2* const clone = plugin.clone();
    if (clone == nullptr) {
        fail("clone of the plugin '", plugin.getPluginType(), "' gave null");
    }
    return owned(clone);
}

size_t outputCountOf(IPluginV2 const& plugin) {
    if (plugin.getNbOutputs() < 1) {
        fail("the plugin '", plugin.getPluginType(), "' has no output");
    }
    return static_cast<size_t>(plugin.getNbOutputs());
}

PluginNote serializePlugin(IPluginV2 const& plugin) {
    char const* const space = plugin.getPluginNamespace();
    PluginNote note{required(plugin.getPluginType(), "the plugin's type"),
                    required(plugin.getPluginVersion(), "the plugin's version"), space != nullptr ? space : "",
                    std::string(plugin.getSerializationSize(), '\0')};
    plugin.serialize(note.state.data());
    return note;
}

PluginPtr deserializePlugin(IPluginRegistry& registry, PluginNote const& note, char const* layer) {
    IPluginCreator* const creator =
        static_cast<Creators&>(registry).findAsV2(note.type.c_str(), note.version.c_str(), note.space.c_str());
    if (creator == nullptr) {
        fail("no creator is registered for the plugin '", note.type, "' of version ", note.version,
             " in the namespace '", note.space, "'; load its library first");
    }
    IPluginV2* const plugin = creator->deserializePlugin(layer, note.state.data(), note.state.size());
    if (plugin == nullptr) {
        fail("deserializePlugin of '", note.type, "' gave null");
    }
    return owned(plugin);
}

} // namespace kiln::api
