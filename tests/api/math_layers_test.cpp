#include "tests/api/harness.h"

#include <cmath>
#include <functional>

namespace kiln::test {
namespace {

Array mapped(Array array, std::function<double(double)> const& function) {
    for (double& value : array.values) {
        value = function(value);
    }
    return array;
}

TEST(MathLayers, Activations) {
    Net net;
    Array const x{{5}, {-3, -0.5, 0, 0.25, 4}};
    static constexpr double kA = 0.25;
    static constexpr double kB = 1.5;
    auto const elu = [](double v) { return v < 0 ? kA * std::expm1(v) : v; };
    std::vector<std::function<double(double)>> const functions = {
        [](double v) { return std::max(v, 0.0); },
        [](double v) { return 1 / (1 + std::exp(-v)); },
        [](double v) { return std::tanh(v); },
        [](double v) { return v < 0 ? kA * v : v; },
        elu,
        [&](double v) { return kB * elu(v); },
        [](double v) { return v / (1 + std::abs(v)); },
        [](double v) { return kA * std::log1p(std::exp(kB * v)); },
        [](double v) { return std::min(std::max(v, kA), kB); },
        [](double v) { return std::min(std::max(kA * v + kB, 0.0), 1.0); },
        [](double v) { return kA * std::tanh(kB * v); },
        [](double v) { return v > kA ? v : 0; }};
    ASSERT_EQ(functions.size(), EnumMax<ActivationType>());
    ITensor& input = net.input(x);
    for (size_t type = 0; type < functions.size(); ++type) {
        IActivationLayer* const layer = net->addActivation(input, static_cast<ActivationType>(type));
        layer->setAlpha(kA);
        layer->setBeta(kB);
        net.mark(layer, std::to_string(type).c_str());
    }
    Arrays results = net.run();
    for (size_t type = 0; type < functions.size(); ++type) {
        EXPECT_TRUE(isNear(results[std::to_string(type)], mapped(x, functions[type]))) << type;
    }
}

TEST(MathLayers, AlphaAndBetaStartAsInOnnx) {
    using enum ActivationType;
    Net net;
    ITensor& x = net.input({{2}, {-1, 0.5}});
    for (auto const& [type, expected] : std::map<ActivationType, Numbers>{{kLEAKY_RELU, {-0.01, 0.5}},
                                                                          {kELU, {-0.6321206, 0.5}},
                                                                          {kSELU, {-1.1113307, 0.5253505}},
                                                                          {kSOFTPLUS, {0.3132617, 0.9740770}},
                                                                          {kCLIP, {-1, 0.5}},
                                                                          {kHARD_SIGMOID, {0.3, 0.6}},
                                                                          {kSCALED_TANH, {-0.7615942, 0.4621172}},
                                                                          {kTHRESHOLDED_RELU, {0, 0}}}) {
        EXPECT_TRUE(isNear(net.result(net->addActivation(x, type)), {{2}, expected})) << static_cast<int>(type);
    }
    EXPECT_EQ(net->addActivation(x, kSOFTPLUS)->getBeta(), 1);
}

TEST(MathLayers, OnlyActivationsWithoutFactorsTakeIntegers) {
    Net net;
    IActivationLayer* const layer =
        net->addActivation(net.input({{2}, {-300, 7}}, DataType::kINT32), ActivationType::kRELU);
    EXPECT_TRUE(isNear(net.result(layer), {{2}, {0, 7}}));
    layer->setActivationType(ActivationType::kLEAKY_RELU);
    EXPECT_EQ(out(layer).getDimensions().nbDims, -1);
    EXPECT_TRUE(net.log.reported("needs a floating input, but has int32"));
}

TEST(MathLayers, UnaryOperations) {
    using Op = UnaryOperation;
    std::map<Op, double (*)(double)> const functions = {
        {Op::kEXP, exp},   {Op::kLOG, log},   {Op::kSQRT, sqrt},   {Op::kRECIP, [](double v) { return 1 / v; }},
        {Op::kABS, fabs},  {Op::kSIN, sin},   {Op::kCOS, cos},     {Op::kNEG, [](double v) { return -v; }},
        {Op::kTAN, tan},   {Op::kSINH, sinh}, {Op::kCOSH, cosh},   {Op::kASIN, asin},
        {Op::kACOS, acos}, {Op::kATAN, atan}, {Op::kASINH, asinh}, {Op::kATANH, atanh},
        {Op::kCEIL, ceil}, {Op::kERF, erf},   {Op::kFLOOR, floor}, {Op::kROUND, nearbyint}};
    Net net;
    Array const x{{3}, {0.125, 0.5, 0.875}};
    ITensor& input = net.input(x);
    for (auto const& [operation, function] : functions) {
        net.mark(net->addUnary(input, operation), std::to_string(static_cast<int>(operation)).c_str());
    }
    ITensor& wide = net.input({{3}, {2, -HUGE_VAL, 0}});
    net.mark(net->addUnary(wide, Op::kSIGN), "sign");
    net.mark(net->addUnary(out(net->addUnary(wide, Op::kISINF)), Op::kNOT), "finite");
    net.mark(net->addUnary(net.input({{1}, {2}}), Op::kACOSH), "acosh");
    Arrays results = net.run();
    for (auto const& [operation, function] : functions) {
        EXPECT_TRUE(isNear(results[std::to_string(static_cast<int>(operation))], mapped(x, function)));
    }
    EXPECT_TRUE(isNear(results["sign"], {{3}, {1, -1, 0}}));
    EXPECT_TRUE(isNear(results["finite"], {{3}, {1, 0, 1}}));
    EXPECT_TRUE(isNear(results["acosh"], {{1}, {std::acosh(2)}}));
}

TEST(MathLayers, ElementwiseOperations) {
    using Op = ElementWiseOperation;
    Net net;
    std::map<DataType, std::pair<ITensor*, ITensor*>> operands;
    for (DataType const type : {DataType::kFLOAT, DataType::kINT32}) {
        operands[type] = {&net.input({{3}, {-7, 2, 9}}, type), &net.input({{1}, {2}}, type)};
    }
    operands[DataType::kBOOL] = {&net.input({{3}, {0, 1, 1}}, DataType::kBOOL),
                                 &net.input({{3}, {0, 0, 1}}, DataType::kBOOL)};
    std::vector<std::tuple<Op, DataType, Numbers>> const rows = {
        {Op::kSUM, DataType::kFLOAT, {-5, 4, 11}},      {Op::kPROD, DataType::kFLOAT, {-14, 4, 18}},
        {Op::kMAX, DataType::kFLOAT, {2, 2, 9}},        {Op::kMIN, DataType::kINT32, {-7, 2, 2}},
        {Op::kSUB, DataType::kFLOAT, {-9, 0, 7}},       {Op::kDIV, DataType::kFLOAT, {-3.5, 1, 4.5}},
        {Op::kDIV, DataType::kINT32, {-3, 1, 4}},       {Op::kPOW, DataType::kFLOAT, {49, 4, 81}},
        {Op::kFLOOR_DIV, DataType::kFLOAT, {-4, 1, 4}}, {Op::kFLOOR_DIV, DataType::kINT32, {-4, 1, 4}},
        {Op::kAND, DataType::kBOOL, {0, 0, 1}},         {Op::kOR, DataType::kBOOL, {0, 1, 1}},
        {Op::kXOR, DataType::kBOOL, {0, 1, 0}},         {Op::kEQUAL, DataType::kINT32, {0, 1, 0}},
        {Op::kGREATER, DataType::kFLOAT, {0, 0, 1}},    {Op::kLESS, DataType::kFLOAT, {1, 0, 0}}};
    for (size_t row = 0; row < rows.size(); ++row) {
        auto const [left, right] = operands[std::get<1>(rows[row])];
        net.mark(net->addElementWise(*left, *right, std::get<0>(rows[row])), std::to_string(row).c_str());
    }
    Arrays results = net.run();
    for (size_t row = 0; row < rows.size(); ++row) {
        EXPECT_TRUE(isNear(results[std::to_string(row)], {{3}, std::get<2>(rows[row])})) << row;
    }
}

TEST(MathLayers, SelectAndParametricRelu) {
    Net net;
    ITensor& x = net.input({{2, 2}, {-1, 2, -3, 4}});
    ITensor& slopes = net.constant({{2, 1}, {10, 100}});
    EXPECT_TRUE(isNear(net.result(net->addParametricReLU(x, slopes)), {{2, 2}, {-10, 2, -300, 4}}));
    EXPECT_TRUE(isNear(net.result(net->addSelect(net.input({{1, 2}, {1, 0}}, DataType::kBOOL), x, slopes)),
                       {{2, 2}, {-1, 10, -3, 100}}));
}

TEST(MathLayers, ScaleModes) {
    Net net;
    ITensor& x = net.input({{1, 2, 1, 2}, {1, 2, 3, 4}});
    EXPECT_TRUE(
        isNear(net.result(net->addScale(x, ScaleMode::kUNIFORM, net.weights({1}), net.weights({2}), net.weights({2}))),
               {{1, 2, 1, 2}, {9, 25, 49, 81}}));
    IScaleLayer* const channels =
        net->addScale(x, ScaleMode::kCHANNEL, kNoWeights, net.weights({10, 100}), net.weights({1, 1}));
    EXPECT_EQ(channels->getChannelAxis(), 1);
    EXPECT_TRUE(isNear(net.result(channels), {{1, 2, 1, 2}, {10, 20, 300, 400}}));
    channels->setChannelAxis(3);
    EXPECT_TRUE(isNear(net.result(channels), {{1, 2, 1, 2}, {10, 200, 30, 400}}));
    EXPECT_TRUE(
        isNear(net.result(net->addScaleNd(x, ScaleMode::kELEMENTWISE, net.weights({1, 2, 3, 4}, DataType::kHALF),
                                          kNoWeights, kNoWeights, 1)),
               {{1, 2, 1, 2}, {2, 4, 6, 8}}));
}

TEST(MathLayers, CastsRoundAndShowTheirType) {
    Net net;
    ITensor& x = net.input({{3}, {2049, -1.75, 0}});
    ICastLayer* const cast = net->addCast(x, DataType::kHALF);
    ILayer* const doubled = net->addElementWise(out(cast), out(cast), ElementWiseOperation::kSUM);
    EXPECT_EQ(out(doubled).getType(), DataType::kHALF);
    EXPECT_TRUE(isNear(net.result(net->addCast(out(cast), DataType::kFLOAT)), {{3}, {2048, -1.75, 0}}, 0));
    cast->setToType(DataType::kINT64);
    EXPECT_EQ(out(doubled).getType(), DataType::kINT64);
    EXPECT_TRUE(isNear(net.result(doubled), {{3}, {4098, -2, 0}}, 0));
    cast->setToType(DataType::kBF16);
    EXPECT_TRUE(isNear(net.result(cast), {{3}, {2048, -1.75, 0}}, 0));
    IIdentityLayer* const identity = net->addIdentity(x);
    identity->setOutputType(0, DataType::kBOOL);
    EXPECT_TRUE(isNear(net.result(identity), {{3}, {1, 1, 0}}, 0));
    EXPECT_TRUE(isNear(net.result(net->addCast(net.input({{2}, {7, 255}}, DataType::kUINT8), DataType::kFLOAT)),
                       {{2}, {7, 255}}, 0));
}

TEST(MathLayers, QuantizeAndDequantizeByChannel) {
    Net net;
    ITensor& scales = net.constant({{2}, {0.5, 2}});
    IQuantizeLayer* const quantize = net->addQuantize(net.input({{2, 2}, {1.25, 100, 3, -500}}), scales);
    quantize->setAxis(0);
    EXPECT_TRUE(isNear(net.result(quantize), {{2, 2}, {2, 127, 2, -128}}));
    IDequantizeLayer* const dequantize = net->addDequantize(out(quantize), scales);
    dequantize->setAxis(0);
    dequantize->setInput(2, net.constant({{2}, {1, 0}}, DataType::kINT8));
    EXPECT_TRUE(isNear(net.result(dequantize), {{2, 2}, {0.5, 63, 4, -256}}));
}

TEST(MathLayers, Products) {
    Net net;
    ITensor& matrix = net.input({{2, 3}, ramp(6, 1)});
    ITensor& vector = net.input({{3}, {1, 0, -1}});
    using Op = MatrixOperation;
    EXPECT_TRUE(isNear(net.result(net->addMatrixMultiply(matrix, Op::kNONE, matrix, Op::kTRANSPOSE)),
                       {{2, 2}, {14, 32, 32, 77}}));
    EXPECT_TRUE(
        isNear(net.result(net->addMatrixMultiply(vector, Op::kVECTOR, matrix, Op::kTRANSPOSE)), {{2}, {-2, -2}}));
    EXPECT_TRUE(isNear(net.result(net->addMatrixMultiply(vector, Op::kVECTOR, vector, Op::kVECTOR)), {{}, {2}}));
    ITensor* const operands[] = {&matrix, &vector};
    EXPECT_TRUE(isNear(net.result(net->addEinsum(operands, 2, "ij,j->ji")), {{3, 2}, {1, 4, 0, 0, -3, -6}}));
    ITensor& images = net.input({{2, 2, 1, 1}, {1, 2, 3, 4}});
    EXPECT_TRUE(
        isNear(net.result(net->addFullyConnected(images, 3, net.weights({1, 0, 0, 1, 1, 1}), net.weights({0, 0, 10}))),
               {{2, 3, 1, 1}, {1, 2, 13, 3, 4, 17}}));
}

TEST(MathLayers, Reductions) {
    Net net;
    IReduceLayer* const layer = net->addReduce(net.input({{2, 3}, ramp(6, 1)}), ReduceOperation::kSUM, 0b11, true);
    EXPECT_TRUE(isNear(net.result(layer), {{1, 1}, {21}}));
    layer->setReduceAxes(0b10);
    layer->setKeepDimensions(false);
    std::vector<Numbers> const expected = {{6, 15}, {6, 120}, {3, 6}, {1, 4}, {2, 5}};
    for (size_t operation = 0; operation < expected.size(); ++operation) {
        layer->setOperation(static_cast<ReduceOperation>(operation));
        EXPECT_TRUE(isNear(net.result(layer), {{2}, expected[operation]}));
    }
}

TEST(MathLayers, Softmaxes) {
    Net net;
    ITensor& x = net.input({{1, 2, 2}, {0, std::log(3), 0, 0}});
    ISoftMaxLayer* const layer = net->addSoftMax(x);
    EXPECT_EQ(layer->getAxes(), 0b1);
    EXPECT_TRUE(isNear(net.result(layer), {{1, 2, 2}, {1, 1, 1, 1}}));
    layer->setAxes(0b10);
    EXPECT_TRUE(isNear(net.result(layer), {{1, 2, 2}, {0.5, 0.75, 0.5, 0.25}}));
    layer->setAxes(0b100);
    EXPECT_TRUE(isNear(net.result(layer), {{1, 2, 2}, {0.25, 0.75, 0.5, 0.5}}));
    EXPECT_TRUE(isNear(net.result(net->addRaggedSoftMax(x, net.input({{1, 2, 1}, {2, 1}}, DataType::kINT32))),
                       {{1, 2, 2}, {0.25, 0.75, 1, 0}}));
}

TEST(MathLayers, NormalizationOverAnyAxesAndGroups) {
    Net net;
    ITensor& x = net.input({{1, 4, 2}, {0, 2, 0, 2, 1, 1, 5, 5}});
    INormalizationLayer* const layer =
        net->addNormalization(x, net.constant({{1, 2, 1}, {1, 10}}), net.constant({{1, 2, 1}, {0, 1}}), 0b100);
    layer->setNbGroups(2);
    layer->setEpsilon(0);
    layer->setComputePrecision(DataType::kHALF);
    EXPECT_TRUE(isNear(net.result(layer), {{1, 4, 2}, {-1, 1, -1, 1, -9, -9, 11, 11}}));
    ITensor& one = net.constant({{1, 1, 1}, {1}});
    INormalizationLayer* const inner = net->addNormalization(net.input({{1, 2, 2}, {0, 8, 6, 2}}), one, one, 0b10);
    inner->setEpsilon(16);
    EXPECT_TRUE(isNear(net.result(inner), {{1, 2, 2}, {0.4, 1.6, 1.6, 0.4}}));
    inner->setComputePrecision(DataType::kINT32);
    EXPECT_EQ(out(inner).getDimensions().nbDims, -1);
    EXPECT_TRUE(net.log.reported("floating compute precision"));
}

} // namespace
} // namespace kiln::test
