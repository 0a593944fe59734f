// From a node of a model to a V2 plugin.
#pragma once

#include "core/api/common/convert.h"

#include <kiln/abi/graph.h>

namespace kiln::api {

/// Destroys the plugin.
using PluginPtr = std::shared_ptr<IPluginV2>;

/// By the attributes plugin_version and plugin_namespace, or else version "1" of `space`. Null when there is none.
IPluginCreator* creatorFor(IPluginRegistry& registry, char const* type, Span<Attribute> attributes,
                           std::string const& space);
/// Gives the creator the attributes that it has fields for.
PluginPtr createPlugin(IPluginCreator& creator, char const* name, Span<Attribute> attributes);

} // namespace kiln::api
