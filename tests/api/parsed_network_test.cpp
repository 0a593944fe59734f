// What a program may change after a parse.
#include "tests/api/onnx_models.h"

namespace kiln::test {
namespace {

TEST(ParsedNetwork, CanBeEdited) {
    Net net;
    ASSERT_TRUE(parse(net, scalingModel()));
    ITensor& x = *net->getInput(0);
    EXPECT_STREQ(x.getDimensionName(0), "n");
    x.setDimensions(dims({2}));
    x.setType(DataType::kHALF);
    ILayer* const product = layerNamed(net, "scaled_node");
    ASSERT_NE(product, nullptr);
    EXPECT_EQ(product, net->getLayer(0));
    EXPECT_EQ(product->getType(), LayerType::kELEMENTWISE);
    EXPECT_EQ(lengths(out(product).getDimensions()), Lengths{2});
    net->markOutput(out(product));
    product->setInput(0, out(net->addUnary(x, UnaryOperation::kNEG)));
    ITensor& y = *net->getOutput(0);
    net->unmarkOutput(y);
    net.mark(net->addReduce(y, ReduceOperation::kSUM, 1, false), "sum");
    Arrays results = net.run({{"x", {{2}, {3, -4}}}});
    EXPECT_TRUE(isNear(results["scaled"], {{2}, {-6, 8}}));
    EXPECT_TRUE(isNear(results["sum"], {{}, {8}}));
}

TEST(ParsedNetwork, ALayersSettingsCanBeReadAndChanged) {
    Net net;
    ASSERT_TRUE(parse(net, scalingModel()));
    net->getInput(0)->setDimensions(dims({2}));
    auto* const weights = static_cast<IConstantLayer*>(layerNamed(net, "w"));
    auto* const product = static_cast<IElementWiseLayer*>(layerNamed(net, "scaled_node"));
    auto* const relu = static_cast<IActivationLayer*>(layerNamed(net, "y_node"));
    ASSERT_EQ(weights->getWeights().count, 1);
    EXPECT_EQ(*static_cast<float const*>(weights->getWeights().values), 2);
    EXPECT_EQ(product->getOperation(), ElementWiseOperation::kPROD);
    EXPECT_EQ(relu->getActivationType(), ActivationType::kRELU);

    Arrays const x{{"x", {{2}, {3, -8}}}};
    weights->setWeights(net.weights({5}));
    EXPECT_TRUE(isNear(net.run(x)["y"], {{2}, {15, 0}}));
    product->setOperation(ElementWiseOperation::kSUM);
    relu->setActivationType(ActivationType::kLEAKY_RELU);
    relu->setAlpha(0.5);
    EXPECT_TRUE(isNear(net.run(x)["y"], {{2}, {8, -1.5}}));
    product->setOperation(ElementWiseOperation::kLESS);
    EXPECT_EQ(net.plan(), "");
    EXPECT_TRUE(net.log.reported("must keep their types"));
}

TEST(ParsedNetwork, WeightsThatABranchUsesTooCannotBeChanged) {
    auto const branch = [](std::string const& name, std::string const& op) {
        std::string const body = onnxNode(op, {"scaled", "w"}, name + "_y") + field(12, field(1, name + "_y"));
        return field(5, field(1, name) + field(20, 5) + field(6, body));
    };
    Net net;
    ASSERT_TRUE(parse(
        net, onnxModel(onnxInput("x", kOnnxFloat, field(1, 1)) +
                       field(5, field(1, 1) + field(2, kOnnxFloat) + field(8, "w") + field(9, floatBytes({2}))) +
                       onnxNode("Mul", {"x", "w"}, "scaled") + onnxNode("Less", {"x", "scaled"}, "which") +
                       onnxNode("If", {"which"}, "y", branch("then_branch", "Add") + branch("else_branch", "Sub")))));
    EXPECT_TRUE(isNear(net.run({{"x", {{1}, {3}}}})["y"], {{1}, {8}}));
    static_cast<IConstantLayer*>(layerNamed(net, "w"))->setWeights(net.weights({5}));
    EXPECT_EQ(net.plan(), "");
    EXPECT_TRUE(net.log.reported("has its own copy of these weights"));
}

TEST(ParsedNetwork, RestatingEachLayerOfATrainedModelKeepsItsResult) {
    Net net;
    ASSERT_TRUE(parserOf(net)->parseFromFile(std::getenv("KILN_TEST_MODEL"), 0));
    Lengths shape = lengths(net->getInput(0)->getDimensions());
    shape[0] = 1;
    net->getInput(0)->setDimensions(dims(shape));
    Arrays const pixels{{net->getInput(0)->getName(), {shape, noise(size_t{1} * shape[1] * shape[2] * shape[3])}}};
    Array const before = net.run(pixels).begin()->second;
    IConvolutionLayer* convolution = nullptr;
    for (int32_t index = 0; index < net->getNbLayers(); ++index) {
        ILayer* const layer = net->getLayer(index);
        if (layer->getType() == LayerType::kCONVOLUTION) {
            convolution = static_cast<IConvolutionLayer*>(layer);
            convolution->setKernelWeights(convolution->getKernelWeights());
        } else if (layer->getType() == LayerType::kPOOLING) {
            auto* const pooling = static_cast<IPoolingLayer*>(layer);
            pooling->setWindowSizeNd(pooling->getWindowSizeNd());
        }
    }
    EXPECT_TRUE(isNear(net.run(pixels).begin()->second, before, 1e-4));
    ASSERT_NE(convolution, nullptr);
    convolution->setKernelWeights(net.weights(Numbers(convolution->getKernelWeights().count)));
    EXPECT_FALSE(isNear(net.run(pixels).begin()->second, before, 1e-2));
}

TEST(ParsedNetwork, LayersCanBePutBetweenParsedOnes) {
    Net net;
    ASSERT_TRUE(parse(net, onnxModel(onnxInput("x", kOnnxFloat, field(1, 2)) + onnxNode("Neg", {"x"}, "n") +
                                     onnxNode("Sub", {"x", "n"}, "a") + onnxNode("Relu", {"a"}, "b") +
                                     onnxNode("Sub", {"b", "a"}, "y"))));
    ILayer* const sum = layerNamed(net, "a_node");
    ILayer* const relu = layerNamed(net, "b_node");
    relu->setInput(0, net.mark(net->addUnary(out(sum), UnaryOperation::kNEG), "negated"));
    sum->setInput(0, net.constant({{2}, {1, 2}}));
    Arrays results = net.run({{"x", {{2}, {3, -7}}}});
    EXPECT_TRUE(isNear(results["negated"], {{2}, {-4, 5}}));
    EXPECT_TRUE(isNear(results["y"], {{2}, {-4, 10}}));

    sum->setInput(0, net.constant({{1}, {1}}));
    EXPECT_EQ(net.plan(), "");
    EXPECT_TRUE(net.log.reported("must keep their types and shapes"));
    sum->setInput(0, out(relu));
    EXPECT_EQ(net.plan(), "");
    EXPECT_TRUE(net.log.reported("depends on its own output"));
}

/// y = x * w / the length of x, expanded to two elements, which is nothing to do for the x [2] that the model states.
std::string fixedModel() {
    std::string const two = field(1, 1) + field(2, kOnnxInt64) + field(8, "two") + field(7, 2);
    return onnxModel(onnxInput("x", kOnnxFloat, field(1, 2)) + field(5, two) +
                     field(5, field(1, 1) + field(2, kOnnxFloat) + field(8, "w") + field(9, floatBytes({6}))) +
                     onnxNode("Mul", {"x", "w"}, "scaled") + onnxNode("Shape", {"x"}, "shape") +
                     onnxNode("CastLike", {"shape", "x"}, "length") + onnxNode("Div", {"scaled", "length"}, "share") +
                     onnxNode("Expand", {"share", "two"}, "y"));
}

TEST(ParsedNetwork, AnInputsConstantDimensionsCanBeChanged) {
    Net net;
    ASSERT_TRUE(parse(net, fixedModel()));
    ITensor& x = *net->getInput(0);
    for (int32_t index = 0; index < net->getNbLayers(); ++index) {
        net->markOutput(out(net->getLayer(index)));
    }
    EXPECT_TRUE(isNear(net.run({{"x", {{2}, {1, 2}}}})["y"], {{2}, {3, 6}}));
    x.setDimensions(dims({1}));
    EXPECT_EQ(lengths(out(layerNamed(net, "scaled_node")).getDimensions()), Lengths{1});
    Arrays results = net.run({{"x", {{1}, {5}}}});
    EXPECT_TRUE(isNear(results["share"], {{1}, {30}}));
    EXPECT_TRUE(isNear(results["y"], {{2}, {30, 30}}));

    x.setDimensions(dims({-1}));
    net.profile("x", {1}, {1}, {2});
    net.config->setFlag(BuilderFlag::kREFIT);
    auto const engine = net.build();
    std::unique_ptr<IRefitter> const refitter(createInferRefitter(*engine, net.log));
    ASSERT_TRUE(refitter->setNamedWeights("w", net.weights({2})) && refitter->refitCudaEngine());
    std::unique_ptr<IExecutionContext> const context(engine->createExecutionContext());
    EXPECT_TRUE(isNear(run(*context, {{"x", {{1}, {5}}}})["y"], {{2}, {10, 10}}));
    EXPECT_TRUE(isNear(run(*context, {{"x", {{2}, {1, 2}}}})["y"], {{2}, {1, 2}}));
}

TEST(ParsedNetwork, NewDimensionsMustSuitTheModelAndExcludeOtherChanges) {
    Net net;
    ASSERT_TRUE(parse(net, fixedModel()));
    net->getInput(0)->setDimensions(dims({3}));
    EXPECT_EQ(net.plan(), "");
    EXPECT_TRUE(net.log.reported("node 'y_node' (Expand"));
    net->getInput(0)->setDimensions(dims({1}));
    static_cast<IElementWiseLayer*>(layerNamed(net, "scaled_node"))->setOperation(ElementWiseOperation::kSUM);
    EXPECT_EQ(net.plan(), "");
    EXPECT_TRUE(net.log.reported("cannot be changed together with a constant dimension"));
}

TEST(ParsedNetwork, ALayerThatOnlyResemblesItsTypeHasNoSettings) {
    Net net;
    ASSERT_TRUE(parse(net, onnxModel(onnxInput("x", kOnnxFloat, field(1, 2)) + onnxNode("LogSoftmax", {"x"}, "y"))));
    static_cast<ISoftMaxLayer*>(layerNamed(net, "y_node"))->setAxes(1);
    EXPECT_TRUE(net.log.reported("only resembles its type"));
}

TEST(ParsedNetwork, AFloatingInputBoundAsInt8NeedsItsRange) {
    Net net;
    ASSERT_TRUE(parse(net, scalingModel()));
    net->getInput(0)->setDimensions(dims({1}));
    net->getInput(0)->setType(DataType::kINT8);
    EXPECT_EQ(net.plan(), "");
    EXPECT_TRUE(net.log.reported("needs a dynamic range"));
    net->getInput(0)->setDynamicRange(-1, 1);
    EXPECT_TRUE(isNear(net.run({{"x", {{1}, {127}}}})["y"], {{1}, {2}}));
}

} // namespace
} // namespace kiln::test
