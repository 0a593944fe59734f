#include "core/api/network/kinds.h"

#include "core/api/lower/rules.h"
#include "core/api/network/network.h"
#include "core/lowering/term.h"

#include <algorithm>
#include <cmath>

namespace kiln::api {
namespace {

template <typename Public>
struct View final : Public, apiv::VRoot {
    explicit View(LayerImpl& layer) { this->mLayer = &layer; }
};

template <>
struct View<ICastLayer> final : ICastLayer, apiv::VCastLayer {
    explicit View(LayerImpl& layer) {
        mLayer = &layer;
        mImpl = this;
    }
    void setToType(DataType type) noexcept override { set(Field::kType, type); }
    DataType getToType() const noexcept override { return integer<DataType>(Field::kType); }
};

template <>
struct View<INormalizationLayer> final : INormalizationLayer, apiv::VNormalizationLayer {
    explicit View(LayerImpl& layer) {
        mLayer = &layer;
        mImpl = this;
    }
    void setEpsilon(float epsilon) noexcept override { set(Field::kEpsilon, epsilon); }
    float getEpsilon() const noexcept override { return real<float>(Field::kEpsilon); }
    void setAxes(uint32_t axes) noexcept override { set(Field::kAxes, axes); }
    uint32_t getAxes() const noexcept override { return integer<uint32_t>(Field::kAxes); }
    void setNbGroups(Length groups) noexcept override { set(Field::kGroups, groups); }
    Length getNbGroups() const noexcept override { return integer<Length>(Field::kGroups); }
    void setComputePrecision(DataType type) noexcept override { set(Field::kType, type); }
    DataType getComputePrecision() const noexcept override { return integer<DataType>(Field::kType); }
};

#ifdef KILN_TENSORRT_10
template <>
struct View<IAttentionInputLayer> final : IAttentionInputLayer, apiv::VRoot {
    struct Attention final : IAttention {
        explicit Attention(IAttentionInputLayer& layer) : IAttention(layer) {}
    } attention{*this};

    explicit View(LayerImpl& layer) {
        mLayer = &layer;
        mAttention = &attention;
    }
};
#endif

template <typename Public>
apiv::VRoot* as(LayerImpl& layer, ILayer*& view) {
    auto* const made = new View<Public>(layer);
    view = made;
    return made;
}

constexpr bool kExplicit = true;

/// In the order of LayerType.
constexpr LayerKind kKinds[] = {
    {"Convolution", as<IConvolutionLayer>, rules::convolution, 3},
#ifdef KILN_TENSORRT_10
    {"Cast", as<ICastLayer>, rules::cast},
#else
    {"Fully Connected", as<IFullyConnectedLayer>, rules::fullyConnected, 2},
#endif
    {"Activation", as<IActivationLayer>, rules::activation},
    {"Pooling", as<IPoolingLayer>, rules::pooling},
    {"LRN", as<ILRNLayer>, rules::localResponse},
    {"Scale", as<IScaleLayer>, rules::scale},
    {"Softmax", as<ISoftMaxLayer>, rules::softmax},
    {"Deconvolution", as<IDeconvolutionLayer>, rules::deconvolution, 3},
    {"Concatenation", as<IConcatenationLayer>, rules::concatenation},
    {"ElementWise", as<IElementWiseLayer>, rules::elementwise, 2},
    {"Plugin", as<ILayer>, nullptr},
    {"Unary", as<IUnaryLayer>, rules::unary},
    {"Padding", as<IPaddingLayer>, rules::padding},
    {"Shuffle", as<IShuffleLayer>, rules::shuffle, 2, 1, 0b10},
    {"Reduce", as<IReduceLayer>, rules::reduce},
    {"TopK", as<ITopKLayer>, rules::topK, 2, 2, 0b10},
    {"Gather", as<IGatherLayer>, rules::gather, 2},
    {"Matrix Multiply", as<IMatrixMultiplyLayer>, rules::matrixMultiply, 2},
    {"Ragged Softmax", as<IRaggedSoftMaxLayer>, rules::raggedSoftmax, 2},
    {"Constant", as<IConstantLayer>, rules::constant, 0},
#ifndef KILN_TENSORRT_10
    {"RNN", as<IRNNv2Layer>, rules::recurrent, 4, 3},
#endif
    {"Identity", as<IIdentityLayer>, rules::identity},
    {"PluginV2", as<IPluginV2Layer>, rules::plugin, 0},
    {"Slice", as<ISliceLayer>, rules::slice, KILN_BY_VERSION(5, 6), 1, 0b101110},
    {"Shape", as<IShapeLayer>, rules::shape, 1, 1, 0, kExplicit},
    {"Parametric ReLU", as<IParametricReLULayer>, rules::parametricRelu, 2},
    {"Resize", as<IResizeLayer>, rules::resize, 2, 1, 0b10},
    {"TripLimit", as<ITripLimitLayer>, nullptr, 1, 0, 0, kExplicit},
    {"Recurrence", as<IRecurrenceLayer>, nullptr, 2, 1, 0, kExplicit},
    {"Iterator", as<IIteratorLayer>, nullptr, 1, 1, 0, kExplicit},
    {"LoopOutput", as<ILoopOutputLayer>, nullptr, 2, 1, 0b10, kExplicit},
    {"Select", as<ISelectLayer>, rules::select, 3},
    {"Fill", as<IFillLayer>, rules::fill, 3, 1, 0b1, kExplicit},
    {"Quantize", as<IQuantizeLayer>, rules::quantize, 3},
    {"Dequantize", as<IDequantizeLayer>, rules::dequantize, 3},
    {"Condition", as<IConditionLayer>, nullptr, 1, 0, 0, kExplicit},
    {"ConditionalInput", as<IIfConditionalInputLayer>, nullptr, 1, 1, 0, kExplicit},
    {"ConditionalOutput", as<IIfConditionalOutputLayer>, nullptr, 2, 1, 0, kExplicit},
    {"Scatter", as<IScatterLayer>, rules::scatter, 3, 1, 0, kExplicit},
    {"Einsum", as<IEinsumLayer>, rules::einsum, 1, 1, 0, kExplicit},
    {"Assertion", as<IAssertionLayer>, rules::assertion, 1, 0, 0b1, kExplicit},
    {"OneHot", as<IOneHotLayer>, rules::oneHot, 3, 1, 0b100, kExplicit},
    {"NonZero", as<INonZeroLayer>, rules::nonZero, 1, 1, 0, kExplicit},
    {"GridSample", as<IGridSampleLayer>, rules::gridSample, 2},
    {"NMS", as<INMSLayer>, rules::suppression, 5, 2, 0, kExplicit},
    {"ReverseSequence", as<IReverseSequenceLayer>, rules::reverseSequence, 2, 1, 0, kExplicit},
    {"Normalization", as<INormalizationLayer>, rules::normalization, 3, 1, 0, kExplicit},
#ifdef KILN_TENSORRT_10
    {"PluginV3", as<IPluginV3Layer>, rules::plugin, 0},
    {"Squeeze", as<ISqueezeLayer>, rules::squeezeAxes, 2, 1, 0b10},
    {"Unsqueeze", as<IUnsqueezeLayer>, rules::unsqueezeAxes, 2, 1, 0b10},
    {"Cumulative", as<ICumulativeLayer>, rules::cumulative, 2, 1, 0b10},
    {"DynamicQuantize", as<IDynamicQuantizeLayer>, rules::dynamicQuantize, 2, 2},
    {"Attention", as<IAttentionInputLayer>, rules::attention, 7},
    {"AttentionOutput", nullptr, nullptr},
    {"RotaryEmbedding", as<IRotaryEmbeddingLayer>, rules::rotaryEmbedding, 4},
    {"KVCacheUpdate", as<IKVCacheUpdateLayer>, rules::cacheUpdate, 4},
    {"MoE", nullptr, nullptr},
    {"DistCollective", nullptr, nullptr},
#else
    {"Cast", as<ICastLayer>, rules::cast},
#endif
};
static_assert(std::ssize(kKinds) == EnumMax<LayerType>());

template <typename Item>
struct Row {
    LayerType type;
    Field field;
    Item item;
};

template <typename Item, size_t kCount>
std::optional<Item> lookUp(Row<Item> const (&rows)[kCount], LayerType type, Field field) {
    for (Row<Item> const& row : rows) {
        if (row.type == type && row.field == field) {
            return row.item;
        }
    }
    return std::nullopt;
}

/// The numbers that do not start as 0.
constexpr Row<double> kDefaults[] = {
    {LayerType::kCONVOLUTION, Field::kGroups, 1},
    {LayerType::kDECONVOLUTION, Field::kGroups, 1},
    {LayerType::kPOOLING, Field::kExcludesOutside, 1},
    {LayerType::kSHUFFLE, Field::kZeroIsPlaceholder, 1},
    {LayerType::kRESIZE, Field::kMapping, static_cast<int>(ResizeCoordinateTransformation::kASYMMETRIC)},
    {LayerType::kRESIZE, Field::kRounding, static_cast<int>(ResizeRoundMode::kFLOOR)},
    {LayerType::kRESIZE, Field::kAlpha, -0.75},
    {LayerType::kGRID_SAMPLE, Field::kOperation, static_cast<int>(InterpolationMode::kLINEAR)},
    {LayerType::kGRID_SAMPLE, Field::kMode, static_cast<int>(SampleMode::kFILL)},
    {LayerType::kFILL, Field::kBeta, 1},
    {LayerType::kQUANTIZE, Field::kAxis, -1},
    {LayerType::kDEQUANTIZE, Field::kAxis, -1},
    {LayerType::kNMS, Field::kCount, 5000},
    {LayerType::kREVERSE_SEQUENCE, Field::kAxis, 1},
    {LayerType::kNORMALIZATION, Field::kEpsilon, 1e-5F},
    {LayerType::kNORMALIZATION, Field::kGroups, 1},
    {LayerType::kTOPK, Field::kType, static_cast<int>(DataType::kINT32)},
    {LayerType::kNON_ZERO, Field::kType, static_cast<int>(DataType::kINT32)},
    {LayerType::kNMS, Field::kType, static_cast<int>(DataType::kINT32)},
    {LayerType::kQUANTIZE, Field::kType, static_cast<int>(DataType::kINT8)},
};

/// Alpha and beta until they are set. Programs rely on them, as for the softplus of a Mish.
std::pair<double, double> defaultsOf(ActivationType type) {
    switch (type) {
    case ActivationType::kLEAKY_RELU: return {0.01, 0};
    case ActivationType::kELU:
    case ActivationType::kTHRESHOLDED_RELU: return {1, 0};
    case ActivationType::kSELU: return {lowering::kSeluAlpha, lowering::kSeluGain};
    case ActivationType::kSOFTPLUS:
    case ActivationType::kSCALED_TANH: return {1, 1};
    case ActivationType::kCLIP: return {-HUGE_VAL, HUGE_VAL};
    case ActivationType::kHARD_SIGMOID: return {0.2, 0.5};
    default: return {0, 0};
    }
}

constexpr Row<size_t> kOptionalInputs[] = {
    {LayerType::kSHUFFLE, Field::kDimensions, 1}, {LayerType::kRESIZE, Field::kDimensions, 1},
    {LayerType::kRESIZE, Field::kScales, 1},      {LayerType::kTOPK, Field::kCount, 1},
    {LayerType::kSLICE, Field::kStart, 1},        {LayerType::kSLICE, Field::kDimensions, 2},
    {LayerType::kSLICE, Field::kStride, 3},       {LayerType::kFILL, Field::kDimensions, 0},
    {LayerType::kSLICE, Field::kSlicedAxes, 5},   {LayerType::kFILL, Field::kWideAlpha, 1},
    {LayerType::kFILL, Field::kWideBeta, 2},      {LayerType::kFILL, Field::kAlpha, 1},
    {LayerType::kFILL, Field::kBeta, 2},
};

void checkType(LayerType layer, DataType type) {
#ifdef KILN_TENSORRT_10
    if (layer == LayerType::kQUANTIZE && type == DataType::kINT4) {
        return;
    }
#endif
    Type const own = toType(type);
    bool const isOfIndices = layer == LayerType::kTOPK || layer == LayerType::kNON_ZERO || layer == LayerType::kNMS;
    if (isOfIndices && own != Type::kInt32 && own != Type::kInt64) {
        fail("indices are kINT32 or kINT64, not ", own);
    }
}

} // namespace

LayerKind const& kindOf(LayerType type) { return kKinds[static_cast<size_t>(checkedEnum(type, "layer type"))]; }

FieldValue defaultOf(LayerImpl const& layer, Field field, int64_t rank) {
    auto const forEachWindowAxis = [&](int64_t number) {
        return toDims(Ints(lengthsOf(layer.valueOf(Field::kWindow).dims).size(), number));
    };
    int64_t const channelAxis = std::max<int64_t>(rank - 3, 0);
    switch (field) {
    case Field::kStride:
    case Field::kDilation: return forEachWindowAxis(1);
    case Field::kPrePadding:
    case Field::kPostPadding: return forEachWindowAxis(0);
    case Field::kFirstOrder:
    case Field::kSecondOrder: return toDims(axisOrder(Layout::kLinear, Dims::MAX_DIMS));
    case Field::kRanks: return 1;
    default: break;
    }
    if (field == Field::kAxis && (layer.type == LayerType::kSCALE || layer.type == LayerType::kCONCATENATION)) {
        return channelAxis;
    }
    if (field == Field::kAxes && layer.type == LayerType::kSOFTMAX) {
        return 1U << channelAxis;
    }
    if (layer.type == LayerType::kACTIVATION && (field == Field::kAlpha || field == Field::kBeta)) {
        auto const [alpha, beta] = defaultsOf(static_cast<ActivationType>(layer.valueOf(Field::kOperation).integer));
        return field == Field::kAlpha ? alpha : beta;
    }
    FieldValue value = lookUp(kDefaults, layer.type, field).value_or(0);
    value.integer = static_cast<int64_t>(value.real);
    return value;
}

std::optional<size_t> inputFor(LayerType type, Field field) { return lookUp(kOptionalInputs, type, field); }

void checkField(LayerType type, Field field, FieldValue const& value) {
    if (field < Field::kOperation || field > Field::kLimit) {
        fail("this release knows no such setting, or an index is out of range");
    }
    checkWeights(value.weights);
    if (field == Field::kText) {
        required(value.text, "the text");
    } else if (field == Field::kType) {
        checkType(type, static_cast<DataType>(value.integer));
    } else if (field == Field::kRanks && value.integer != 1) {
        fail("an engine runs on one device");
    } else if (field == Field::kWindow || field == Field::kDilation ||
               (field == Field::kStride && type != LayerType::kSLICE)) {
        Ints const lengths = lengthsOf(value.dims);
        if (lengths.empty() || std::ranges::min(lengths) < 1) {
            fail("a window, stride or dilation must be positive, but is ", lengths);
        }
    } else if (field == Field::kMode && type == LayerType::kGRID_SAMPLE) {
        auto const mode = static_cast<SampleMode>(value.integer);
        if (mode != SampleMode::kFILL && mode != SampleMode::kCLAMP && mode != SampleMode::kREFLECT) {
            fail("the sample mode must be kFILL, kCLAMP or kREFLECT");
        }
    }
}

} // namespace kiln::api
