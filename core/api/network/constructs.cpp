#include "core/api/network/network.h"

#include <algorithm>

namespace kiln::api {

bool isEntry(LayerType type) {
    return type == LayerType::kITERATOR || type == LayerType::kRECURRENCE || type == LayerType::kCONDITIONAL_INPUT;
}

std::vector<LayerImpl const*> Construct::layersOf(LayerType type) const {
    std::vector<LayerImpl const*> found = boundary;
    std::erase_if(found, [&](LayerImpl const* layer) { return layer->type != type; });
    return found;
}

ILayer* Construct::add(LayerType type, std::vector<ITensor*> const& inputs,
                       std::vector<apiv::FieldSetting> const& settings) noexcept {
    auto const addLayer = [&] {
        for (LayerImpl const* const other : layersOf(type)) {
            if (type == LayerType::kCONDITION ||
                (type == LayerType::kTRIP_LIMIT && other->valueOf(Field::kMode).integer == settings[0].value.integer)) {
                fail("it already has ", other->label());
            }
        }
        LayerImpl& layer = mNetwork.makeLayer(type, inputs, settings);
        layer.construct = this;
        boundary.push_back(&layer);
        mNetwork.forgetPreview();
        return &layer.view();
    };
    return mNetwork.errors().orNull(addLayer, ErrorCode::kINVALID_ARGUMENT, name.c_str());
}

void Construct::rename(char const* newName) noexcept {
    mNetwork.errors().succeeds([&] { name = required(newName, "the name"); });
}

} // namespace kiln::api
