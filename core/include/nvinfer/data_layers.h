// Layers that make, move or pick elements. An optional input takes the place of a setting, until that is set again.
#pragma once

#include "window_layers.h"

#include <cstring>

namespace nvinfer1 {

class KILN_VERSIONED IConstantLayer : public ILayer {
public:
    void setWeights(Weights value) noexcept { set(Field::kConstant, value); }
    Weights getWeights() const noexcept { return get(Field::kConstant).weights; }
    void setDimensions(Dims value) noexcept { set(Field::kDimensions, value); }
    Dims getDimensions() const noexcept { return get(Field::kDimensions).dims; }
};

/// Alpha and beta are the start and the step, the bounds, or the mean and the deviation.
enum class FillOperation : int32_t { kLINSPACE = 0, kRANDOM_UNIFORM = 1, kRANDOM_NORMAL = 2 };
KILN_ENUM_COUNT(FillOperation, 3);

/// Optional inputs: 0 the dimensions, 1 alpha, 2 beta. As a tensor, the step has an entry for each axis.
class KILN_VERSIONED IFillLayer : public ILayer {
public:
    void setDimensions(Dims value) noexcept { set(Field::kDimensions, value); }
    Dims getDimensions() const noexcept { return get(Field::kDimensions).dims; }
    void setOperation(FillOperation value) noexcept { set(Field::kOperation, value); }
    FillOperation getOperation() const noexcept { return integer<FillOperation>(Field::kOperation); }
    void setAlpha(double value) noexcept { set(Field::kAlpha, value); }
    double getAlpha() const noexcept { return real<double>(Field::kAlpha); }
    void setBeta(double value) noexcept { set(Field::kBeta, value); }
    double getBeta() const noexcept { return real<double>(Field::kBeta); }
#ifdef KILN_TENSORRT_10
    void setAlphaInt64(int64_t value) noexcept { set(Field::kWideAlpha, value); }
    int64_t getAlphaInt64() const noexcept { return integer<int64_t>(Field::kWideAlpha); }
    void setBetaInt64(int64_t value) noexcept { set(Field::kWideBeta, value); }
    int64_t getBetaInt64() const noexcept { return integer<int64_t>(Field::kWideBeta); }
    bool isAlphaBetaInt64() const noexcept { return integer<bool>(Field::kMode); }
    void setToType(DataType value) noexcept { set(Field::kType, value); }
    DataType getToType() const noexcept { return integer<DataType>(Field::kType); }
#endif
};

class KILN_VERSIONED IShapeLayer : public ILayer {};

class KILN_VERSIONED IConcatenationLayer : public ILayer {
public:
    void setAxis(int32_t value) noexcept { set(Field::kAxis, value); }
    int32_t getAxis() const noexcept { return integer<int32_t>(Field::kAxis); }
};

/// Axis i of the result is axis order[i].
struct Permutation {
    int32_t order[Dims::MAX_DIMS];
};

/// Transposes, reshapes and transposes again. Optional input 1 gives the dimensions; one may be -1.
class KILN_VERSIONED IShuffleLayer : public ILayer {
public:
    void setFirstTranspose(Permutation value) noexcept { setOrder(Field::kFirstOrder, value); }
    Permutation getFirstTranspose() const noexcept { return getOrder(Field::kFirstOrder); }
    void setSecondTranspose(Permutation value) noexcept { setOrder(Field::kSecondOrder, value); }
    Permutation getSecondTranspose() const noexcept { return getOrder(Field::kSecondOrder); }
    void setReshapeDimensions(Dims value) noexcept { set(Field::kDimensions, value); }
    Dims getReshapeDimensions() const noexcept { return get(Field::kDimensions).dims; }
    /// Whether a dimension of 0 keeps the input's, as it does at first.
    void setZeroIsPlaceholder(bool value) noexcept { set(Field::kZeroIsPlaceholder, value); }
    bool getZeroIsPlaceholder() const noexcept { return integer<bool>(Field::kZeroIsPlaceholder); }

private:
    void setOrder(Field field, Permutation const& value) noexcept {
        Dims axes = {Dims::MAX_DIMS, {}};
        for (int32_t axis = 0; axis < Dims::MAX_DIMS; ++axis) {
            axes.d[axis] = value.order[axis];
        }
        set(field, axes);
    }
    Permutation getOrder(Field field) const noexcept {
        Permutation value;
        Dims const axes = get(field).dims;
        for (int32_t axis = 0; axis < Dims::MAX_DIMS; ++axis) {
            value.order[axis] = static_cast<int32_t>(axes.d[axis]);
        }
        return value;
    }
};

/// Optional inputs: 1 the start, 2 the size, 3 the stride, 4 the value for SampleMode::kFILL.
class KILN_VERSIONED ISliceLayer : public ILayer {
public:
    void setStart(Dims value) noexcept { set(Field::kStart, value); }
    Dims getStart() const noexcept { return get(Field::kStart).dims; }
    void setSize(Dims value) noexcept { set(Field::kDimensions, value); }
    Dims getSize() const noexcept { return get(Field::kDimensions).dims; }
    void setStride(Dims value) noexcept { set(Field::kStride, value); }
    Dims getStride() const noexcept { return get(Field::kStride).dims; }
    void setMode(SampleMode value) noexcept { set(Field::kMode, value); }
    SampleMode getMode() const noexcept { return integer<SampleMode>(Field::kMode); }
#ifdef KILN_TENSORRT_10
    /// The axes that the lists are for, also as optional input 5. The others are kept whole.
    void setAxes(Dims const& value) noexcept { set(Field::kSlicedAxes, value); }
    Dims getAxes() const noexcept { return get(Field::kSlicedAxes).dims; }
#endif
};

enum class GatherMode : int32_t { kDEFAULT = 0, kELEMENT = 1, kND = 2 };
KILN_ENUM_COUNT(GatherMode, 3);

/// An index out of range gives zero.
class KILN_VERSIONED IGatherLayer : public ILayer {
public:
    void setMode(GatherMode value) noexcept { set(Field::kMode, value); }
    GatherMode getMode() const noexcept { return integer<GatherMode>(Field::kMode); }
    void setGatherAxis(int32_t value) noexcept { set(Field::kAxis, value); }
    int32_t getGatherAxis() const noexcept { return integer<int32_t>(Field::kAxis); }
    /// Leading axes that the data and the indices share.
    void setNbElementWiseDims(int32_t value) noexcept { set(Field::kCount, value); }
    int32_t getNbElementWiseDims() const noexcept { return integer<int32_t>(Field::kCount); }
};

enum class ScatterMode : int32_t { kELEMENT = 0, kND = 1 };
KILN_ENUM_COUNT(ScatterMode, 2);

class KILN_VERSIONED IScatterLayer : public ILayer {
public:
    void setMode(ScatterMode value) noexcept { set(Field::kMode, value); }
    ScatterMode getMode() const noexcept { return integer<ScatterMode>(Field::kMode); }
    void setAxis(int32_t value) noexcept { set(Field::kAxis, value); }
    int32_t getAxis() const noexcept { return integer<int32_t>(Field::kAxis); }
};

class KILN_VERSIONED IOneHotLayer : public ILayer {
public:
    void setAxis(int32_t value) noexcept { set(Field::kAxis, value); }
    int32_t getAxis() const noexcept { return integer<int32_t>(Field::kAxis); }
};

class KILN_VERSIONED IReverseSequenceLayer : public ILayer {
public:
    void setBatchAxis(int32_t value) noexcept { set(Field::kAxis, value); }
    int32_t getBatchAxis() const noexcept { return integer<int32_t>(Field::kAxis); }
    void setSequenceAxis(int32_t value) noexcept { set(Field::kSecondAxis, value); }
    int32_t getSequenceAxis() const noexcept { return integer<int32_t>(Field::kSecondAxis); }
};

enum class TopKOperation : int32_t { kMAX = 0, kMIN = 1 };
KILN_ENUM_COUNT(TopKOperation, 2);

/// Gives values and indices along the mask's one axis. Optional input 1 is k.
class KILN_VERSIONED ITopKLayer : public ILayer {
public:
    void setOperation(TopKOperation value) noexcept { set(Field::kOperation, value); }
    TopKOperation getOperation() const noexcept { return integer<TopKOperation>(Field::kOperation); }
    void setK(int32_t value) noexcept { set(Field::kCount, value); }
    int32_t getK() const noexcept { return integer<int32_t>(Field::kCount); }
    void setReduceAxes(uint32_t value) noexcept { set(Field::kAxes, value); }
    uint32_t getReduceAxes() const noexcept { return integer<uint32_t>(Field::kAxes); }
#ifdef KILN_TENSORRT_10
    bool setIndicesType(DataType value) noexcept { return set(Field::kType, value); }
    DataType getIndicesType() const noexcept { return integer<DataType>(Field::kType); }
#endif
};

/// Gives [rank, count] coordinates.
class KILN_VERSIONED INonZeroLayer : public ILayer {
#ifdef KILN_TENSORRT_10
public:
    bool setIndicesType(DataType value) noexcept { return set(Field::kType, value); }
    DataType getIndicesType() const noexcept { return integer<DataType>(Field::kType); }
#endif
};

enum class BoundingBoxFormat : int32_t { kCORNER_PAIRS = 0, kCENTER_SIZES = 1 };
KILN_ENUM_COUNT(BoundingBoxFormat, 2);

/// Gives rows of image, class and box, by falling score within an image, and their count.
/// Optional inputs 3 and 4 are the thresholds of overlap and score, else 0.
class KILN_VERSIONED INMSLayer : public ILayer {
public:
    void setBoundingBoxFormat(BoundingBoxFormat value) noexcept { set(Field::kMode, value); }
    BoundingBoxFormat getBoundingBoxFormat() const noexcept { return integer<BoundingBoxFormat>(Field::kMode); }
    /// How many of an image's best scores take part.
    void setTopKBoxLimit(int32_t value) noexcept { set(Field::kCount, value); }
    int32_t getTopKBoxLimit() const noexcept { return integer<int32_t>(Field::kCount); }
#ifdef KILN_TENSORRT_10
    bool setIndicesType(DataType value) noexcept { return set(Field::kType, value); }
    DataType getIndicesType() const noexcept { return integer<DataType>(Field::kType); }
#endif
};

class KILN_VERSIONED IPluginV2Layer : public ILayer {
public:
    /// The network's own clone.
    IPluginV2& getPlugin() noexcept { return *mLayer->getPlugin(); }
};

} // namespace nvinfer1
