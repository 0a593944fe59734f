#pragma once

#include "core/api/network/tensor.h"

#include <deque>

namespace kiln::api {

using apiv::Field;
using apiv::FieldValue;

class Construct;
class ImportedGraph;
struct LayerKind;

/// Every type of layer: a list of inputs, and fields that its kind's rule reads.
class LayerImpl final : public apiv::VLayer {
public:
    using Gate = std::tuple<int64_t, RNNGateType, bool, Field>;

    LayerImpl(NetworkImpl& owner, LayerType layerType, size_t outputCount);

    ILayer& view() const { return *mView; }
    std::string label() const;
    /// Null for one that is not given.
    TensorImpl* input(size_t index) const { return index < inputs.size() ? inputs[index] : nullptr; }
    bool has(Field field) const { return mFields.contains(field); }
    /// As it was set, or its default. Some default axes depend on the rank of input 0.
    FieldValue valueOf(Field field, int64_t rank = 0) const;
    /// set(), which throws.
    void assign(Field field, FieldValue const& value);
    /// Its output type, or else the type given to a tensor that is no output of the network.
    std::optional<Type> wantedType(size_t output) const;
    Coding wantedCoding(size_t output) const;
    /// Whether its rule gives wantedType(). For other layers that is only how a build stores the result.
    bool givesWantedType() const;
    /// All boundary layers of its loop or conditional, or else itself alone.
    std::vector<LayerImpl const*> withItsBoundary() const;
    bool uses(Weights const& weights) const;

    LayerType getType() const noexcept override { return type; }
    void setName(char const* newName) noexcept override;
    char const* getName() const noexcept override { return name.c_str(); }
    void setMetadata(char const* newMetadata) noexcept override;
    char const* getMetadata() const noexcept override { return metadata.c_str(); }
    int32_t getNbInputs() const noexcept override { return static_cast<int32_t>(inputs.size()); }
    ITensor* getInput(int32_t index) const noexcept override;
    void setInput(int32_t index, ITensor& tensor) noexcept override;
    int32_t getNbOutputs() const noexcept override;
    ITensor* getOutput(int32_t index) const noexcept override;
    void setPrecision(DataType const* newType) noexcept override;
    DataType getPrecision() const noexcept override { return toDataType(precision.value_or(Type::kFloat32)); }
    bool precisionIsSet() const noexcept override { return precision.has_value(); }
    void setOutputType(int32_t index, DataType const* newType) noexcept override;
    DataType getOutputType(int32_t index) const noexcept override;
    bool outputTypeIsSet(int32_t index) const noexcept override { return outputTypes.contains(index); }
    bool set(Field field, FieldValue const& value) noexcept override;
    FieldValue get(Field field) const noexcept override;
    void setGateWeights(int32_t layer, RNNGateType gate, bool ofInput, Field field, Weights weights) noexcept override;
    Weights getGateWeights(int32_t layer, RNNGateType gate, bool ofInput, Field field) const noexcept override;
    ILoop* getLoop() const noexcept override;
    IIfConditional* getConditional() const noexcept override;
    IPluginV2* getPlugin() noexcept override;
#ifdef KILN_TENSORRT_10
    IPluginV3* getPluginV3() noexcept override;
    bool clearInput(int32_t index) noexcept override;
#endif

    NetworkImpl& network;
    LayerType const type;
    LayerKind const& kind;
    /// Its place among the network's layers.
    int32_t const number;
    std::string name;
    std::string metadata;
    std::vector<TensorImpl*> inputs;
    mutable std::deque<TensorImpl> outputs;
    std::optional<Type> precision;
    std::map<size_t, DataType> outputTypes;
    std::map<Gate, Weights> gates;
    /// For a boundary layer, its loop or conditional.
    Construct* construct = nullptr;
    /// For a layer that stands for a node of a parsed model.
    ImportedGraph const* imported = nullptr;
    /// For an identity layer that gives a parsed value a further name.
    ImportedGraph const* aliasIn = nullptr;
    /// False for a node that its type's fields cannot describe.
    bool hasFields = true;
    /// The program has set a field of a parsed layer, so its kind's rule takes the node's place.
    bool isEdited = false;
    /// For a plugin layer, its place among the network's plugins.
    size_t pluginNumber = 0;
    /// How many of the last inputs of an IPluginV3 are shape inputs.
    size_t shapeInputCount = 0;

private:
    size_t outputIndex(int32_t index) const;
    void requireFields() const;
    /// A parsed convolution has its kernel as input 1.
    bool isParsedKernel(Field field) const {
        return imported != nullptr && field == Field::kKernel && input(1) != nullptr;
    }
    void noteChange() const;
    void removeInput(size_t slot);

    std::unique_ptr<apiv::VRoot> mViewOwner;
    ILayer* mView = nullptr;
    std::map<Field, FieldValue> mFields;
    std::string mText;
    std::vector<float> mScales;
};

} // namespace kiln::api
