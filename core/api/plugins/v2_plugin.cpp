#include "core/api/plugins/v2_plugin.h"

#include "core/api/common/creation.h"
#include "core/api/plugins/expressions.h"
#ifdef KILN_TENSORRT_10
#include "core/api/v10/v3_plugin.h"
#endif

#include <algorithm>

namespace kiln::api {
namespace {

/// Of a version's top byte. The others say what language the plugin is in.
constexpr int32_t kInterfaceBits = 0x3f;

Shape dynamicOutputShape(IPluginV2DynamicExt& plugin, int32_t index, std::vector<Shape> const& inputs) {
    ExpressionBuilder builder;
    std::vector<DimsExprs> const expressions = builder.of(inputs);
    DimsExprs const result =
        plugin.getOutputDimensions(index, expressions.data(), static_cast<int32_t>(inputs.size()), builder);
    for (int32_t axis = 0; axis < std::min(result.nbDims, Dims::MAX_DIMS); ++axis) {
        if (result.d[axis] != nullptr && Expression::from(*result.d[axis]).sizeOutput >= 0) {
            fail("only an IPluginV3 may give a length that depends on data");
        }
    }
    return builder.shapeOf(result, index);
}

} // namespace

V2Plugin::V2Plugin(IPluginV2& plugin, size_t inputCount)
    : mPlugin(plugin), mVersion(static_cast<PluginVersion>(plugin.getTensorRTVersion() >> 24 & kInterfaceBits)),
      mInputs(static_cast<int32_t>(inputCount)), mOutputs(static_cast<int32_t>(outputCountOf(plugin))) {
    if (mVersion > PluginVersion::kV2_DYNAMICEXT) {
        fail("the top byte of the plugin's getTensorRTVersion() names no interface");
    }
    if (inputCount == 0 && !seesBatch()) {
        fail("the plugin has no input to take its batch from; only an IPluginV2DynamicExt needs none");
    }
}

std::vector<Shape> V2Plugin::outputShapes(std::vector<Shape> const& inputs) const {
#ifdef KILN_TENSORRT_10
    if (V3Plugin* const newer = V3Plugin::from(mPlugin)) {
        return newer->outputShapes(inputs);
    }
#endif
    std::vector<Dims> fixed;
    for (size_t index = 0; !seesBatch() && index < inputs.size(); ++index) {
        Shape const& shape = inputs[index];
        if (!isStatic({shape.data() + 1, shape.size() - 1})) {
            fail("input ", index, " has the shape ", shape,
                 ", but only an IPluginV2DynamicExt takes lengths that vary");
        }
        fixed.push_back(describe(shape, DataType::kFLOAT, TensorFormat::kLINEAR).desc.dims);
    }
    std::vector<Shape> shapes;
    for (int32_t index = 0; index < mOutputs; ++index) {
        if (seesBatch()) {
            shapes.push_back(dynamicOutputShape(as<IPluginV2DynamicExt>(), index, inputs));
        } else {
            Shape& shape =
                shapes.emplace_back(toShape(lengthsOf(mPlugin.getOutputDimensions(index, fixed.data(), mInputs))));
            shape.insert(shape.begin(), inputs[0][0]);
        }
    }
    return shapes;
}

DataType V2Plugin::outputType(size_t index, Span<DataType> inputTypes) const {
#ifdef KILN_TENSORRT_10
    if (V3Plugin* const newer = V3Plugin::from(mPlugin)) {
        return newer->outputTypes(inputTypes).at(index);
    }
#endif
    if (mVersion != PluginVersion::kV2) {
        return as<IPluginV2Ext>().getOutputDataType(static_cast<int32_t>(index), inputTypes.data(), mInputs);
    }
    auto const* const floating = std::ranges::find_if(inputTypes, isFloating);
    return floating != inputTypes.end() ? *floating : inputTypes[0];
}

Ints V2Plugin::aliasedInputs() const {
#ifdef KILN_TENSORRT_10
    if (V3Plugin* const newer = V3Plugin::from(mPlugin)) {
        return newer->aliasedInputs();
    }
#endif
    return {};
}

Ints V2Plugin::tactics() const {
#ifdef KILN_TENSORRT_10
    if (V3Plugin* const newer = V3Plugin::from(mPlugin)) {
        return newer->tactics();
    }
#endif
    return {};
}

void V2Plugin::setTactic(int64_t tactic [[maybe_unused]]) const {
#ifdef KILN_TENSORRT_10
    if (V3Plugin* const newer = V3Plugin::from(mPlugin)) {
        newer->setTactic(static_cast<int32_t>(tactic));
    }
#endif
}

DynamicPluginTensorDesc V2Plugin::describe(Shape const& shape, DataType type, TensorFormat format) const {
    Span<Dim> const shown = seesBatch() ? Span<Dim>(shape) : Span<Dim>(shape.data() + 1, shape.size() - 1);
    DynamicPluginTensorDesc tensor{{toDims(knownLengths(shown)), type, format, 1}};
    tensor.min = tensor.max = tensor.desc.dims;
#ifdef KILN_TENSORRT_10
    tensor.opt = tensor.desc.dims;
#endif
    for (size_t axis = 0; axis < shown.size(); ++axis) {
        tensor.min.d[axis] = static_cast<Length>(std::clamp<int64_t>(rangeOf(shown[axis]).min, 0, kLongest));
        tensor.max.d[axis] = static_cast<Length>(std::clamp<int64_t>(rangeOf(shown[axis]).max, 0, kLongest));
#ifdef KILN_TENSORRT_10
        tensor.opt.d[axis] = optimumOf(shown[axis]);
#endif
    }
    return tensor;
}

void V2Plugin::configure(PluginTensors const& tensors, int32_t maxBatch) const {
#ifdef KILN_TENSORRT_10
    if (V3Plugin* const newer = V3Plugin::from(mPlugin)) {
        return newer->configure(tensors, mInputs);
    }
#endif
    if (seesBatch()) {
        return as<IPluginV2DynamicExt>().configurePlugin(tensors.data(), mInputs, tensors.data() + mInputs, mOutputs);
    }
    std::vector<PluginTensorDesc> const descs = descsOf(tensors);
    if (mVersion == PluginVersion::kV2_IOEXT) {
        return as<IPluginV2IOExt>().configurePlugin(descs.data(), mInputs, descs.data() + mInputs, mOutputs);
    }
    std::vector<Dims> dims;
    std::vector<DataType> types;
    for (PluginTensorDesc const& desc : descs) {
        dims.push_back(desc.dims);
        types.push_back(desc.type);
    }
    auto const floating = std::ranges::find_if(descs, isFloating, &PluginTensorDesc::type);
    PluginTensorDesc const& shared = floating != descs.end() ? *floating : descs[0];
    if (mVersion == PluginVersion::kV2) {
        return mPlugin.configureWithFormat(dims.data(), mInputs, dims.data() + mInputs, mOutputs, shared.type,
                                           shared.format, maxBatch);
    }
    // What the batch shares has been expanded.
    auto const isBroadcast = std::make_unique<bool[]>(descs.size());
    as<IPluginV2Ext>().configurePlugin(dims.data(), mInputs, dims.data() + mInputs, mOutputs, types.data(),
                                       types.data() + mInputs, isBroadcast.get(), isBroadcast.get(), shared.format,
                                       maxBatch);
}

size_t V2Plugin::workspaceBytes(PluginTensors const& tensors, int32_t maxBatch) const {
    if (!seesBatch()) {
        return mPlugin.getWorkspaceSize(maxBatch);
    }
    std::vector<PluginTensorDesc> descs = descsOf(tensors);
    for (size_t index = 0; index < descs.size(); ++index) {
        descs[index].dims = tensors[index].max;
    }
    return as<IPluginV2DynamicExt>().getWorkspaceSize(descs.data(), mInputs, descs.data() + mInputs, mOutputs);
}

void V2Plugin::check(int32_t status, char const* method) const {
    if (status != 0) {
        fail(method, " of the plugin '", mPlugin.getPluginType(), "' failed with status ", status);
    }
}

void V2Plugin::initialize() const { check(mPlugin.initialize(), "initialize"); }

void V2Plugin::attach(cudnnContext* cudnn, cublasContext* cublas, IGpuAllocator& allocator) const {
    if (mVersion != PluginVersion::kV2) {
        as<IPluginV2Ext>().attachToContext(cudnn, cublas, &allocator);
    }
}

void V2Plugin::detach() const {
    if (mVersion != PluginVersion::kV2) {
        as<IPluginV2Ext>().detachFromContext();
    }
}

void V2Plugin::enqueue(Span<PluginTensorDesc> descs, int32_t batch, std::span<void*> addresses, void* workspace,
                       void* stream) const {
    void* const* const inputs = addresses.data();
    auto* const native = static_cast<cudaStream_t>(stream);
    check(seesBatch() ? as<IPluginV2DynamicExt>().enqueue(descs.data(), descs.data() + mInputs, inputs,
                                                          inputs + mInputs, workspace, native)
                      : mPlugin.enqueue(batch, inputs, inputs + mInputs, workspace, native),
          "enqueue");
}

std::vector<PluginTensorDesc> descsOf(PluginTensors const& tensors) {
    std::vector<PluginTensorDesc> descs(tensors.size());
    std::ranges::transform(tensors, descs.begin(), &DynamicPluginTensorDesc::desc);
    return descs;
}

} // namespace kiln::api
