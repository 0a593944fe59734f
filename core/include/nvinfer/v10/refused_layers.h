// Layers that a network refuses to add. Their classes are here so that programs which mention them compile.
#pragma once

#include "layers.h"

namespace nvinfer1 {

enum class MoEActType : int32_t { kNONE = 0, kSILU = 1 };
KILN_ENUM_COUNT(MoEActType, 2);

class IMoELayer : public ILayer {
public:
    void setActivationType(MoEActType value) noexcept { set(Field::kOperation, value); }
    MoEActType getActivationType() const noexcept { return integer<MoEActType>(Field::kOperation); }
    void setQuantizationToType(DataType value) noexcept { set(Field::kType, value); }
    DataType getQuantizationToType() const noexcept { return integer<DataType>(Field::kType); }
    void setQuantizationBlockShape(Dims const& value) noexcept { set(Field::kBlockShape, value); }
    Dims getQuantizationBlockShape() const noexcept { return get(Field::kBlockShape).dims; }
    void setDynQOutputScaleType(DataType value) noexcept { set(Field::kSecondType, value); }
    DataType getDynQOutputScaleType() const noexcept { return integer<DataType>(Field::kSecondType); }
    void setSwigluParamLimit(float value) noexcept { set(Field::kLimit, value); }
    float getSwigluParamLimit() const noexcept { return real<float>(Field::kLimit); }
    void setSwigluParamAlpha(float value) noexcept { set(Field::kAlpha, value); }
    float getSwigluParamAlpha() const noexcept { return real<float>(Field::kAlpha); }
    void setSwigluParamBeta(float value) noexcept { set(Field::kBeta, value); }
    float getSwigluParamBeta() const noexcept { return real<float>(Field::kBeta); }
    void setSwigluParams(float limit, float alpha, float beta) noexcept {
        setSwigluParamLimit(limit);
        setSwigluParamAlpha(alpha);
        setSwigluParamBeta(beta);
    }
    void setGatedWeights(ITensor& gate, ITensor& up, ITensor& down, MoEActType activation) noexcept {
        setInput(3, gate);
        setInput(4, up);
        setInput(5, down);
        setActivationType(activation);
    }
    void setGatedBiases(ITensor& gate, ITensor& up, ITensor& down) noexcept {
        setInput(6, gate);
        setInput(7, up);
        setInput(8, down);
    }
    void setQuantizationStatic(ITensor& scale, DataType type) noexcept {
        setInput(9, scale);
        setQuantizationToType(type);
    }
    void setQuantizationDynamicDblQ(ITensor& scale, DataType type, Dims const& block, DataType scaleType) noexcept {
        setQuantizationStatic(scale, type);
        setQuantizationBlockShape(block);
        setDynQOutputScaleType(scaleType);
    }
};

enum class CollectiveOperation : int32_t {
    kALL_REDUCE = 0,
    kALL_GATHER = 1,
    kBROADCAST = 2,
    kREDUCE = 3,
    kREDUCE_SCATTER = 4,
    kALL_TO_ALL = 5,
    kGATHER = 6,
    kSCATTER = 7
};
KILN_ENUM_COUNT(CollectiveOperation, 8);

class IDistCollectiveLayer : public ILayer {};

} // namespace nvinfer1
