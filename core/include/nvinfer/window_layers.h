// Layers that work on images: sliding windows and resampling.
#pragma once

#include "layer.h"

namespace nvinfer1 {

/// The SAME modes work the padding out, with the odd element after (UPPER) or before (LOWER) the data.
/// The ROUND modes say whether a last, partial window counts.
enum class PaddingMode : int32_t {
    kEXPLICIT_ROUND_DOWN = 0,
    kEXPLICIT_ROUND_UP = 1,
    kSAME_UPPER = 2,
    kSAME_LOWER = 3,
    kCAFFE_ROUND_DOWN = 4,
    kCAFFE_ROUND_UP = 5,
};
KILN_ENUM_COUNT(PaddingMode, 6);

namespace impl {

/// A list has one entry for each axis of the window. Strides are 1 and paddings 0 until they are set.
class KILN_VERSIONED WindowLayer : public ILayer {
public:
    void setStride(DimsHW value) noexcept { set(Field::kStride, value); }
    DimsHW getStride() const noexcept { return getHW(Field::kStride); }
    void setStrideNd(Dims value) noexcept { set(Field::kStride, value); }
    Dims getStrideNd() const noexcept { return get(Field::kStride).dims; }
    void setPrePadding(Dims value) noexcept { set(Field::kPrePadding, value); }
    Dims getPrePadding() const noexcept { return get(Field::kPrePadding).dims; }
    void setPostPadding(Dims value) noexcept { set(Field::kPostPadding, value); }
    Dims getPostPadding() const noexcept { return get(Field::kPostPadding).dims; }
    void setPaddingMode(PaddingMode value) noexcept { set(Field::kMode, value); }
    PaddingMode getPaddingMode() const noexcept { return integer<PaddingMode>(Field::kMode); }
    void setPaddingNd(Dims value) noexcept {
        setPrePadding(value);
        setPostPadding(value);
    }
    Dims getPaddingNd() const noexcept { return getPrePadding(); }
    void setPadding(DimsHW value) noexcept { setPaddingNd(value); }
    DimsHW getPadding() const noexcept { return getHW(Field::kPrePadding); }
};

/// Optional inputs 1 and 2 stand in for the kernel and the bias.
class KILN_VERSIONED FilterLayer : public WindowLayer {
public:
    void setKernelSize(DimsHW value) noexcept { set(Field::kWindow, value); }
    DimsHW getKernelSize() const noexcept { return getHW(Field::kWindow); }
    void setKernelSizeNd(Dims value) noexcept { set(Field::kWindow, value); }
    Dims getKernelSizeNd() const noexcept { return get(Field::kWindow).dims; }
    void setDilationNd(Dims value) noexcept { set(Field::kDilation, value); }
    Dims getDilationNd() const noexcept { return get(Field::kDilation).dims; }
    void setNbOutputMaps(KILN_LENGTH value) noexcept { set(Field::kCount, value); }
    KILN_LENGTH getNbOutputMaps() const noexcept { return integer<KILN_LENGTH>(Field::kCount); }
    void setNbGroups(KILN_LENGTH value) noexcept { set(Field::kGroups, value); }
    KILN_LENGTH getNbGroups() const noexcept { return integer<KILN_LENGTH>(Field::kGroups); }
    void setKernelWeights(Weights value) noexcept { set(Field::kKernel, value); }
    Weights getKernelWeights() const noexcept { return get(Field::kKernel).weights; }
    void setBiasWeights(Weights value) noexcept { set(Field::kBias, value); }
    Weights getBiasWeights() const noexcept { return get(Field::kBias).weights; }
};

} // namespace impl

/// The kernel is [output maps, channels / groups, window...].
class KILN_VERSIONED IConvolutionLayer : public impl::FilterLayer {
public:
    void setDilation(DimsHW value) noexcept { set(Field::kDilation, value); }
    DimsHW getDilation() const noexcept { return getHW(Field::kDilation); }
};

/// The kernel is [channels, output maps / groups, window...].
class KILN_VERSIONED IDeconvolutionLayer : public impl::FilterLayer {};

enum class PoolingType : int32_t { kMAX = 0, kAVERAGE = 1, kMAX_AVERAGE_BLEND = 2 };
KILN_ENUM_COUNT(PoolingType, 3);

class KILN_VERSIONED IPoolingLayer : public impl::WindowLayer {
public:
    void setPoolingType(PoolingType value) noexcept { set(Field::kOperation, value); }
    PoolingType getPoolingType() const noexcept { return integer<PoolingType>(Field::kOperation); }
    void setWindowSize(DimsHW value) noexcept { set(Field::kWindow, value); }
    DimsHW getWindowSize() const noexcept { return getHW(Field::kWindow); }
    void setWindowSizeNd(Dims value) noexcept { set(Field::kWindow, value); }
    Dims getWindowSizeNd() const noexcept { return get(Field::kWindow).dims; }
    /// The average's share in kMAX_AVERAGE_BLEND.
    void setBlendFactor(float value) noexcept { set(Field::kAlpha, value); }
    float getBlendFactor() const noexcept { return real<float>(Field::kAlpha); }
    void setAverageCountExcludesPadding(bool value) noexcept { set(Field::kExcludesOutside, value); }
    bool getAverageCountExcludesPadding() const noexcept { return integer<bool>(Field::kExcludesOutside); }
};

/// x / (k + alpha * the mean of x * x over a window of channels) ^ beta.
class KILN_VERSIONED ILRNLayer : public ILayer {
public:
    void setWindowSize(KILN_LENGTH value) noexcept { set(Field::kCount, value); }
    KILN_LENGTH getWindowSize() const noexcept { return integer<KILN_LENGTH>(Field::kCount); }
    void setAlpha(float value) noexcept { set(Field::kAlpha, value); }
    float getAlpha() const noexcept { return real<float>(Field::kAlpha); }
    void setBeta(float value) noexcept { set(Field::kBeta, value); }
    float getBeta() const noexcept { return real<float>(Field::kBeta); }
    void setK(float value) noexcept { set(Field::kEpsilon, value); }
    float getK() const noexcept { return real<float>(Field::kEpsilon); }
};

/// Adds zeros to the last axes; a negative amount crops.
class KILN_VERSIONED IPaddingLayer : public ILayer {
public:
    void setPrePadding(DimsHW value) noexcept { set(Field::kPrePadding, value); }
    DimsHW getPrePadding() const noexcept { return getHW(Field::kPrePadding); }
    void setPostPadding(DimsHW value) noexcept { set(Field::kPostPadding, value); }
    DimsHW getPostPadding() const noexcept { return getHW(Field::kPostPadding); }
    void setPrePaddingNd(Dims value) noexcept { set(Field::kPrePadding, value); }
    Dims getPrePaddingNd() const noexcept { return get(Field::kPrePadding).dims; }
    void setPostPaddingNd(Dims value) noexcept { set(Field::kPostPadding, value); }
    Dims getPostPaddingNd() const noexcept { return get(Field::kPostPadding).dims; }
};

enum class InterpolationMode : int32_t { kNEAREST = 0, kLINEAR = 1, kCUBIC = 2 };
KILN_ENUM_COUNT(InterpolationMode, 3);
using ResizeMode = InterpolationMode;

enum class ResizeCoordinateTransformation : int32_t { kALIGN_CORNERS = 0, kASYMMETRIC = 1, kHALF_PIXEL = 2 };
KILN_ENUM_COUNT(ResizeCoordinateTransformation, 3);

/// kUPPER takes the first element for an output axis of length 1.
enum class ResizeSelector : int32_t { kFORMULA = 0, kUPPER = 1 };
KILN_ENUM_COUNT(ResizeSelector, 2);

enum class ResizeRoundMode : int32_t { kHALF_UP = 0, kHALF_DOWN = 1, kFLOOR = 2, kCEIL = 3 };
KILN_ENUM_COUNT(ResizeRoundMode, 4);

/// The size comes from the last that was set of the dimensions, the scales and the optional input 1.
class KILN_VERSIONED IResizeLayer : public ILayer {
public:
    void setOutputDimensions(Dims value) noexcept { set(Field::kDimensions, value); }
    Dims getOutputDimensions() const noexcept { return get(Field::kDimensions).dims; }
    void setScales(float const* scales, int32_t count) noexcept {
        set(Field::kScales, Weights{DataType::kFLOAT, scales, count});
    }
    /// Gives their count, or -1 when there are none or `capacity` differs from it. (0, null) only asks.
    int32_t getScales(int32_t capacity, float* scales) const noexcept {
        Weights const stored = get(Field::kScales).weights;
        bool const copies = scales != nullptr && capacity == stored.count;
        for (int32_t axis = 0; copies && axis < capacity; ++axis) {
            scales[axis] = static_cast<float const*>(stored.values)[axis];
        }
        return stored.count > 0 && (copies || capacity == 0) ? static_cast<int32_t>(stored.count) : -1;
    }
    void setResizeMode(ResizeMode value) noexcept { set(Field::kOperation, value); }
    ResizeMode getResizeMode() const noexcept { return integer<ResizeMode>(Field::kOperation); }
    void setCoordinateTransformation(ResizeCoordinateTransformation value) noexcept { set(Field::kMapping, value); }
    ResizeCoordinateTransformation getCoordinateTransformation() const noexcept {
        return integer<ResizeCoordinateTransformation>(Field::kMapping);
    }
    void setAlignCorners(bool aligns) noexcept {
        set(Field::kMapping,
            aligns ? ResizeCoordinateTransformation::kALIGN_CORNERS : ResizeCoordinateTransformation::kASYMMETRIC);
    }
    bool getAlignCorners() const noexcept {
        return getCoordinateTransformation() == ResizeCoordinateTransformation::kALIGN_CORNERS;
    }
    void setSelectorForSinglePixel(ResizeSelector value) noexcept { set(Field::kSelector, value); }
    ResizeSelector getSelectorForSinglePixel() const noexcept { return integer<ResizeSelector>(Field::kSelector); }
    void setNearestRounding(ResizeRoundMode value) noexcept { set(Field::kRounding, value); }
    ResizeRoundMode getNearestRounding() const noexcept { return integer<ResizeRoundMode>(Field::kRounding); }
    void setCubicCoeff(float value) noexcept { set(Field::kAlpha, value); }
    float getCubicCoeff() const noexcept { return real<float>(Field::kAlpha); }
    void setExcludeOutside(bool value) noexcept { set(Field::kExcludesOutside, value); }
    bool getExcludeOutside() const noexcept { return integer<bool>(Field::kExcludesOutside); }
};

/// What a position outside a tensor reads.
enum class SampleMode : int32_t { kSTRICT_BOUNDS = 0, kDEFAULT = 0, kWRAP = 1, kCLAMP = 2, kFILL = 3, kREFLECT = 4 };
KILN_ENUM_COUNT(SampleMode, 5);
using SliceMode = SampleMode;

class KILN_VERSIONED IGridSampleLayer : public ILayer {
public:
    void setInterpolationMode(InterpolationMode value) noexcept { set(Field::kOperation, value); }
    InterpolationMode getInterpolationMode() const noexcept { return integer<InterpolationMode>(Field::kOperation); }
    void setAlignCorners(bool value) noexcept { set(Field::kAlignsCorners, value); }
    bool getAlignCorners() const noexcept { return integer<bool>(Field::kAlignsCorners); }
    /// False for all but kFILL, kCLAMP and kREFLECT.
    bool setSampleMode(SampleMode value) noexcept { return set(Field::kMode, value); }
    SampleMode getSampleMode() const noexcept { return integer<SampleMode>(Field::kMode); }
};

} // namespace nvinfer1
