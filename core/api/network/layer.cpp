#include "core/api/network/kinds.h"
#include "core/api/network/network.h"
#ifdef KILN_TENSORRT_10
#include "core/api/v10/v3_plugin.h"
#endif

#include <algorithm>

namespace kiln::api {

LayerImpl::LayerImpl(NetworkImpl& owner, LayerType layerType, size_t outputCount)
    : network(owner), type(layerType), kind(kindOf(layerType)), number(owner.getNbLayers()),
      name(text("(Unnamed Layer* ", number, ") [", kind.name, "]")) {
    mViewOwner.reset(kind.makeView(*this, mView));
    for (size_t index = 0; index < outputCount; ++index) {
        outputs.emplace_back(network, this, text(name, "_output", outputCount > 1 ? text("_", index) : ""));
    }
}

std::string LayerImpl::label() const { return text("layer '", name, "' (", kind.name, ")"); }

void LayerImpl::noteChange() const {
    for (TensorImpl const& output : outputs) {
        network.noteChange(output);
    }
    if (construct != nullptr) {
        network.forgetPreview();
    }
}

void LayerImpl::requireFields() const {
    if (!hasFields) {
        fail(label(), " comes from a parser and only resembles its type, so it has no settings to read or change");
    }
}

size_t LayerImpl::outputIndex(int32_t index) const { return checkedIndex(index, getNbOutputs(), "output"); }

FieldValue LayerImpl::valueOf(Field field, int64_t rank) const {
    auto const found = mFields.find(field);
    return found != mFields.end() ? found->second : defaultOf(*this, field, rank);
}

void LayerImpl::assign(Field field, FieldValue const& value) {
    requireFields();
    checkField(type, field, value);
    if (isParsedKernel(field)) {
        inputs.resize(1);
    }
    // A normalization keeps its statistics in FP32, whatever its compute precision.
    isEdited = isEdited || (imported != nullptr && (type != LayerType::kNORMALIZATION || field != Field::kType));
    FieldValue& stored = mFields[field] = value;
    if (field == Field::kText) {
        mText = value.text;
        stored.text = mText.c_str();
    } else if (field == Field::kScales) {
        auto const* const scales = static_cast<float const*>(value.weights.values);
        mScales.assign(scales, scales + value.weights.count);
        stored.weights.values = mScales.data();
    }
    if (type == LayerType::kRESIZE && (field == Field::kScales || field == Field::kDimensions)) {
        mFields.erase(field == Field::kScales ? Field::kDimensions : Field::kScales);
    }
    if (type == LayerType::kFILL) {
        for (auto const& [real, wide] :
             {std::pair{Field::kAlpha, Field::kWideAlpha}, {Field::kBeta, Field::kWideBeta}}) {
            if (field == real || field == wide) {
                mFields.erase(field == real ? wide : real);
                mFields[Field::kMode] = field == wide;
            }
        }
    }
    if (std::optional<size_t> const slot = inputFor(type, field)) {
        removeInput(*slot);
    }
    noteChange();
}

void LayerImpl::removeInput(size_t slot) {
    if (slot < inputs.size()) {
        inputs[slot] = nullptr;
        while (!inputs.empty() && inputs.back() == nullptr) {
            inputs.pop_back();
        }
    }
}

std::optional<Type> LayerImpl::wantedType(size_t output) const {
    if (auto const found = outputTypes.find(output); found != outputTypes.end()) {
        return heldType(found->second);
    }
    return outputs[output].isOutput ? std::nullopt : outputs[output].type;
}

Coding LayerImpl::wantedCoding(size_t output) const {
    auto const found = outputTypes.find(output);
    return found != outputTypes.end() ? codingOf(found->second)
           : outputs[output].isOutput ? Coding::kPlain
                                      : outputs[output].coding;
}

bool LayerImpl::givesWantedType() const {
    return imported == nullptr &&
           (type == LayerType::kIDENTITY || type == LayerType::kFILL || type == LayerType::kQUANTIZE);
}

std::vector<LayerImpl const*> LayerImpl::withItsBoundary() const {
    return construct != nullptr ? construct->boundary : std::vector{this};
}

bool LayerImpl::uses(Weights const& weights) const {
    auto const isSame = [&](Weights const& own) { return own.values == weights.values && own.count == weights.count; };
    return std::ranges::any_of(mFields, [&](auto const& field) { return isSame(field.second.weights); }) ||
           std::ranges::any_of(gates, [&](auto const& gate) { return isSame(gate.second); });
}

bool LayerImpl::set(Field field, FieldValue const& value) noexcept {
    return network.errors().succeeds([&] { assign(field, value); }, ErrorCode::kINVALID_ARGUMENT, name.c_str());
}

FieldValue LayerImpl::get(Field field) const noexcept {
    auto const read = [&] {
        requireFields();
        if (isParsedKernel(field) && inputs[1]->producer != nullptr) {
            return inputs[1]->producer->valueOf(Field::kConstant);
        }
        if (std::optional<size_t> const slot = inputFor(type, field); slot && input(*slot) != nullptr) {
            FieldValue superseded;
            superseded.integer = -1;
            superseded.real = -1;
            return superseded;
        }
        bool const needsRank = !has(field) && (field == Field::kAxis || field == Field::kAxes);
        return valueOf(field, needsRank ? inputs.at(0)->getDimensions().nbDims : 0);
    };
    return network.errors().valueOr(FieldValue(), read, ErrorCode::kINVALID_ARGUMENT, name.c_str());
}

void LayerImpl::setName(char const* newName) noexcept {
    network.errors().succeeds([&] { name = required(newName, "the name"); });
}

void LayerImpl::setMetadata(char const* newMetadata) noexcept {
    network.errors().succeeds([&] { metadata = required(newMetadata, "the metadata"); });
}

ITensor* LayerImpl::getInput(int32_t index) const noexcept {
    return network.errors().orNull([&] { return inputs[checkedIndex(index, inputs.size(), "input")]; });
}

void LayerImpl::setInput(int32_t index, ITensor& tensor) noexcept {
    network.errors().succeeds([&] {
        size_t const limit = imported != nullptr ? inputs.size() : std::max(kind.mostInputs, inputs.size());
        size_t const slot = checkedIndex(index, limit, "input");
        TensorImpl& member = network.member(&tensor);
        inputs.resize(std::max(inputs.size(), slot + 1));
        inputs[slot] = &member;
        noteChange();
    });
}

int32_t LayerImpl::getNbOutputs() const noexcept {
#ifdef KILN_TENSORRT_10
    return static_cast<int32_t>(outputs.size());
#else
    bool const lacksCell = type == LayerType::kRNN_V2 &&
                           static_cast<RNNOperation>(valueOf(Field::kOperation).integer) != RNNOperation::kLSTM;
    return static_cast<int32_t>(outputs.size()) - (lacksCell ? 1 : 0);
#endif
}

ITensor* LayerImpl::getOutput(int32_t index) const noexcept {
    return network.errors().orNull([&] { return &outputs[outputIndex(index)]; });
}

void LayerImpl::setPrecision(DataType const* newType) noexcept {
    network.errors().succeeds([&] {
        network.requireWeakTypes();
        precision = newType != nullptr ? std::optional(heldType(*newType)) : std::nullopt;
    });
}

void LayerImpl::setOutputType(int32_t index, DataType const* newType) noexcept {
    network.errors().succeeds([&] {
        network.requireWeakTypes();
        if (newType != nullptr) {
            outputTypes.insert_or_assign(outputIndex(index), toDataType(heldType(*newType), codingOf(*newType)));
        } else {
            outputTypes.erase(outputIndex(index));
        }
        network.noteNewType(outputs[outputIndex(index)]);
    });
}

DataType LayerImpl::getOutputType(int32_t index) const noexcept {
    return network.errors().valueOr(DataType::kFLOAT, [&] {
        return outputTypeIsSet(index) ? outputTypes.at(index) : outputs[outputIndex(index)].getType();
    });
}

void LayerImpl::setGateWeights(int32_t layer, RNNGateType gate, bool ofInput, Field field, Weights weights) noexcept {
    network.errors().succeeds([&] {
        checkWeights(weights);
        gates[{layer, checkedEnum(gate, "gate"), ofInput, field}] = weights;
        noteChange();
    });
}

Weights LayerImpl::getGateWeights(int32_t layer, RNNGateType gate, bool ofInput, Field field) const noexcept {
    auto const found = gates.find({layer, gate, ofInput, field});
    return found != gates.end() ? found->second : FieldValue().weights;
}

ILoop* LayerImpl::getLoop() const noexcept { return dynamic_cast<LoopImpl*>(construct); }
IIfConditional* LayerImpl::getConditional() const noexcept { return dynamic_cast<ConditionalImpl*>(construct); }

IPluginV2* LayerImpl::getPlugin() noexcept {
    return network.errors().orNull([&] { return network.plugins.at(pluginNumber).get(); });
}

#ifdef KILN_TENSORRT_10
IPluginV3* LayerImpl::getPluginV3() noexcept {
    return network.errors().orNull([&] { return &V3Plugin::from(*network.plugins.at(pluginNumber))->wrapped(); });
}

bool LayerImpl::clearInput(int32_t index) noexcept {
    return network.errors().succeeds([&] {
        removeInput(checkedIndex(index, kind.mostInputs, "input"));
        noteChange();
    });
}
#endif

} // namespace kiln::api
