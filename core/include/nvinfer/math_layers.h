// Layers that compute. Operands of one layer have the same rank, and an axis of length 1 broadcasts.
// A mask of axes has bit i for axis i.
#pragma once

#include "layer.h"

namespace nvinfer1 {

enum class ActivationType : int32_t {
    kRELU = 0,
    kSIGMOID = 1,
    kTANH = 2,
    kLEAKY_RELU = 3,
    kELU = 4,
    kSELU = 5,
    kSOFTSIGN = 6,
    kSOFTPLUS = 7,
    kCLIP = 8,
    kHARD_SIGMOID = 9,
    kSCALED_TANH = 10,
    kTHRESHOLDED_RELU = 11,
#ifdef KILN_TENSORRT_10
    kGELU_ERF = 12,
    kGELU_TANH = 13,
#endif
};
KILN_ENUM_COUNT(ActivationType, KILN_BY_VERSION(12, 14));

/// Until they are set, alpha and beta are the defaults of the ONNX operator of that name.
class KILN_VERSIONED IActivationLayer : public ILayer {
public:
    void setActivationType(ActivationType value) noexcept { set(Field::kOperation, value); }
    ActivationType getActivationType() const noexcept { return integer<ActivationType>(Field::kOperation); }
    void setAlpha(float value) noexcept { set(Field::kAlpha, value); }
    float getAlpha() const noexcept { return real<float>(Field::kAlpha); }
    void setBeta(float value) noexcept { set(Field::kBeta, value); }
    float getBeta() const noexcept { return real<float>(Field::kBeta); }
};

/// Input 1 holds the slopes for negative elements.
class KILN_VERSIONED IParametricReLULayer : public ILayer {};

enum class UnaryOperation : int32_t {
    kEXP = 0,
    kLOG = 1,
    kSQRT = 2,
    kRECIP = 3,
    kABS = 4,
    kNEG = 5,
    kSIN = 6,
    kCOS = 7,
    kTAN = 8,
    kSINH = 9,
    kCOSH = 10,
    kASIN = 11,
    kACOS = 12,
    kATAN = 13,
    kASINH = 14,
    kACOSH = 15,
    kATANH = 16,
    kCEIL = 17,
    kFLOOR = 18,
    kERF = 19,
    kNOT = 20,
    kSIGN = 21,
    kROUND = 22,
    kISINF = 23,
#ifdef KILN_TENSORRT_10
    kISNAN = 24,
#endif
};
KILN_ENUM_COUNT(UnaryOperation, KILN_BY_VERSION(24, 25));

class KILN_VERSIONED IUnaryLayer : public ILayer {
public:
    void setOperation(UnaryOperation value) noexcept { set(Field::kOperation, value); }
    UnaryOperation getOperation() const noexcept { return integer<UnaryOperation>(Field::kOperation); }
};

enum class ElementWiseOperation : int32_t {
    kSUM = 0,
    kPROD = 1,
    kMAX = 2,
    kMIN = 3,
    kSUB = 4,
    kDIV = 5,
    kPOW = 6,
    kFLOOR_DIV = 7,
    kAND = 8,
    kOR = 9,
    kXOR = 10,
    kEQUAL = 11,
    kGREATER = 12,
    kLESS = 13,
};
KILN_ENUM_COUNT(ElementWiseOperation, 14);

class KILN_VERSIONED IElementWiseLayer : public ILayer {
public:
    void setOperation(ElementWiseOperation value) noexcept { set(Field::kOperation, value); }
    ElementWiseOperation getOperation() const noexcept { return integer<ElementWiseOperation>(Field::kOperation); }
};

class KILN_VERSIONED ISelectLayer : public ILayer {};

/// One value for all, for each channel, or for each element from the channel axis on.
enum class ScaleMode : int32_t { kUNIFORM = 0, kCHANNEL = 1, kELEMENTWISE = 2 };
KILN_ENUM_COUNT(ScaleMode, 3);

/// (x * scale + shift) ^ power. Empty weights are left out.
class KILN_VERSIONED IScaleLayer : public ILayer {
public:
    void setMode(ScaleMode value) noexcept { set(Field::kMode, value); }
    ScaleMode getMode() const noexcept { return integer<ScaleMode>(Field::kMode); }
    void setScale(Weights value) noexcept { set(Field::kScale, value); }
    Weights getScale() const noexcept { return get(Field::kScale).weights; }
    void setShift(Weights value) noexcept { set(Field::kShift, value); }
    Weights getShift() const noexcept { return get(Field::kShift).weights; }
    void setPower(Weights value) noexcept { set(Field::kPower, value); }
    Weights getPower() const noexcept { return get(Field::kPower).weights; }
    void setChannelAxis(int32_t value) noexcept { set(Field::kAxis, value); }
    int32_t getChannelAxis() const noexcept { return integer<int32_t>(Field::kAxis); }
};

/// Converts when its output is given another type.
class KILN_VERSIONED IIdentityLayer : public ILayer {};

namespace apiv {
class VCastLayer : public VRoot {
public:
    virtual void setToType(DataType type) noexcept = 0;
    virtual DataType getToType() const noexcept = 0;
};

class VNormalizationLayer : public VRoot {
public:
    virtual void setEpsilon(float epsilon) noexcept = 0;
    virtual float getEpsilon() const noexcept = 0;
    virtual void setAxes(uint32_t axes) noexcept = 0;
    virtual uint32_t getAxes() const noexcept = 0;
    virtual void setNbGroups(KILN_LENGTH groups) noexcept = 0;
    virtual KILN_LENGTH getNbGroups() const noexcept = 0;
    virtual void setComputePrecision(DataType type) noexcept = 0;
    virtual DataType getComputePrecision() const noexcept = 0;
};
} // namespace apiv

class KILN_VERSIONED ICastLayer : public ILayer {
public:
    void setToType(DataType type) noexcept { mImpl->setToType(type); }
    DataType getToType() const noexcept { return mImpl->getToType(); }

protected:
    apiv::VCastLayer* mImpl = nullptr;
};

/// (x - mean) / sqrt(variance + epsilon) * input 1 + input 2.
class KILN_VERSIONED INormalizationLayer : public ILayer {
public:
    void setEpsilon(float epsilon) noexcept { mImpl->setEpsilon(epsilon); }
    float getEpsilon() const noexcept { return mImpl->getEpsilon(); }
    void setAxes(uint32_t axes) noexcept { mImpl->setAxes(axes); }
    uint32_t getAxes() const noexcept { return mImpl->getAxes(); }
    /// With more than one, axis 1 is split into groups that each have their own statistics.
    void setNbGroups(KILN_LENGTH groups) noexcept { mImpl->setNbGroups(groups); }
    KILN_LENGTH getNbGroups() const noexcept { return mImpl->getNbGroups(); }
    /// The least precision of the statistics. Kiln always keeps them in FP32.
    void setComputePrecision(DataType type) noexcept { mImpl->setComputePrecision(type); }
    DataType getComputePrecision() const noexcept { return mImpl->getComputePrecision(); }
#ifdef KILN_TENSORRT_10
    /// Both versions take a gain and a bias for each group or for each channel.
    bool isV2() const noexcept { return integer<bool>(Field::kIsV2); }
#endif

protected:
    apiv::VNormalizationLayer* mImpl = nullptr;
};

/// Input 1 is the scale: one, or one for each position on the axis. Optional input 2 is the zero point.
class KILN_VERSIONED IQuantizeLayer : public ILayer {
public:
    void setAxis(int32_t value) noexcept { set(Field::kAxis, value); }
    int32_t getAxis() const noexcept { return integer<int32_t>(Field::kAxis); }
#ifdef KILN_TENSORRT_10
    void setToType(DataType value) noexcept { set(Field::kType, value); }
    DataType getToType() const noexcept { return integer<DataType>(Field::kType); }
    /// The shape of a scale with the input's rank tells the blocks too; where both are given, they must agree.
    bool setBlockShape(Dims const& value) noexcept { return set(Field::kBlockShape, value); }
    Dims getBlockShape() const noexcept { return get(Field::kBlockShape).dims; }
#endif
};

/// Its inputs are as IQuantizeLayer's.
class KILN_VERSIONED IDequantizeLayer : public ILayer {
public:
    void setAxis(int32_t value) noexcept { set(Field::kAxis, value); }
    int32_t getAxis() const noexcept { return integer<int32_t>(Field::kAxis); }
#ifdef KILN_TENSORRT_10
    void setToType(DataType value) noexcept { set(Field::kType, value); }
    DataType getToType() const noexcept { return integer<DataType>(Field::kType); }
    bool setBlockShape(Dims const& value) noexcept { return set(Field::kBlockShape, value); }
    Dims getBlockShape() const noexcept { return get(Field::kBlockShape).dims; }
#endif
};

#ifndef KILN_TENSORRT_10
/// [..., C, H, W] to [..., K, 1, 1]. The kernel, or the optional input 1, is [K, C * H * W].
class KILN_VERSIONED IFullyConnectedLayer : public ILayer {
public:
    void setNbOutputChannels(int32_t value) noexcept { set(Field::kCount, value); }
    int32_t getNbOutputChannels() const noexcept { return integer<int32_t>(Field::kCount); }
    void setKernelWeights(Weights value) noexcept { set(Field::kKernel, value); }
    Weights getKernelWeights() const noexcept { return get(Field::kKernel).weights; }
    void setBiasWeights(Weights value) noexcept { set(Field::kBias, value); }
    Weights getBiasWeights() const noexcept { return get(Field::kBias).weights; }
};
#endif

/// kVECTOR takes the last axis as a vector, and leaves its row or column out of the result.
enum class MatrixOperation : int32_t { kNONE = 0, kTRANSPOSE = 1, kVECTOR = 2 };
KILN_ENUM_COUNT(MatrixOperation, 3);

class KILN_VERSIONED IMatrixMultiplyLayer : public ILayer {
public:
    void setOperation(int32_t input, MatrixOperation value) noexcept { set(fieldOf(input), value); }
    MatrixOperation getOperation(int32_t input) const noexcept { return integer<MatrixOperation>(fieldOf(input)); }

private:
    static Field fieldOf(int32_t input) noexcept {
        return input == 0 ? Field::kOperation : input == 1 ? Field::kSecondOperation : static_cast<Field>(-1);
    }
};

class KILN_VERSIONED IEinsumLayer : public ILayer {
public:
    bool setEquation(char const* equation) noexcept { return set(Field::kText, equation); }
    char const* getEquation() const noexcept { return get(Field::kText).text; }
};

enum class ReduceOperation : int32_t {
    kSUM = 0,
    kPROD = 1,
    kMAX = 2,
    kMIN = 3,
    kAVG = 4,
#ifdef KILN_TENSORRT_10
    kNONE = 5,
#endif
};
KILN_ENUM_COUNT(ReduceOperation, KILN_BY_VERSION(5, 6));

class KILN_VERSIONED IReduceLayer : public ILayer {
public:
    void setOperation(ReduceOperation value) noexcept { set(Field::kOperation, value); }
    ReduceOperation getOperation() const noexcept { return integer<ReduceOperation>(Field::kOperation); }
    void setReduceAxes(uint32_t value) noexcept { set(Field::kAxes, value); }
    uint32_t getReduceAxes() const noexcept { return integer<uint32_t>(Field::kAxes); }
    void setKeepDimensions(bool value) noexcept { set(Field::kKeepsDimensions, value); }
    bool getKeepDimensions() const noexcept { return integer<bool>(Field::kKeepsDimensions); }
};

/// The mask has one axis.
class KILN_VERSIONED ISoftMaxLayer : public ILayer {
public:
    void setAxes(uint32_t value) noexcept { set(Field::kAxes, value); }
    uint32_t getAxes() const noexcept { return integer<uint32_t>(Field::kAxes); }
};

/// A softmax over the first elements of each row, as many as input 1 says. The rest are zero.
class KILN_VERSIONED IRaggedSoftMaxLayer : public ILayer {};

} // namespace nvinfer1
