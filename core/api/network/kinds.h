// What each type of layer takes, gives and defaults to.
#pragma once

#include "core/api/network/layer.h"

#include <kiln/sdk/graph.h>

namespace kiln::api {

class LayerSite;

/// Adds a layer's meaning to the graph, and gives a value for each of its outputs.
using Rule = Values(LayerSite& site);

struct LayerKind {
    char const* name;
    /// Makes the object of the type's public class, and gives its owner. Null for a type that Kiln refuses.
    apiv::VRoot* (*makeView)(LayerImpl& layer, ILayer*& view);
    /// Null for the boundaries of loops and conditionals, which are lowered together.
    Rule* rule;
    /// With the optional ones.
    size_t mostInputs = 1;
    size_t outputs = 1;
    /// A mask of the inputs whose values decide shapes.
    uint32_t shapeInputs = 0;
    bool needsExplicitBatch = false;
};

LayerKind const& kindOf(LayerType type);
FieldValue defaultOf(LayerImpl const& layer, Field field, int64_t rank);
/// The optional input that takes the place of a field.
std::optional<size_t> inputFor(LayerType type, Field field);
/// Refuses what can be seen to be wrong without the layer's inputs.
void checkField(LayerType type, Field field, FieldValue const& value);

} // namespace kiln::api
