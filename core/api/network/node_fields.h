// A parsed node as a layer: the type that is nearest to it, and that type's settings.
#pragma once

#include "core/api/network/layer.h"

#include <kiln/sdk/graph.h>

namespace kiln::api {

struct NodeDescription {
    LayerType type;
    /// Absent unless a layer with these settings computes the same as the node.
    std::optional<std::vector<apiv::FieldSetting>> settings = std::nullopt;
};

LayerType layerTypeOf(Node node);
NodeDescription describeNode(Node node, int64_t batchAxes);
/// The weights borrow from `graph`, and are in the type that the API shows.
NodeDescription describeConstant(Graph const& graph, Value constant, bool keepsInt64);

} // namespace kiln::api
