#include "core/api/network/roles.h"

#include "core/api/network/kinds.h"

namespace kiln::api {

Roles::Roles(NetworkImpl const& network) {
    for (TensorImpl const* const output : network.outputs) {
        add(output->isOutput ? output : nullptr, Role::kData);
        add(output->isShapeOutput ? output : nullptr, Role::kShape);
    }
    for (LayerImpl const& layer : network.layers) {
        if (layer.type == LayerType::kASSERTION) {
            addInputsOf(layer, Role::kShape);
        }
    }
    for (ImportedGraph const& imported : network.importer.graphs()) {
        for (size_t index = 0; index < imported.inputs.size(); ++index) {
            add(imported.graph->inputs()[index]->hasElements ? imported.inputs[index] : nullptr, Role::kShape);
        }
    }
    while (!mPending.empty()) {
        auto const [tensor, role] = mPending.back();
        mPending.pop_back();
        if (LayerImpl const* const layer = tensor->producer) {
            for (LayerImpl const* const each : layer->withItsBoundary()) {
                addInputsOf(*each, role);
            }
        }
    }
}

void Roles::add(TensorImpl const* tensor, Role role) {
    if (tensor != nullptr && mFound.emplace(tensor, role).second) {
        mPending.emplace_back(tensor, role);
    }
}

void Roles::addInputsOf(LayerImpl const& layer, Role role) {
    uint32_t shapeInputs = layer.imported == nullptr ? layer.kind.shapeInputs : 0;
    size_t left = layer.inputs.size();
    for (TensorImpl const* const input : layer.inputs) {
        bool const isShape = left-- <= layer.shapeInputCount || (shapeInputs & 1U) != 0;
        add(input, isShape ? Role::kShape : layer.type == LayerType::kSHAPE ? Role::kMeasured : role);
        shapeInputs >>= 1U;
    }
}

} // namespace kiln::api
