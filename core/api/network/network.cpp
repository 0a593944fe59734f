#include "core/api/network/network.h"

#include "core/api/lower/lowering.h"
#include "core/api/network/kinds.h"
#include "core/api/plugins/v2_ops.h"
#ifdef KILN_TENSORRT_10
#include "core/api/v10/v3_plugin.h"
#endif

#include <algorithm>

namespace kiln::api {
namespace {

Span<ITensor*> listOf(ITensor* const* tensors, int32_t count) {
    if (count < 0 || (count > 0 && tensors == nullptr)) {
        fail("the list of inputs is null, or its count is negative");
    }
    return {tensors, static_cast<size_t>(count)};
}

} // namespace

NetworkImpl::NetworkImpl(std::shared_ptr<Session> owner, Reporter const& parent, IBuilder& builder,
                         NetworkDefinitionCreationFlags flags)
    : Facade(parent), session(std::move(owner)), mBuilder(builder),
      mFlags(checkedMask<NetworkDefinitionCreationFlag>(flags, "creation flag")) {}

NetworkImpl::~NetworkImpl() = default;

#ifdef KILN_TENSORRT_10
bool NetworkImpl::hasImplicitBatchDimension() const noexcept { return false; }
bool NetworkImpl::hasExplicitPrecision() const noexcept { return false; }
bool NetworkImpl::isStronglyTyped() const { return getFlag(NetworkDefinitionCreationFlag::kSTRONGLY_TYPED); }
#else
bool NetworkImpl::hasImplicitBatchDimension() const noexcept {
    return (mFlags & apiv::bitOf(NetworkDefinitionCreationFlag::kEXPLICIT_BATCH)) == 0;
}

bool NetworkImpl::hasExplicitPrecision() const noexcept {
    return (mFlags & apiv::bitOf(NetworkDefinitionCreationFlag::kEXPLICIT_PRECISION)) != 0;
}

bool NetworkImpl::isStronglyTyped() const { return false; }
#endif

void NetworkImpl::requireWeakTypes() const {
    if (isStronglyTyped()) {
        fail("the network is strongly typed; add a cast layer instead");
    }
}

TensorImpl& NetworkImpl::member(ITensor* tensor) const {
    if (tensor == nullptr) {
        fail("a tensor is null");
    }
    auto& found = static_cast<TensorImpl&>(*tensor);
    if (&found.network != this) {
        fail("tensor '", found.name, "' belongs to another network");
    }
    return found;
}

TensorImpl& NetworkImpl::makeInput(std::string const& inputName, DataType type, Dims const& dims) {
    if (std::ranges::count(inputs, inputName, &TensorImpl::name) > 0) {
        fail("two inputs are named '", inputName, "'");
    }
    Type const elementType = heldType(type);
    Ints lengths = inputLengths(dims, hasImplicitBatchDimension());
    TensorImpl& tensor = mInputTensors.emplace_back(*this, nullptr, inputName);
    tensor.type = elementType;
    tensor.coding = codingOf(type);
    tensor.lengths = std::move(lengths);
    inputs.push_back(&tensor);
    forgetPreview();
    return tensor;
}

LayerImpl& NetworkImpl::makeLayer(LayerType type, Span<ITensor*> given, Span<apiv::FieldSetting> settings,
                                  std::optional<size_t> outputCount) {
    LayerKind const& kind = kindOf(type);
    if (kind.makeView == nullptr) {
        fail("Kiln has no ", kind.name, " layer");
    }
    if (kind.needsExplicitBatch && hasImplicitBatchDimension()) {
        fail("a ", kind.name, " layer needs a network that was created with kEXPLICIT_BATCH");
    }
    std::vector<TensorImpl*> members;
    for (ITensor* const tensor : given) {
        members.push_back(&member(tensor));
    }
    if (members.empty() && kind.mostInputs > 0 && type != LayerType::kFILL) {
        fail("a ", kind.name, " layer needs an input");
    }
    for (apiv::FieldSetting const& setting : settings) {
        checkField(type, setting.field, setting.value);
    }
    LayerImpl& layer = layers.emplace_back(*this, type, outputCount.value_or(kind.outputs));
    layer.inputs = std::move(members);
    for (apiv::FieldSetting const& setting : settings) {
        layer.assign(setting.field, setting.value);
    }
    return layer;
}

void NetworkImpl::mark(TensorImpl& tensor, bool forShapes) {
    if (tensor.producer == nullptr) {
        fail("the input '", tensor.name, "' cannot be an output too; mark an identity layer's output instead");
    }
    if (forShapes && hasImplicitBatchDimension()) {
        fail("a shape output needs a network that was created with kEXPLICIT_BATCH");
    }
    if (!tensor.isNetworkOutput()) {
        outputs.push_back(&tensor);
    }
    (forShapes ? tensor.isShapeOutput : tensor.isOutput) = true;
    if (tensor.type) {
        noteNewType(tensor);
    }
}

Lowered NetworkImpl::preview(TensorImpl const& tensor) const {
    if (!mPreview) {
        mPreview = std::make_unique<Lowering>(*this, nullptr);
    }
    try {
        return mPreview->top().get(tensor);
    } catch (...) {
        mPreview.reset();
        throw;
    }
}

void NetworkImpl::forgetPreview() { mPreview.reset(); }

void NetworkImpl::noteChange(TensorImpl const& tensor) {
    if (mPreview && mPreview->hasLowered(tensor)) {
        forgetPreview();
    }
}

void NetworkImpl::noteNewType(TensorImpl const& tensor) {
    if (tensor.producer == nullptr || tensor.producer->givesWantedType()) {
        noteChange(tensor);
    }
}

void NetworkImpl::setName(char const* newName) noexcept {
    mErrors.succeeds([&] { name = required(newName, "the name"); });
}

ITensor* NetworkImpl::addInput(char const* inputName, DataType type, Dims dims) noexcept {
    return mErrors.orNull([&] { return &makeInput(required(inputName, "the name"), type, dims); });
}

bool NetworkImpl::markOutput(ITensor& tensor, bool forShapes) noexcept {
    return mErrors.succeeds([&] { mark(member(&tensor), forShapes); });
}

bool NetworkImpl::unmarkOutput(ITensor& tensor, bool forShapes) noexcept {
    return mErrors.succeeds([&] {
        TensorImpl& output = member(&tensor);
        if (!std::exchange(forShapes ? output.isShapeOutput : output.isOutput, false)) {
            fail("tensor '", output.name, "' is not marked so");
        }
        if (!output.isNetworkOutput()) {
            std::erase(outputs, &output);
        }
        noteNewType(output);
    });
}

void NetworkImpl::removeTensor(ITensor& tensor) noexcept {
    mErrors.succeeds([&] {
        TensorImpl* const removed = &member(&tensor);
        if (removed->producer != nullptr) {
            fail("tensor '", removed->name, "' is an output of ", removed->producer->label());
        }
        for (LayerImpl const& layer : layers) {
            if (std::ranges::count(layer.inputs, removed) > 0) {
                fail("tensor '", removed->name, "' is an input of ", layer.label());
            }
        }
        std::erase(inputs, removed);
        std::erase(debugTensors, removed);
        forgetPreview();
    });
}

bool NetworkImpl::setWeightsName(Weights weights, char const* weightsName) noexcept {
    return mErrors.succeeds([&] {
        std::string const wanted = required(weightsName, "the name");
        std::pair const key(weights.values, weights.count);
        if (weights.count <= 0 ||
            std::ranges::none_of(layers, [&](LayerImpl const& layer) { return layer.uses(weights); })) {
            fail("no layer uses the weights that are to be named '", wanted, "'");
        }
        if (std::ranges::any_of(weightNames,
                                [&](auto const& other) { return other.second == wanted && other.first != key; })) {
            fail("other weights are already named '", wanted, "'");
        }
        weightNames[key] = wanted;
    });
}

ITensor* NetworkImpl::getInput(int32_t index) const noexcept {
    return mErrors.orNull([&] { return inputs[checkedIndex(index, inputs.size(), "input")]; });
}

ITensor* NetworkImpl::getOutput(int32_t index) const noexcept {
    return mErrors.orNull([&] { return outputs[checkedIndex(index, outputs.size(), "output")]; });
}

ILayer* NetworkImpl::getLayer(int32_t index) const noexcept {
    return mErrors.orNull([&] { return &layers[checkedIndex(index, layers.size(), "layer")].view(); });
}

ILayer* NetworkImpl::addLayer(LayerType type, ITensor* const* given, int32_t count, apiv::FieldSetting const* settings,
                              size_t settingCount) noexcept {
    return mErrors.orNull([&] { return &makeLayer(type, listOf(given, count), {settings, settingCount}).view(); });
}

IPluginV2Layer* NetworkImpl::addPluginV2(ITensor* const* given, int32_t count, IPluginV2& plugin) noexcept {
    return mErrors.orNull([&] {
        PluginPtr clone = cloneOf(plugin);
        LayerImpl& layer = makeLayer(LayerType::kPLUGIN_V2, listOf(given, count), {}, outputCountOf(*clone));
        layer.pluginNumber = plugins.size();
        plugins.push_back(std::move(clone));
        return static_cast<IPluginV2Layer*>(&layer.view());
    });
}

ILoop* NetworkImpl::addLoop() noexcept {
    return mErrors.orNull([&] { return &mLoops.emplace_back(*this, mLoops.size()); });
}

IIfConditional* NetworkImpl::addIfConditional() noexcept {
    return mErrors.orNull([&] { return &mConditionals.emplace_back(*this, mConditionals.size()); });
}

#ifdef KILN_TENSORRT_10
IPluginV3Layer* NetworkImpl::addPluginV3(ITensor* const* given, int32_t count, ITensor* const* shapeInputs,
                                         int32_t shapeCount, IPluginV3& plugin) noexcept {
    return mErrors.orNull([&] {
        std::vector<ITensor*> all;
        for (Span<ITensor*> const list : {listOf(given, count), listOf(shapeInputs, shapeCount)}) {
            all.insert(all.end(), list.begin(), list.end());
        }
        PluginPtr clone = V3Plugin::cloning(plugin);
        LayerImpl& layer = makeLayer(LayerType::kPLUGIN_V3, all, {}, outputCountOf(*clone));
        layer.pluginNumber = plugins.size();
        char const* const metadata = V3Plugin::from(*clone)->metadata();
        layer.metadata = metadata != nullptr ? metadata : "";
        layer.shapeInputCount = static_cast<size_t>(shapeCount);
        plugins.push_back(std::move(clone));
        return static_cast<IPluginV3Layer*>(&layer.view());
    });
}

bool NetworkImpl::markDebug(ITensor& tensor) noexcept {
    return mErrors.succeeds([&] {
        if (!isDebugTensor(tensor)) {
            debugTensors.push_back(&member(&tensor));
        }
    });
}

bool NetworkImpl::isDebugTensor(ITensor const& tensor) const noexcept {
    return std::ranges::any_of(debugTensors, [&](ITensor const* marked) { return marked == &tensor; });
}

bool NetworkImpl::markWeightsRefittable(char const* weightsName) noexcept {
    return mErrors.succeeds([&] {
        std::string const wanted = required(weightsName, "the name");
        auto const names = [&](auto const& list) {
            return std::ranges::any_of(list, [&](auto const& entry) { return entry.second == wanted; });
        };
        if (!names(weightNames) && std::ranges::none_of(importer.graphs(), names, &ImportedGraph::weightNames)) {
            fail("no weights are named '", wanted, "'");
        }
        mRefittable.insert(wanted);
    });
}
#endif

} // namespace kiln::api
