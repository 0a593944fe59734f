#include "tests/api/harness.h"

namespace kiln::test {
namespace {

Array row(Numbers const& values) { return {{1, 1, 1, static_cast<int32_t>(values.size())}, values}; }

TEST(WindowLayers, ConvolutionPaddingModes) {
    Net net;
    IConvolutionLayer* const layer = net->addConvolutionNd(net.input(row({1, 2, 3, 4, 5})), 1, DimsHW(1, 2),
                                                           net.weights({1, 10}), net.weights({100}));
    EXPECT_EQ(lengths(layer->getStrideNd()), (Lengths{1, 1}));
    layer->setStride({1, 2});
    for (auto const& [mode, expected] :
         std::map<PaddingMode, Numbers>{{PaddingMode::kEXPLICIT_ROUND_DOWN, {121, 143}},
                                        {PaddingMode::kEXPLICIT_ROUND_UP, {121, 143, 105}},
                                        {PaddingMode::kSAME_UPPER, {121, 143, 105}},
                                        {PaddingMode::kSAME_LOWER, {110, 132, 154}}}) {
        layer->setPaddingMode(mode);
        EXPECT_TRUE(isNear(net.result(layer), row(expected))) << static_cast<int>(mode);
    }
    layer->setPaddingMode(PaddingMode::kEXPLICIT_ROUND_DOWN);
    layer->setPrePadding(DimsHW(0, 1));
    layer->setDilation({1, 2});
    EXPECT_TRUE(isNear(net.result(layer), row({120, 142})));
    layer->setPaddingMode(PaddingMode::kCAFFE_ROUND_DOWN);
    EXPECT_TRUE(isNear(net.result(layer), row({120, 142, 104})));
}

TEST(WindowLayers, GroupedConvolutionInThreeDimensionsWithAKernelTensor) {
    Net net;
    IConvolutionLayer* const layer =
        net->addConvolutionNd(net.input({{1, 2, 2, 1, 1}, {1, 2, 3, 4}}), 2, Dims3(2, 1, 1), kNoWeights, kNoWeights);
    layer->setNbGroups(2);
    layer->setInput(1, net.input({{2, 1, 2, 1, 1}, {1, 10, 100, 1000}}));
    EXPECT_TRUE(isNear(net.result(layer), {{1, 2, 1, 1, 1}, {21, 4300}}));
}

TEST(WindowLayers, Deconvolution) {
    Net net;
    IDeconvolutionLayer* const layer =
        net->addDeconvolution(net.input(row({1, 2})), 1, {1, 3}, net.weights({1, 10, 100}), net.weights({0.5}));
    layer->setStrideNd(DimsHW(1, 2));
    EXPECT_TRUE(isNear(net.result(layer), row({1.5, 10.5, 102.5, 20.5, 200.5})));
    layer->setPaddingMode(PaddingMode::kSAME_LOWER);
    EXPECT_TRUE(isNear(net.result(layer), row({10.5, 102.5, 20.5, 200.5})));
}

TEST(WindowLayers, Pooling) {
    Net net;
    IPoolingLayer* const layer = net->addPooling(net.input(row({-2, -4, 6, 8, 10})), PoolingType::kMAX, {1, 2});
    layer->setStride({1, 2});
    layer->setPaddingMode(PaddingMode::kEXPLICIT_ROUND_UP);
    EXPECT_TRUE(isNear(net.result(layer), row({-2, 8, 10})));
    layer->setPadding({0, 1});
    EXPECT_EQ(lengths(out(layer).getDimensions()), (Lengths{1, 1, 1, 4}));
    layer->setPaddingMode(PaddingMode::kCAFFE_ROUND_UP);
    EXPECT_TRUE(isNear(net.result(layer), row({-2, 6, 10})));
    layer->setPoolingType(PoolingType::kAVERAGE);
    EXPECT_TRUE(isNear(net.result(layer), row({-2, 1, 9})));
    layer->setAverageCountExcludesPadding(false);
    EXPECT_TRUE(isNear(net.result(layer), row({-1, 1, 9})));
    layer->setPoolingType(PoolingType::kMAX_AVERAGE_BLEND);
    layer->setBlendFactor(0.25F);
    EXPECT_TRUE(isNear(net.result(layer), row({-1.75, 4.75, 9.75})));
}

TEST(WindowLayers, AnAverageThatRoundsUpCountsThePaddingButNotTheOverhang) {
    for (int32_t const width : {4, -1}) {
        Net net;
        ITensor& x = *net->addInput("x", DataType::kFLOAT, Dims4(1, 1, 1, width));
        IPoolingLayer* const layer = net->addPooling(x, PoolingType::kAVERAGE, {1, 3});
        layer->setStride({1, 2});
        layer->setPadding({0, 1});
        layer->setPaddingMode(PaddingMode::kEXPLICIT_ROUND_UP);
        layer->setAverageCountExcludesPadding(false);
        net.mark(layer);
        net.profile("x", {1, 1, 1, 4}, {1, 1, 1, 4}, {1, 1, 1, width < 0 ? 5 : 4});
        EXPECT_TRUE(isNear(net.run({{"x", row({3, 6, 9, 12})}})["y"], row({3, 9, 6}))) << width;
    }
}

TEST(WindowLayers, LocalResponseAndPadding) {
    Net net;
    EXPECT_TRUE(isNear(net.result(net->addLRN(net.input({{1, 3, 1, 1}, {1, 2, 3}}), 3, 3, 1, 1)),
                       {{1, 3, 1, 1}, {1.0 / 6, 2.0 / 15, 3.0 / 14}}));
    EXPECT_TRUE(isNear(net.result(net->addPadding(net.input(row({1, 2, 3})), {1, -1}, {0, 1})),
                       {{1, 1, 2, 3}, {0, 0, 0, 2, 3, 0}}));
}

TEST(WindowLayers, Resize) {
    Net net;
    IResizeLayer* const layer = net->addResize(net.input(row({0, 6})));
    float scales[] = {1, 1, 1, 2};
    layer->setScales(scales, 4);
    scales[3] = 0;
    EXPECT_EQ(layer->getScales(4, scales), 4);
    EXPECT_EQ(scales[3], 2);
    EXPECT_TRUE(isNear(net.result(layer), row({0, 0, 6, 6})));
    layer->setResizeMode(ResizeMode::kLINEAR);
    layer->setAlignCorners(true);
    EXPECT_TRUE(isNear(net.result(layer), row({0, 2, 4, 6})));
    layer->setCoordinateTransformation(ResizeCoordinateTransformation::kHALF_PIXEL);
    EXPECT_TRUE(isNear(net.result(layer), row({0, 1.5, 4.5, 6})));
    layer->setOutputDimensions(Dims4(1, 1, 1, 1));
    EXPECT_EQ(layer->getScales(0, nullptr), -1);
    EXPECT_TRUE(isNear(net.result(layer), row({3})));
    layer->setSelectorForSinglePixel(ResizeSelector::kUPPER);
    EXPECT_TRUE(isNear(net.result(layer), row({0})));
}

TEST(WindowLayers, ResizeByADecimalScaleGivesTheDecimalLength) {
    Net net;
    IResizeLayer* const layer = net->addResize(net.input({{10}, ramp(10)}));
    float const scale = 0.7F;
    layer->setScales(&scale, 1);
    EXPECT_EQ(lengths(out(layer).getDimensions()), Lengths{7});
}

TEST(WindowLayers, ResizeMapsByTheLengthsAndNotByTheScale) {
    Net net;
    IResizeLayer* const layer = net->addResize(net.input({{3}, {0, 4, 8}}));
    float const scale = 1.5;
    layer->setScales(&scale, 1);
    layer->setResizeMode(ResizeMode::kLINEAR);
    EXPECT_TRUE(isNear(net.result(layer), {{4}, {0, 3, 6, 8}}));
}

TEST(WindowLayers, GridSample) {
    Net net;
    IGridSampleLayer* const layer = net->addGridSample(net.input(row({2, 6})), net.input({{1, 1, 2, 2}, {0, 0, 2, 0}}));
    layer->setAlignCorners(true);
    EXPECT_TRUE(isNear(net.result(layer), row({4, 3})));
    EXPECT_TRUE(layer->setSampleMode(SampleMode::kCLAMP));
    EXPECT_FALSE(layer->setSampleMode(SampleMode::kWRAP));
    EXPECT_TRUE(net.log.reported("kREFLECT"));
    EXPECT_TRUE(isNear(net.result(layer), row({4, 6})));
}

TEST(WindowLayers, WrongSettingsNameTheirLayer) {
    Net net;
    ITensor& x = net.input(row({1, 2, 3}));
    EXPECT_EQ(net->addPooling(x, PoolingType::kMAX, {0, 1}), nullptr);
    EXPECT_TRUE(net.log.reported("must be positive"));
    ILayer* const layer = net->addConvolution(x, 2, {1, 2}, net.weights({1, 2, 3}), kNoWeights);
    layer->setName("stem");
    net.mark(layer);
    EXPECT_FALSE(net.builder->isNetworkSupported(*net.network, *net.config));
    EXPECT_TRUE(net.log.reported("layer 'stem' (Convolution): it needs 4 weights, of shape [2, 1, 1, 2], but has 3"));
}

} // namespace
} // namespace kiln::test
