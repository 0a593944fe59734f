// The layers that came with TensorRT 10 and 11.
#pragma once

#include "../layer.h"

namespace nvinfer1 {

class IPluginV3Layer : public ILayer {
public:
    /// The network's own clone.
    IPluginV3& getPlugin() noexcept { return *mLayer->getPluginV3(); }
};

/// Removes the axes of length 1 that the constant input 1 lists.
class ISqueezeLayer : public ILayer {};

/// The constant input 1 lists the new axes, as those of the result.
class IUnsqueezeLayer : public ILayer {};

enum class CumulativeOperation : int32_t { kSUM = 0 };
KILN_ENUM_COUNT(CumulativeOperation, 1);

/// Running sums along the axis that the constant input 1 names.
class ICumulativeLayer : public ILayer {
public:
    bool setOperation(CumulativeOperation value) noexcept { return set(Field::kOperation, value); }
    CumulativeOperation getOperation() const noexcept { return integer<CumulativeOperation>(Field::kOperation); }
    void setExclusive(bool value) noexcept { set(Field::kExclusive, value); }
    bool getExclusive() const noexcept { return integer<bool>(Field::kExclusive); }
    void setReverse(bool value) noexcept { set(Field::kReverse, value); }
    bool getReverse() const noexcept { return integer<bool>(Field::kReverse); }
};

/// Rotates pairs of [batch, heads, positions, width]. Inputs 1 and 2 are the cosines and the sines: [batch, positions,
/// pairs], or tables whose rows the optional input 3, [batch, positions], picks.
class IRotaryEmbeddingLayer : public ILayer {
public:
    /// A pair is two neighbours, or else one element from each half.
    void setInterleaved(bool value) noexcept { set(Field::kInterleaved, value); }
    bool getInterleaved() const noexcept { return integer<bool>(Field::kInterleaved); }
    /// How much of the width is rotated; 0 for all.
    bool setRotaryEmbeddingDim(int32_t value) noexcept { return set(Field::kCount, value); }
    int32_t getRotaryEmbeddingDim() const noexcept { return integer<int32_t>(Field::kCount); }
};

enum class AttentionNormalizationOp : int32_t { kNONE = 0, kSOFTMAX = 1 };
KILN_ENUM_COUNT(AttentionNormalizationOp, 2);

/// Whether the first query is lined up with the first key, or the last with the last.
enum class CausalMaskKind : int32_t { kNONE = 0, kUPPER_LEFT = 1, kLOWER_RIGHT = 2 };
KILN_ENUM_COUNT(CausalMaskKind, 3);

/// kPACKED_NHD is [tokens, heads, width], with running totals from 0 as its lengths.
enum class AttentionIOForm : int32_t { kPADDED_BHND = 0, kPACKED_NHD = 1 };
KILN_ENUM_COUNT(AttentionIOForm, 2);

class IAttentionBoundaryLayer : public ILayer {
public:
    IAttention* getAttention() const noexcept { return mAttention; }

protected:
    IAttention* mAttention = nullptr;
};

/// In Kiln this one layer is the whole attention, and has its output.
class IAttentionInputLayer : public IAttentionBoundaryLayer {
    friend class IAttention;

    ITensor* optional(int32_t index) const noexcept { return index < getNbInputs() ? getInput(index) : nullptr; }
    bool replace(int32_t index, ITensor* tensor) noexcept {
        return tensor == nullptr ? mLayer->clearInput(index) : (setInput(index, *tensor), optional(index) == tensor);
    }
};

class IAttentionOutputLayer : public IAttentionBoundaryLayer {};

/// softmax(query . key + mask) . value, each [batch, heads, positions, width]. Nothing is scaled. Keys and values may
/// have fewer heads. Where a mask is bool, true lets a key be seen.
class IAttention : public INoCopy {
    using Field = apiv::Field;

public:
    bool setName(char const* name) noexcept { return mInputs.setName(name), name != nullptr; }
    char const* getName() const noexcept { return mInputs.getName(); }
    bool setMetadata(char const* metadata) noexcept { return mInputs.setMetadata(metadata), metadata != nullptr; }
    char const* getMetadata() const noexcept { return mInputs.getMetadata(); }
    bool setInput(int32_t index, ITensor& tensor) noexcept { return mInputs.replace(index, &tensor); }
    int32_t getNbInputs() const noexcept { return mInputs.getNbInputs(); }
    ITensor* getInput(int32_t index) const noexcept { return mInputs.getInput(index); }
    int32_t getNbOutputs() const noexcept { return mInputs.getNbOutputs(); }
    ITensor* getOutput(int32_t index) const noexcept { return mInputs.getOutput(index); }

    bool setMask(ITensor& mask) noexcept { return mInputs.replace(3, &mask); }
    ITensor* getMask() const noexcept { return mInputs.optional(3); }
    bool setCausal(bool is) noexcept { return setCausalKind(is ? CausalMaskKind::kUPPER_LEFT : CausalMaskKind::kNONE); }
    bool getCausal() const noexcept { return getCausalKind() != CausalMaskKind::kNONE; }
    bool setCausalKind(CausalMaskKind value) noexcept { return mInputs.set(Field::kCausality, value); }
    CausalMaskKind getCausalKind() const noexcept { return mInputs.integer<CausalMaskKind>(Field::kCausality); }
    bool setNormalizationOperation(AttentionNormalizationOp value) noexcept {
        return mInputs.set(Field::kOperation, value);
    }
    AttentionNormalizationOp getNormalizationOperation() const noexcept {
        return mInputs.integer<AttentionNormalizationOp>(Field::kOperation);
    }
    /// Kiln takes several kernels wherever it has no fused one, whatever this says.
    bool setDecomposable(bool value) noexcept { return mInputs.set(Field::kDecomposable, value); }
    bool getDecomposable() const noexcept { return mInputs.integer<bool>(Field::kDecomposable); }
    /// The probabilities are then rounded to that type, at this scale.
    bool setNormalizationQuantizeScale(ITensor& scale) noexcept { return mInputs.replace(4, &scale); }
    ITensor* getNormalizationQuantizeScale() const noexcept { return mInputs.optional(4); }
    bool setNormalizationQuantizeToType(DataType value) noexcept { return mInputs.set(Field::kType, value); }
    DataType getNormalizationQuantizeToType() const noexcept { return mInputs.integer<DataType>(Field::kType); }
    bool setNbRanks(int32_t value) noexcept { return mInputs.set(Field::kRanks, value); }
    int32_t getNbRanks() const noexcept { return mInputs.integer<int32_t>(Field::kRanks); }
    bool setQueryForm(AttentionIOForm value) noexcept { return mInputs.set(Field::kQueryForm, value); }
    AttentionIOForm getQueryForm() const noexcept { return mInputs.integer<AttentionIOForm>(Field::kQueryForm); }
    bool setKeyValueForm(AttentionIOForm value) noexcept { return mInputs.set(Field::kKeyForm, value); }
    AttentionIOForm getKeyValueForm() const noexcept { return mInputs.integer<AttentionIOForm>(Field::kKeyForm); }
    /// Of the packed form.
    bool setQueryLengths(ITensor* lengths) noexcept { return mInputs.replace(5, lengths); }
    ITensor* getQueryLengths() const noexcept { return mInputs.optional(5); }
    /// How many keys count, for each of the batch.
    bool setKeyValueLengths(ITensor* lengths) noexcept { return mInputs.replace(6, lengths); }
    ITensor* getKeyValueLengths() const noexcept { return mInputs.optional(6); }

protected:
    explicit IAttention(IAttentionInputLayer& inputs) noexcept : mInputs(inputs) {}
    ~IAttention() noexcept override = default;

private:
    IAttentionInputLayer& mInputs;
};

/// Gives the input in kFP8, and a scale for each block. The optional input 1 is the scale of scales in kFP8.
class IDynamicQuantizeLayer : public ILayer {
public:
    void setToType(DataType value) noexcept { set(Field::kType, value); }
    DataType getToType() const noexcept { return integer<DataType>(Field::kType); }
    void setScaleType(DataType value) noexcept { set(Field::kSecondType, value); }
    DataType getScaleType() const noexcept { return integer<DataType>(Field::kSecondType); }
    void setAxis(int32_t value) noexcept { set(Field::kAxis, value); }
    int32_t getAxis() const noexcept { return integer<int32_t>(Field::kAxis); }
    void setBlockSize(int32_t value) noexcept { set(Field::kCount, value); }
    int32_t getBlockSize() const noexcept { return integer<int32_t>(Field::kCount); }
    void setBlockShape(Dims const& value) noexcept { set(Field::kBlockShape, value); }
    Dims getBlockShape() const noexcept { return get(Field::kBlockShape).dims; }
};

enum class KVCacheMode : int32_t { kLINEAR = 0 };
KILN_ENUM_COUNT(KVCacheMode, 1);

/// Gives the cache, [batch, heads, positions, width], with input 1 written into it from the positions in input 2 on.
class IKVCacheUpdateLayer : public ILayer {
public:
    bool setCacheMode(KVCacheMode value) noexcept { return set(Field::kMode, value); }
    KVCacheMode getCacheMode() const noexcept { return integer<KVCacheMode>(Field::kMode); }
    bool setUpdateForm(AttentionIOForm value) noexcept { return set(Field::kKeyForm, value); }
    AttentionIOForm getUpdateForm() const noexcept { return integer<AttentionIOForm>(Field::kKeyForm); }
    bool setUpdateLengths(ITensor* lengths) noexcept {
        return lengths == nullptr ? mLayer->clearInput(3) : (setInput(3, *lengths), true);
    }
    ITensor* getUpdateLengths() const noexcept { return getNbInputs() > 3 ? getInput(3) : nullptr; }
};

} // namespace nvinfer1
