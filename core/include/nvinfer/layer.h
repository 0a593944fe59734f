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

#ifdef KILN_TENSORRT_10
enum class LayerType : int32_t {
    kCONVOLUTION = 0,
    kCAST = 1,
    kACTIVATION = 2,
    kPOOLING = 3,
    kLRN = 4,
    kSCALE = 5,
    kSOFTMAX = 6,
    kDECONVOLUTION = 7,
    kCONCATENATION = 8,
    kELEMENTWISE = 9,
    kPLUGIN = 10,
    kUNARY = 11,
    kPADDING = 12,
    kSHUFFLE = 13,
    kREDUCE = 14,
    kTOPK = 15,
    kGATHER = 16,
    kMATRIX_MULTIPLY = 17,
    kRAGGED_SOFTMAX = 18,
    kCONSTANT = 19,
    kIDENTITY = 20,
    kPLUGIN_V2 = 21,
    kSLICE = 22,
    kSHAPE = 23,
    kPARAMETRIC_RELU = 24,
    kRESIZE = 25,
    kTRIP_LIMIT = 26,
    kRECURRENCE = 27,
    kITERATOR = 28,
    kLOOP_OUTPUT = 29,
    kSELECT = 30,
    kFILL = 31,
    kQUANTIZE = 32,
    kDEQUANTIZE = 33,
    kCONDITION = 34,
    kCONDITIONAL_INPUT = 35,
    kCONDITIONAL_OUTPUT = 36,
    kSCATTER = 37,
    kEINSUM = 38,
    kASSERTION = 39,
    kONE_HOT = 40,
    kNON_ZERO = 41,
    kGRID_SAMPLE = 42,
    kNMS = 43,
    kREVERSE_SEQUENCE = 44,
    kNORMALIZATION = 45,
    kPLUGIN_V3 = 46,
    kSQUEEZE = 47,
    kUNSQUEEZE = 48,
    kCUMULATIVE = 49,
    kDYNAMIC_QUANTIZE = 50,
    kATTENTION_INPUT = 51,
    kATTENTION_OUTPUT = 52,
    kROTARY_EMBEDDING = 53,
    kKVCACHE_UPDATE = 54,
    kMOE = 55,
    kDIST_COLLECTIVE = 56
};
KILN_ENUM_COUNT(LayerType, 57);
#else
enum class LayerType : int32_t {
    kCONVOLUTION = 0,
    kFULLY_CONNECTED = 1,
    kACTIVATION = 2,
    kPOOLING = 3,
    kLRN = 4,
    kSCALE = 5,
    kSOFTMAX = 6,
    kDECONVOLUTION = 7,
    kCONCATENATION = 8,
    kELEMENTWISE = 9,
    kPLUGIN = 10,
    kUNARY = 11,
    kPADDING = 12,
    kSHUFFLE = 13,
    kREDUCE = 14,
    kTOPK = 15,
    kGATHER = 16,
    kMATRIX_MULTIPLY = 17,
    kRAGGED_SOFTMAX = 18,
    kCONSTANT = 19,
    kRNN_V2 = 20,
    kIDENTITY = 21,
    kPLUGIN_V2 = 22,
    kSLICE = 23,
    kSHAPE = 24,
    kPARAMETRIC_RELU = 25,
    kRESIZE = 26,
    kTRIP_LIMIT = 27,
    kRECURRENCE = 28,
    kITERATOR = 29,
    kLOOP_OUTPUT = 30,
    kSELECT = 31,
    kFILL = 32,
    kQUANTIZE = 33,
    kDEQUANTIZE = 34,
    kCONDITION = 35,
    kCONDITIONAL_INPUT = 36,
    kCONDITIONAL_OUTPUT = 37,
    kSCATTER = 38,
    kEINSUM = 39,
    kASSERTION = 40,
    kONE_HOT = 41,
    kNON_ZERO = 42,
    kGRID_SAMPLE = 43,
    kNMS = 44,
    kREVERSE_SEQUENCE = 45,
    kNORMALIZATION = 46,
    kCAST = 47,
};
KILN_ENUM_COUNT(LayerType, 48);
#endif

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
