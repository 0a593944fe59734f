// Making V2 plugins: from a model's node, from another plugin, or from what a plan keeps.
#pragma once

#include "core/api/common/notes.h"

#include <kiln/abi/graph.h>

namespace kiln::api {

/// Destroys the plugin.
using PluginPtr = std::shared_ptr<IPluginV2>;

/// Every IPluginRegistry is one. The parsers' library reaches these methods only through the vtable.
class Creators : public IPluginRegistry {
public:
    /// As getPluginCreator, but it also gives a V2 creator that stands for a V3 one. No program sees that.
    virtual IPluginCreator* findAsV2(char const* name, char const* version, char const* space) const = 0;
    /// Of all the creators that it can find.
    virtual std::vector<std::string> pluginNames() const = 0;
};

/// By the attributes plugin_version and plugin_namespace, or else version "1" of `space`. Null when there is none.
IPluginCreator* creatorFor(IPluginRegistry& registry, char const* type, Span<Attribute> attributes,
                           std::string const& space);
/// Gives the creator the attributes that it has fields for.
PluginPtr createPlugin(IPluginCreator& creator, char const* name, Span<Attribute> attributes);
/// Which of a node's inputs a V3 plugin gets as shape inputs.
Ints shapeInputsOf(Span<Attribute> attributes);
/// Takes those out of `inputs`, and gives their elements.
std::vector<Shape> takeShapeInputs(Graph const& graph, Values& inputs, Ints const& indices);

PluginPtr cloneOf(IPluginV2 const& plugin);
size_t outputCountOf(IPluginV2 const& plugin);
PluginNote serializePlugin(IPluginV2 const& plugin);
PluginPtr deserializePlugin(IPluginRegistry& registry, PluginNote const& note, char const* layer);

/// It tells an object's class, and the binary that has it, also for a program that was compiled without RTTI.
template <typename Object>
void const* vtableOf(Object const& object) {
    return *reinterpret_cast<void const* const*>(&object);
}

} // namespace kiln::api
