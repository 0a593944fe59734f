// A network under construction.
#pragma once

#include "control_layers.h"
#include "data_layers.h"
#include "math_layers.h"
#ifdef KILN_TENSORRT_10
#include "v10/refused_layers.h"
#endif

#include <initializer_list>

namespace kiln {
class VImporter;
} // namespace kiln

namespace nvinfer1 {

class IBuilder;

#ifdef KILN_TENSORRT_10
/// The batch is always explicit.
enum class NetworkDefinitionCreationFlag : int32_t {
    kEXPLICIT_BATCH = 0,
    kSTRONGLY_TYPED = 1,
    kPREFER_JIT_PYTHON_PLUGINS = 2,
    kPREFER_AOT_PYTHON_PLUGINS = 3
};
KILN_ENUM_COUNT(NetworkDefinitionCreationFlag, 4);
#else
enum class NetworkDefinitionCreationFlag : int32_t { kEXPLICIT_BATCH = 0, kEXPLICIT_PRECISION = 1 };
KILN_ENUM_COUNT(NetworkDefinitionCreationFlag, 2);
#endif
using NetworkDefinitionCreationFlags = uint32_t;

namespace apiv {

struct KILN_VERSIONED FieldSetting {
    Field field;
    FieldValue value;
};

class VNetworkDefinition : public VRoot {
public:
    virtual void setName(char const* name) noexcept = 0;
    virtual char const* getName() const noexcept = 0;
    virtual IBuilder& getBuilder() const noexcept = 0;
    virtual bool hasImplicitBatchDimension() const noexcept = 0;
    virtual bool hasExplicitPrecision() const noexcept = 0;
    virtual void setErrorRecorder(IErrorRecorder* recorder) noexcept = 0;
    virtual IErrorRecorder* getErrorRecorder() const noexcept = 0;
    virtual ITensor* addInput(char const* name, DataType type, Dims dims) noexcept = 0;
    virtual bool markOutput(ITensor& tensor, bool forShapes) noexcept = 0;
    virtual bool unmarkOutput(ITensor& tensor, bool forShapes) noexcept = 0;
    virtual void removeTensor(ITensor& tensor) noexcept = 0;
    virtual bool setWeightsName(Weights weights, char const* name) noexcept = 0;
    virtual int32_t getNbInputs() const noexcept = 0;
    virtual ITensor* getInput(int32_t index) const noexcept = 0;
    virtual int32_t getNbOutputs() const noexcept = 0;
    virtual ITensor* getOutput(int32_t index) const noexcept = 0;
    virtual int32_t getNbLayers() const noexcept = 0;
    virtual ILayer* getLayer(int32_t index) const noexcept = 0;
    /// The result is of the class that belongs to `type`.
    virtual ILayer* addLayer(LayerType type, ITensor* const* inputs, int32_t nbInputs, FieldSetting const* settings,
                             size_t nbSettings) noexcept = 0;
    virtual IPluginV2Layer* addPluginV2(ITensor* const* inputs, int32_t nbInputs, IPluginV2& plugin) noexcept = 0;
    virtual ILoop* addLoop() noexcept = 0;
    virtual IIfConditional* addIfConditional() noexcept = 0;
    virtual kiln::VImporter& getImporter() noexcept = 0;
#ifdef KILN_TENSORRT_10
    virtual NetworkDefinitionCreationFlags getFlags() const noexcept = 0;
    virtual IPluginV3Layer* addPluginV3(ITensor* const* inputs, int32_t nbInputs, ITensor* const* shapeInputs,
                                        int32_t nbShapeInputs, IPluginV3& plugin) noexcept = 0;
    virtual bool markDebug(ITensor& tensor) noexcept = 0;
    virtual bool unmarkDebug(ITensor& tensor) noexcept = 0;
    virtual bool isDebugTensor(ITensor const& tensor) const noexcept = 0;
    virtual bool markUnfusedTensorsAsDebugTensors() noexcept = 0;
    virtual bool markWeightsRefittable(char const* name) noexcept = 0;
    virtual bool unmarkWeightsRefittable(char const* name) noexcept = 0;
    virtual bool areWeightsMarkedRefittable(char const* name) const noexcept = 0;
    virtual bool unmarkUnfusedTensorsAsDebugTensors() noexcept = 0;
#endif
};

} // namespace apiv

/// Owns its layers and tensors. An add method that fails reports why, and gives null.
class INetworkDefinition : public INoCopy {
public:
    ~INetworkDefinition() noexcept override = default;
    void destroy() noexcept { delete this; }

    void setName(char const* name) noexcept { mImpl->setName(name); }
    char const* getName() const noexcept { return mImpl->getName(); }
    IBuilder& getBuilder() const noexcept { return mImpl->getBuilder(); }
    bool hasImplicitBatchDimension() const noexcept { return mImpl->hasImplicitBatchDimension(); }
    bool hasExplicitPrecision() const noexcept { return mImpl->hasExplicitPrecision(); }
    void setErrorRecorder(IErrorRecorder* recorder) noexcept { mImpl->setErrorRecorder(recorder); }
    IErrorRecorder* getErrorRecorder() const noexcept { return mImpl->getErrorRecorder(); }
    /// Private to Kiln's parsers.
    kiln::VImporter& getImporter() noexcept { return mImpl->getImporter(); }

    /// A dimension of -1 gets its range from an optimization profile.
    ITensor* addInput(char const* name, DataType type, Dims dims) noexcept { return mImpl->addInput(name, type, dims); }
    void markOutput(ITensor& tensor) noexcept { mImpl->markOutput(tensor, false); }
    void unmarkOutput(ITensor& tensor) noexcept { mImpl->unmarkOutput(tensor, false); }
    /// An output in host memory, known from the input shapes alone.
    bool markOutputForShapes(ITensor& tensor) noexcept { return mImpl->markOutput(tensor, true); }
    bool unmarkOutputForShapes(ITensor& tensor) noexcept { return mImpl->unmarkOutput(tensor, true); }
    /// Only an input that no layer uses.
    void removeTensor(ITensor& tensor) noexcept { mImpl->removeTensor(tensor); }
    /// For IRefitter::setNamedWeights. A layer must use these weights already.
    bool setWeightsName(Weights weights, char const* name) noexcept { return mImpl->setWeightsName(weights, name); }
    int32_t getNbInputs() const noexcept { return mImpl->getNbInputs(); }
    ITensor* getInput(int32_t index) const noexcept { return mImpl->getInput(index); }
    int32_t getNbOutputs() const noexcept { return mImpl->getNbOutputs(); }
    ITensor* getOutput(int32_t index) const noexcept { return mImpl->getOutput(index); }
    int32_t getNbLayers() const noexcept { return mImpl->getNbLayers(); }
    ILayer* getLayer(int32_t index) const noexcept { return mImpl->getLayer(index); }

    // window_layers.h
    IConvolutionLayer* addConvolutionNd(ITensor& input, KILN_LENGTH maps, Dims window, Weights kernel,
                                        Weights bias) noexcept {
        return add<IConvolutionLayer>(
            LayerType::kCONVOLUTION, {&input},
            {{Field::kCount, maps}, {Field::kWindow, window}, {Field::kKernel, kernel}, {Field::kBias, bias}});
    }
    IConvolutionLayer* addConvolution(ITensor& input, KILN_LENGTH maps, DimsHW window, Weights kernel,
                                      Weights bias) noexcept {
        return addConvolutionNd(input, maps, window, kernel, bias);
    }
    IDeconvolutionLayer* addDeconvolutionNd(ITensor& input, KILN_LENGTH maps, Dims window, Weights kernel,
                                            Weights bias) noexcept {
        return add<IDeconvolutionLayer>(
            LayerType::kDECONVOLUTION, {&input},
            {{Field::kCount, maps}, {Field::kWindow, window}, {Field::kKernel, kernel}, {Field::kBias, bias}});
    }
    IDeconvolutionLayer* addDeconvolution(ITensor& input, KILN_LENGTH maps, DimsHW window, Weights kernel,
                                          Weights bias) noexcept {
        return addDeconvolutionNd(input, maps, window, kernel, bias);
    }
    IPoolingLayer* addPoolingNd(ITensor& input, PoolingType type, Dims window) noexcept {
        return add<IPoolingLayer>(LayerType::kPOOLING, {&input}, {{Field::kOperation, type}, {Field::kWindow, window}});
    }
    IPoolingLayer* addPooling(ITensor& input, PoolingType type, DimsHW window) noexcept {
        return addPoolingNd(input, type, window);
    }
    ILRNLayer* addLRN(ITensor& input, KILN_LENGTH window, float alpha, float beta, float k) noexcept {
        return add<ILRNLayer>(
            LayerType::kLRN, {&input},
            {{Field::kCount, window}, {Field::kAlpha, alpha}, {Field::kBeta, beta}, {Field::kEpsilon, k}});
    }
    IPaddingLayer* addPaddingNd(ITensor& input, Dims before, Dims after) noexcept {
        return add<IPaddingLayer>(LayerType::kPADDING, {&input},
                                  {{Field::kPrePadding, before}, {Field::kPostPadding, after}});
    }
    IPaddingLayer* addPadding(ITensor& input, DimsHW before, DimsHW after) noexcept {
        return addPaddingNd(input, before, after);
    }
    IResizeLayer* addResize(ITensor& input) noexcept { return add<IResizeLayer>(LayerType::kRESIZE, {&input}); }
    IGridSampleLayer* addGridSample(ITensor& input, ITensor& grid) noexcept {
        return add<IGridSampleLayer>(LayerType::kGRID_SAMPLE, {&input, &grid});
    }

    // math_layers.h
    IActivationLayer* addActivation(ITensor& input, ActivationType type) noexcept {
        return add<IActivationLayer>(LayerType::kACTIVATION, {&input}, {{Field::kOperation, type}});
    }
    IParametricReLULayer* addParametricReLU(ITensor& input, ITensor& slopes) noexcept {
        return add<IParametricReLULayer>(LayerType::kPARAMETRIC_RELU, {&input, &slopes});
    }
    IUnaryLayer* addUnary(ITensor& input, UnaryOperation op) noexcept {
        return add<IUnaryLayer>(LayerType::kUNARY, {&input}, {{Field::kOperation, op}});
    }
    IElementWiseLayer* addElementWise(ITensor& left, ITensor& right, ElementWiseOperation op) noexcept {
        return add<IElementWiseLayer>(LayerType::kELEMENTWISE, {&left, &right}, {{Field::kOperation, op}});
    }
    ISelectLayer* addSelect(ITensor& condition, ITensor& ifTrue, ITensor& ifFalse) noexcept {
        return add<ISelectLayer>(LayerType::kSELECT, {&condition, &ifTrue, &ifFalse});
    }
    /// The channels are the third axis from the end.
    IScaleLayer* addScale(ITensor& input, ScaleMode mode, Weights shift, Weights scale, Weights power) noexcept {
        return add<IScaleLayer>(
            LayerType::kSCALE, {&input},
            {{Field::kMode, mode}, {Field::kShift, shift}, {Field::kScale, scale}, {Field::kPower, power}});
    }
    IScaleLayer* addScaleNd(ITensor& input, ScaleMode mode, Weights shift, Weights scale, Weights power,
                            int32_t channelAxis) noexcept {
        IScaleLayer* const layer = addScale(input, mode, shift, scale, power);
        if (layer != nullptr) {
            layer->setChannelAxis(channelAxis);
        }
        return layer;
    }
    IIdentityLayer* addIdentity(ITensor& input) noexcept { return add<IIdentityLayer>(LayerType::kIDENTITY, {&input}); }
    ICastLayer* addCast(ITensor& input, DataType type) noexcept {
        return add<ICastLayer>(LayerType::kCAST, {&input}, {{Field::kType, type}});
    }
    INormalizationLayer* addNormalization(ITensor& input, ITensor& scale, ITensor& bias, uint32_t axes) noexcept {
        return add<INormalizationLayer>(LayerType::kNORMALIZATION, {&input, &scale, &bias}, {{Field::kAxes, axes}});
    }
    IQuantizeLayer* addQuantize(ITensor& input, ITensor& scale) noexcept {
        return add<IQuantizeLayer>(LayerType::kQUANTIZE, {&input, &scale});
    }
    IDequantizeLayer* addDequantize(ITensor& input, ITensor& scale) noexcept {
        return add<IDequantizeLayer>(LayerType::kDEQUANTIZE, {&input, &scale});
    }
#ifndef KILN_TENSORRT_10
    IFullyConnectedLayer* addFullyConnected(ITensor& input, int32_t outputs, Weights kernel, Weights bias) noexcept {
        return add<IFullyConnectedLayer>(LayerType::kFULLY_CONNECTED, {&input},
                                         {{Field::kCount, outputs},
                                          {Field::kKernel, kernel},
                                          { Field::kBias,
                                            bias }});
    }
#endif
    IMatrixMultiplyLayer* addMatrixMultiply(ITensor& left, MatrixOperation leftOp, ITensor& right,
                                            MatrixOperation rightOp) noexcept {
        return add<IMatrixMultiplyLayer>(LayerType::kMATRIX_MULTIPLY, {&left, &right},
                                         {{Field::kOperation, leftOp}, {Field::kSecondOperation, rightOp}});
    }
    IEinsumLayer* addEinsum(ITensor* const* inputs, int32_t nbInputs, char const* equation) noexcept {
        apiv::FieldSetting const setting = {Field::kText, equation};
        return static_cast<IEinsumLayer*>(mImpl->addLayer(LayerType::kEINSUM, inputs, nbInputs, &setting, 1));
    }
    IReduceLayer* addReduce(ITensor& input, ReduceOperation op, uint32_t axes, bool keepDimensions) noexcept {
        return add<IReduceLayer>(
            LayerType::kREDUCE, {&input},
            {{Field::kOperation, op}, {Field::kAxes, axes}, {Field::kKeepsDimensions, keepDimensions}});
    }
    ISoftMaxLayer* addSoftMax(ITensor& input) noexcept { return add<ISoftMaxLayer>(LayerType::kSOFTMAX, {&input}); }
    IRaggedSoftMaxLayer* addRaggedSoftMax(ITensor& input, ITensor& bounds) noexcept {
        return add<IRaggedSoftMaxLayer>(LayerType::kRAGGED_SOFTMAX, {&input, &bounds});
    }

    // data_layers.h
    IConstantLayer* addConstant(Dims dims, Weights weights) noexcept {
        return add<IConstantLayer>(LayerType::kCONSTANT, {}, {{Field::kDimensions, dims}, {Field::kConstant, weights}});
    }
    IFillLayer* addFill(Dims dims, FillOperation op) noexcept {
        return add<IFillLayer>(LayerType::kFILL, {}, {{Field::kDimensions, dims}, {Field::kOperation, op}});
    }
    IShapeLayer* addShape(ITensor& input) noexcept { return add<IShapeLayer>(LayerType::kSHAPE, {&input}); }
    IConcatenationLayer* addConcatenation(ITensor* const* inputs, int32_t nbInputs) noexcept {
        return static_cast<IConcatenationLayer*>(
            mImpl->addLayer(LayerType::kCONCATENATION, inputs, nbInputs, nullptr, 0));
    }
    IShuffleLayer* addShuffle(ITensor& input) noexcept { return add<IShuffleLayer>(LayerType::kSHUFFLE, {&input}); }
    ISliceLayer* addSlice(ITensor& input, Dims start, Dims size, Dims stride) noexcept {
        return add<ISliceLayer>(LayerType::kSLICE, {&input},
                                {{Field::kStart, start}, {Field::kDimensions, size}, {Field::kStride, stride}});
    }
    IGatherLayer* addGather(ITensor& data, ITensor& indices, int32_t axis) noexcept {
        return add<IGatherLayer>(LayerType::kGATHER, {&data, &indices}, {{Field::kAxis, axis}});
    }
    IGatherLayer* addGatherV2(ITensor& data, ITensor& indices, GatherMode mode) noexcept {
        return add<IGatherLayer>(LayerType::kGATHER, {&data, &indices}, {{Field::kMode, mode}});
    }
    IScatterLayer* addScatter(ITensor& data, ITensor& indices, ITensor& updates, ScatterMode mode) noexcept {
        return add<IScatterLayer>(LayerType::kSCATTER, {&data, &indices, &updates}, {{Field::kMode, mode}});
    }
    /// `values` is the pair of off and on.
    IOneHotLayer* addOneHot(ITensor& indices, ITensor& values, ITensor& depth, int32_t axis) noexcept {
        return add<IOneHotLayer>(LayerType::kONE_HOT, {&indices, &values, &depth}, {{Field::kAxis, axis}});
    }
    IReverseSequenceLayer* addReverseSequence(ITensor& input, ITensor& lengths) noexcept {
        return add<IReverseSequenceLayer>(LayerType::kREVERSE_SEQUENCE, {&input, &lengths});
    }
    ITopKLayer* addTopK(ITensor& input, TopKOperation op, int32_t k, uint32_t axes) noexcept {
        return add<ITopKLayer>(LayerType::kTOPK, {&input},
                               {{Field::kOperation, op}, {Field::kCount, k}, {Field::kAxes, axes}});
    }
    INonZeroLayer* addNonZero(ITensor& input) noexcept { return add<INonZeroLayer>(LayerType::kNON_ZERO, {&input}); }
    /// Boxes are [images, boxes, 4] or [images, boxes, classes, 4], and scores [images, boxes, classes].
    INMSLayer* addNMS(ITensor& boxes, ITensor& scores, ITensor& limitPerClass) noexcept {
        return add<INMSLayer>(LayerType::kNMS, {&boxes, &scores, &limitPerClass});
    }
    /// Clones the plugin.
    IPluginV2Layer* addPluginV2(ITensor* const* inputs, int32_t nbInputs, IPluginV2& plugin) noexcept {
        return mImpl->addPluginV2(inputs, nbInputs, plugin);
    }

    // control_layers.h
    ILoop* addLoop() noexcept { return mImpl->addLoop(); }
    IIfConditional* addIfConditional() noexcept { return mImpl->addIfConditional(); }
    IAssertionLayer* addAssertion(ITensor& condition, char const* message) noexcept {
        return add<IAssertionLayer>(LayerType::kASSERTION, {&condition}, {{Field::kText, message}});
    }
#ifndef KILN_TENSORRT_10
    IRNNv2Layer* addRNNv2(ITensor& input, int32_t layers, int32_t hiddenSize, int32_t steps, RNNOperation op) noexcept {
        return add<IRNNv2Layer>(LayerType::kRNN_V2, {&input},
                                {{Field::kCount, layers}, {Field::kHiddenSize, hiddenSize}, {Field::kLength, steps}, {
                                     Field::kOperation,
                                     op
                                 }});
    }
#endif

#ifdef KILN_TENSORRT_10
    NetworkDefinitionCreationFlags getFlags() const noexcept { return mImpl->getFlags(); }
    /// Clones the plugin. It gets the shape inputs only when it works its shapes out.
    IPluginV3Layer* addPluginV3(ITensor* const* inputs, int32_t nbInputs, ITensor* const* shapeInputs,
                                int32_t nbShapeInputs, IPluginV3& plugin) noexcept {
        return mImpl->addPluginV3(inputs, nbInputs, shapeInputs, nbShapeInputs, plugin);
    }
    /// Keeps a tensor from being fused away, so that an IDebugListener can see it.
    bool markDebug(ITensor& tensor) noexcept { return mImpl->markDebug(tensor); }
    bool unmarkDebug(ITensor& tensor) noexcept { return mImpl->unmarkDebug(tensor); }
    bool isDebugTensor(ITensor const& tensor) const noexcept { return mImpl->isDebugTensor(tensor); }
    /// Lets a context show the tensors that are left after fusion. The engine's steps stay the same.
    bool markUnfusedTensorsAsDebugTensors() noexcept { return mImpl->markUnfusedTensorsAsDebugTensors(); }
    bool unmarkUnfusedTensorsAsDebugTensors() noexcept { return mImpl->unmarkUnfusedTensorsAsDebugTensors(); }
    /// By a name from setWeightsName. Under kREFIT_INDIVIDUAL no other weights can be refitted.
    bool markWeightsRefittable(char const* name) noexcept { return mImpl->markWeightsRefittable(name); }
    bool unmarkWeightsRefittable(char const* name) noexcept { return mImpl->unmarkWeightsRefittable(name); }
    bool areWeightsMarkedRefittable(char const* name) const noexcept { return mImpl->areWeightsMarkedRefittable(name); }
    bool getFlag(NetworkDefinitionCreationFlag flag) const noexcept { return (getFlags() & apiv::bitOf(flag)) != 0; }

    // With the type of a result.
    IFillLayer* addFill(Dims const& dims, FillOperation op, DataType type) noexcept {
        return add<IFillLayer>(LayerType::kFILL, {},
                               {{Field::kDimensions, dims},
                                {Field::kOperation, op},
                                { Field::kType,
                                  type }});
    }
    IQuantizeLayer* addQuantize(ITensor& input, ITensor& scale, DataType type) noexcept {
        return add<IQuantizeLayer>(LayerType::kQUANTIZE, {&input, &scale}, {{ Field::kType, type }});
    }
    IDequantizeLayer* addDequantize(ITensor& input, ITensor& scale, DataType type) noexcept {
        return add<IDequantizeLayer>(LayerType::kDEQUANTIZE, {&input, &scale}, {{ Field::kType, type }});
    }
    ITopKLayer* addTopK(ITensor& input, TopKOperation op, int32_t k, uint32_t axes, DataType indices) noexcept {
        return add<ITopKLayer>(LayerType::kTOPK, {&input},
                               {{Field::kOperation, op}, {Field::kCount, k}, {Field::kAxes, axes}, {
                                    Field::kType,
                                    indices
                                }});
    }
    INonZeroLayer* addNonZero(ITensor& input, DataType indices) noexcept {
        return add<INonZeroLayer>(LayerType::kNON_ZERO, {&input}, {{ Field::kType, indices }});
    }
    INMSLayer* addNMS(ITensor& boxes, ITensor& scores, ITensor& limitPerClass, DataType indices) noexcept {
        return add<INMSLayer>(LayerType::kNMS, {&boxes, &scores, &limitPerClass}, {{ Field::kType, indices }});
    }

    // v10/layers.h
    INormalizationLayer* addNormalizationV2(ITensor& input, ITensor& scale, ITensor& bias, uint32_t axes) noexcept {
        return add<INormalizationLayer>(LayerType::kNORMALIZATION, {&input, &scale, &bias},
                                        {{Field::kAxes, axes},
                                         { Field::kIsV2,
                                           true }});
    }
    ISqueezeLayer* addSqueeze(ITensor& input, ITensor& axes) noexcept {
        return add<ISqueezeLayer>(LayerType::kSQUEEZE, {&input, &axes});
    }
    IUnsqueezeLayer* addUnsqueeze(ITensor& input, ITensor& axes) noexcept {
        return add<IUnsqueezeLayer>(LayerType::kUNSQUEEZE, {&input, &axes});
    }
    ICumulativeLayer* addCumulative(ITensor& input, ITensor& axis, CumulativeOperation op, bool exclusive,
                                    bool reverse) noexcept {
        return add<ICumulativeLayer>(LayerType::kCUMULATIVE, {&input, &axis},
                                     {{Field::kOperation, op},
                                      {Field::kExclusive, exclusive},
                                      { Field::kReverse,
                                        reverse }});
    }
    IRotaryEmbeddingLayer* addRotaryEmbedding(ITensor& input, ITensor& cosines, ITensor& sines, bool interleaved,
                                              int32_t width) noexcept {
        return add<IRotaryEmbeddingLayer>(LayerType::kROTARY_EMBEDDING, {&input, &cosines, &sines},
                                          {{Field::kInterleaved, interleaved},
                                           { Field::kCount,
                                             width }});
    }
    IAttention* addAttentionV2(ITensor& query, ITensor& key, ITensor& value, AttentionNormalizationOp op,
                               CausalMaskKind causality) noexcept {
        auto* const layer = add<IAttentionInputLayer>(LayerType::kATTENTION_INPUT, {&query, &key, &value},
                                                      {{Field::kOperation, op},
                                                       { Field::kCausality,
                                                         causality }});
        return layer != nullptr ? layer->getAttention() : nullptr;
    }
    IAttention* addAttention(ITensor& query, ITensor& key, ITensor& value, AttentionNormalizationOp op,
                             bool causal) noexcept {
        return addAttentionV2(query, key, value, op, causal ? CausalMaskKind::kUPPER_LEFT : CausalMaskKind::kNONE);
    }

    IDynamicQuantizeLayer* addDynamicQuantize(ITensor& input, int32_t axis, int32_t block, DataType type,
                                              DataType scaleType) noexcept {
        return add<IDynamicQuantizeLayer>(LayerType::kDYNAMIC_QUANTIZE, {&input},
                                          {{Field::kAxis, axis}, {Field::kCount, block}, {Field::kType, type}, {
                                               Field::kSecondType,
                                               scaleType
                                           }});
    }
    IDynamicQuantizeLayer* addDynamicQuantizeV2(ITensor& input, Dims const& block, DataType type,
                                                DataType scaleType) noexcept {
        return add<IDynamicQuantizeLayer>(LayerType::kDYNAMIC_QUANTIZE, {&input},
                                          {{Field::kBlockShape, block},
                                           {Field::kType, type},
                                           { Field::kSecondType,
                                             scaleType }});
    }
    IKVCacheUpdateLayer* addKVCacheUpdate(ITensor& cache, ITensor& update, ITensor& positions,
                                          KVCacheMode mode) noexcept {
        return add<IKVCacheUpdateLayer>(LayerType::kKVCACHE_UPDATE, {&cache, &update, &positions},
                                        {{ Field::kMode,
                                           mode }});
    }

    // v10/refused_layers.h
    IMoELayer* addMoE(ITensor& states, ITensor& experts, ITensor& scores) noexcept {
        return add<IMoELayer>(LayerType::kMOE, {&states, &experts, &scores});
    }
    IDistCollectiveLayer* addDistCollective(ITensor& input, CollectiveOperation op, ReduceOperation reduction,
                                            int64_t /*root*/, int64_t* /*groups*/, int64_t /*groupSize*/) noexcept {
        return add<IDistCollectiveLayer>(LayerType::kDIST_COLLECTIVE, {&input},
                                         {{Field::kOperation, op},
                                          { Field::kSecondOperation,
                                            reduction }});
    }
#endif

protected:
    apiv::VNetworkDefinition* mImpl = nullptr;

private:
    using Field = apiv::Field;

    template <typename Layer>
    Layer* add(LayerType type, std::initializer_list<ITensor*> inputs,
               std::initializer_list<apiv::FieldSetting> settings = {}) noexcept {
        return static_cast<Layer*>(mImpl->addLayer(type, inputs.begin(), static_cast<int32_t>(inputs.size()),
                                                   settings.begin(), settings.size()));
    }
};

} // namespace nvinfer1
