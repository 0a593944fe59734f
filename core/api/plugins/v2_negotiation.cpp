// Finding the types and formats that a plugin supports.
#include "core/api/common/formats.h"
#include "core/api/plugins/v2_plugin.h"
#ifdef KILN_TENSORRT_10
#include "core/api/v10/v3_plugin.h"
#endif

#include <algorithm>

namespace kiln::api {

/// A depth-first search, tensor by tensor.
class V2Plugin::Negotiation {
public:
    Negotiation(V2Plugin const& plugin, std::vector<PluginTensorDesc>& descs, std::vector<DataType> floats,
                int32_t formats)
        : mPlugin(plugin), mDescs(descs), mFloats(std::move(floats)), mFormats(formats) {
        std::ranges::transform(descs, std::back_inserter(mOwnTypes), &PluginTensorDesc::type);
    }

    bool run(size_t position = 0) {
        if (position == mDescs.size()) {
            return true;
        }
        PluginTensorDesc& desc = mDescs[position];
        Shape shape = toShape(lengthsOf(desc.dims));
        for (DataType const type : typesFor(position)) {
            for (int32_t format = 0; format < mFormats && mTriesLeft-- > 0; ++format) {
                desc.type = type;
                desc.format = static_cast<TensorFormat>(format);
                if (suits(desc.format, shape) && channelsOf(desc.format, shape) >= 0 &&
                    mPlugin.supports(position, mDescs) && run(position + 1)) {
                    return true;
                }
            }
        }
        return false;
    }

private:
    std::vector<DataType> typesFor(size_t position) const {
        auto const inputs = static_cast<size_t>(mPlugin.mInputs);
        if (mFloats.empty() || !isFloating(mOwnTypes[position])) {
            return {mOwnTypes[position]};
        }
        if (position < inputs) {
            return mFloats;
        }
        std::vector<DataType> types(inputs);
        std::transform(mDescs.begin(), mDescs.begin() + mPlugin.mInputs, types.begin(),
                       [](auto const& desc) { return desc.type; });
        DataType const own = mPlugin.outputType(position - inputs, types);
        if (mPlugin.mVersion < PluginVersion::kV2_IOEXT) {
            return {own};
        }
        if (mFloats[0] == DataType::kINT8) {
            return mFloats;
        }
        if (own == DataType::kHALF || own == DataType::kBF16) {
            return {own, DataType::kFLOAT};
        }
        return {DataType::kFLOAT, DataType::kHALF};
    }

    V2Plugin const& mPlugin;
    std::vector<PluginTensorDesc>& mDescs;
    std::vector<DataType> mOwnTypes;
    std::vector<DataType> mFloats;
    int32_t mFormats;
    /// A plugin that only objects to its last tensor would make the search exponential.
    int mTriesLeft = 1'000'000;
};

bool V2Plugin::supports(size_t position, std::vector<PluginTensorDesc> const& descs) const {
    auto const at = static_cast<int32_t>(position);
    if (seesBatch()) {
        return as<IPluginV2DynamicExt>().supportsFormatCombination(at, descs.data(), mInputs, mOutputs);
    }
    if (mVersion == PluginVersion::kV2_IOEXT) {
        return as<IPluginV2IOExt>().supportsFormatCombination(at, descs.data(), mInputs, mOutputs);
    }
    // The older two have one type for all floating inputs, and one format for all floating tensors.
    PluginTensorDesc const& desc = descs[position];
    if (!isFloating(desc.type)) {
        return desc.format == TensorFormat::kLINEAR;
    }
    auto const& first = *std::ranges::find_if(descs, isFloating, &PluginTensorDesc::type);
    return &first == &desc ? mPlugin.supportsFormat(desc.type, desc.format)
                           : desc.format == first.format && (at >= mInputs || desc.type == first.type);
}

void V2Plugin::negotiate(PluginTensors& tensors, std::vector<DataType> const& floats) const {
#ifdef KILN_TENSORRT_10
    if (V3Plugin* const newer = V3Plugin::from(mPlugin)) {
        newer->setRanges(tensors);
    }
#endif
    std::vector<PluginTensorDesc> descs;
    auto const finds = [&](std::vector<DataType> const& types, int32_t formats = EnumMax<TensorFormat>()) {
        descs = descsOf(tensors);
        return Negotiation(*this, descs, types, formats).run();
    };
    bool const knowsBFloat16 = kIsVersion10 && seesScales();
    if (!finds(floats, 1) && !finds(floats) && !finds({DataType::kFLOAT, DataType::kHALF}) &&
        !(knowsBFloat16 && finds({DataType::kBF16, DataType::kFLOAT}))) {
        fail("the plugin supports no combination of FP32", knowsBFloat16 ? ", BF16" : "", " or FP16 and a format");
    }
    for (size_t index = 0; index < descs.size(); ++index) {
        tensors[index].desc = descs[index];
    }
}

} // namespace kiln::api
