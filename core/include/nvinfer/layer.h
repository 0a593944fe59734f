// What all layers share. The typed classes are views of one VLayer, whose settings are fields.
#pragma once

#include "tensor.h"

namespace nvinfer1 {

class IIfConditional;
class ILoop;
#ifdef KILN_TENSORRT_10
class IAttention;
class IPluginV3;
#endif

/// The versions number these differently.
enum class LayerType : int32_t {
    kCONVOLUTION,
#ifdef KILN_TENSORRT_10
    kCAST,
#else
    kFULLY_CONNECTED,
#endif
    kACTIVATION,
    kPOOLING,
    kLRN,
    kSCALE,
    kSOFTMAX,
    kDECONVOLUTION,
    kCONCATENATION,
    kELEMENTWISE,
    kPLUGIN,
    kUNARY,
    kPADDING,
    kSHUFFLE,
    kREDUCE,
    kTOPK,
    kGATHER,
    kMATRIX_MULTIPLY,
    kRAGGED_SOFTMAX,
    kCONSTANT,
#ifndef KILN_TENSORRT_10
    kRNN_V2,
#endif
    kIDENTITY,
    kPLUGIN_V2,
    kSLICE,
    kSHAPE,
    kPARAMETRIC_RELU,
    kRESIZE,
    kTRIP_LIMIT,
    kRECURRENCE,
    kITERATOR,
    kLOOP_OUTPUT,
    kSELECT,
    kFILL,
    kQUANTIZE,
    kDEQUANTIZE,
    kCONDITION,
    kCONDITIONAL_INPUT,
    kCONDITIONAL_OUTPUT,
    kSCATTER,
    kEINSUM,
    kASSERTION,
    kONE_HOT,
    kNON_ZERO,
    kGRID_SAMPLE,
    kNMS,
    kREVERSE_SEQUENCE,
    kNORMALIZATION,
#ifdef KILN_TENSORRT_10
    kPLUGIN_V3,
    kSQUEEZE,
    kUNSQUEEZE,
    kCUMULATIVE,
    kDYNAMIC_QUANTIZE,
    kATTENTION_INPUT,
    kATTENTION_OUTPUT,
    kROTARY_EMBEDDING,
    kKVCACHE_UPDATE,
    kMOE,
    kDIST_COLLECTIVE,
#else
    kCAST,
#endif
};
KILN_ENUM_COUNT(LayerType, KILN_BY_VERSION(48, 57));

enum class RNNGateType : int32_t {
    kINPUT = 0,
    kOUTPUT = 1,
    kFORGET = 2,
    kUPDATE = 3,
    kRESET = 4,
    kCELL = 5,
    kHIDDEN = 6,
};
KILN_ENUM_COUNT(RNNGateType, 7);

namespace apiv {

/// Compiled into programs: append, never reorder.
enum class Field : int32_t {
    kOperation,
    kSecondOperation,
    kMode,
    kAxis,
    kSecondAxis,
    kAxes,
    kCount,
    kGroups,
    kWindow,
    kStride,
    kDilation,
    kPrePadding,
    kPostPadding,
    kKernel,
    kBias,
    kScale,
    kShift,
    kPower,
    kConstant,
    kAlpha,
    kBeta,
    kEpsilon,
    kDimensions,
    kStart,
    kFirstOrder,
    kSecondOrder,
    kScales,
    kKeepsDimensions,
    kZeroIsPlaceholder,
    kExcludesOutside,
    kAlignsCorners,
    kMapping,
    kSelector,
    kRounding,
    kReverse,
    kLength,
    kHiddenSize,
    kType,
    kText,
    kSlicedAxes,
    kWideAlpha,
    kWideBeta,
    kBlockShape,
    kSecondType,
    kExclusive,
    kIsV2,
    kCausality,
    kDecomposable,
    kQueryForm,
    kKeyForm,
    kInterleaved,
    kRanks,
    kLimit,
};

/// One member counts, which the field decides. Enums and bools are integers.
struct KILN_VERSIONED FieldValue {
    int64_t integer = 0;
    double real = 0;
    Dims dims = {-1, {}};
    Weights weights = {DataType::kFLOAT, nullptr, 0};
    char const* text = nullptr;

    FieldValue() = default;
    template <typename Integral>
    FieldValue(Integral value) noexcept : integer(static_cast<int64_t>(value)) {}
    FieldValue(float value) noexcept : real(value) {}
    FieldValue(double value) noexcept : real(value) {}
    FieldValue(Dims value) noexcept : dims(value) {}
    FieldValue(DimsHW value) noexcept : dims(value) {}
    FieldValue(Weights value) noexcept : weights(value) {}
    FieldValue(char const* value) noexcept : text(value) {}
};

class VLayer : public VRoot {
public:
    virtual LayerType getType() const noexcept = 0;
    virtual void setName(char const* name) noexcept = 0;
    virtual char const* getName() const noexcept = 0;
    virtual void setMetadata(char const* metadata) noexcept = 0;
    virtual char const* getMetadata() const noexcept = 0;
    virtual int32_t getNbInputs() const noexcept = 0;
    virtual ITensor* getInput(int32_t index) const noexcept = 0;
    virtual void setInput(int32_t index, ITensor& tensor) noexcept = 0;
    virtual int32_t getNbOutputs() const noexcept = 0;
    virtual ITensor* getOutput(int32_t index) const noexcept = 0;
    /// Null resets it, here and in setOutputType.
    virtual void setPrecision(DataType const* type) noexcept = 0;
    virtual DataType getPrecision() const noexcept = 0;
    virtual bool precisionIsSet() const noexcept = 0;
    virtual void setOutputType(int32_t index, DataType const* type) noexcept = 0;
    virtual DataType getOutputType(int32_t index) const noexcept = 0;
    virtual bool outputTypeIsSet(int32_t index) const noexcept = 0;
    /// Texts and kScales are copied.
    virtual bool set(Field field, FieldValue const& value) noexcept = 0;
    virtual FieldValue get(Field field) const noexcept = 0;
    virtual void setGateWeights(int32_t layer, RNNGateType gate, bool ofInput, Field field,
                                Weights weights) noexcept = 0;
    virtual Weights getGateWeights(int32_t layer, RNNGateType gate, bool ofInput, Field field) const noexcept = 0;
    virtual ILoop* getLoop() const noexcept = 0;
    virtual IIfConditional* getConditional() const noexcept = 0;
    virtual IPluginV2* getPlugin() noexcept = 0;
#ifdef KILN_TENSORRT_10
    virtual IPluginV3* getPluginV3() noexcept = 0;
    virtual bool clearInput(int32_t index) noexcept = 0;
#endif
};

} // namespace apiv

/// Belongs to its network. Its settings are checked when a shape is asked for, and at the build.
class ILayer : public INoCopy {
public:
    LayerType getType() const noexcept { return mLayer->getType(); }
    void setName(char const* name) noexcept { mLayer->setName(name); }
    char const* getName() const noexcept { return mLayer->getName(); }
    /// Shown by the engine inspector.
    void setMetadata(char const* metadata) noexcept { mLayer->setMetadata(metadata); }
    char const* getMetadata() const noexcept { return mLayer->getMetadata(); }

    int32_t getNbInputs() const noexcept { return mLayer->getNbInputs(); }
    ITensor* getInput(int32_t index) const noexcept { return mLayer->getInput(index); }
    /// Replaces an input, or gives one of the optional ones that the layer's class lists.
    void setInput(int32_t index, ITensor& tensor) noexcept { mLayer->setInput(index, tensor); }
    int32_t getNbOutputs() const noexcept { return mLayer->getNbOutputs(); }
    ITensor* getOutput(int32_t index) const noexcept { return mLayer->getOutput(index); }

    /// The type to compute in.
    void setPrecision(DataType type) noexcept { mLayer->setPrecision(&type); }
    void resetPrecision() noexcept { mLayer->setPrecision(nullptr); }
    DataType getPrecision() const noexcept { return mLayer->getPrecision(); }
    bool precisionIsSet() const noexcept { return mLayer->precisionIsSet(); }
    /// The type to keep a result in. That of a network output's binding is ITensor::setType.
    void setOutputType(int32_t index, DataType type) noexcept { mLayer->setOutputType(index, &type); }
    void resetOutputType(int32_t index) noexcept { mLayer->setOutputType(index, nullptr); }
    DataType getOutputType(int32_t index) const noexcept { return mLayer->getOutputType(index); }
    bool outputTypeIsSet(int32_t index) const noexcept { return mLayer->outputTypeIsSet(index); }
#ifdef KILN_TENSORRT_10
    /// An engine runs on one device, so any other number than 1 is refused.
    bool setNbRanks(int32_t value) noexcept { return set(Field::kRanks, value); }
    int32_t getNbRanks() const noexcept { return integer<int32_t>(Field::kRanks); }
#endif

protected:
    using Field = apiv::Field;

    ~ILayer() noexcept override = default;

    bool set(Field field, apiv::FieldValue const& value) noexcept { return mLayer->set(field, value); }
    apiv::FieldValue get(Field field) const noexcept { return mLayer->get(field); }
    template <typename Integral>
    KILN_VERSIONED Integral integer(Field field) const noexcept {
        return static_cast<Integral>(get(field).integer);
    }
    template <typename Real>
    KILN_VERSIONED Real real(Field field) const noexcept {
        return static_cast<Real>(get(field).real);
    }
    DimsHW getHW(Field field) const noexcept {
        Dims const dims = get(field).dims;
        return {dims.d[0], dims.d[1]};
    }

    apiv::VLayer* mLayer = nullptr;
};

} // namespace nvinfer1
