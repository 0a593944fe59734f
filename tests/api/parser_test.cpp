#include "tests/api/plugins.h"
#include "tools/conformance/runner.h"

#include <NvCaffeParser.h>
#include <NvOnnxParser.h>
#include <NvUffParser.h>
#include <kiln/sdk/parser.h>

#include <fstream>

namespace kiln::test {
namespace {

// Enough of protobuf's wire format to write small models.
std::string varint(uint64_t value) {
    return value < 128 ? std::string(1, static_cast<char>(value)) : static_cast<char>(value | 128) + varint(value >> 7);
}
std::string number(uint64_t field, int64_t value) { return varint(field << 3) + varint(static_cast<uint64_t>(value)); }
std::string bytes(uint64_t field, std::string const& value) {
    return varint(field << 3 | 2) + varint(value.size()) + value;
}
std::string floats(std::vector<float> const& values) {
    return {reinterpret_cast<char const*>(values.data()), values.size() * sizeof(float)};
}

constexpr int kOnnxFloat = 1;
constexpr int kOnnxInt64 = 7;

/// `length` is a name or a number, as a field of a dimension.
std::string onnxInput(std::string const& name, int type, std::string const& length) {
    return bytes(11, bytes(1, name) + bytes(2, bytes(1, number(1, type) + bytes(2, bytes(1, length)))));
}

std::string onnxNode(std::string const& type, std::vector<std::string> const& inputs, std::string const& output,
                     std::string const& attributes = "") {
    std::string node = bytes(2, output) + bytes(3, output + "_node") + bytes(4, type) + attributes;
    for (std::string const& input : inputs) {
        node += bytes(1, input);
    }
    return bytes(1, node);
}

std::string onnxModel(std::string const& graph) {
    return number(1, 8) + bytes(8, number(2, 17)) + bytes(7, graph + bytes(12, bytes(1, "y")));
}

/// y = relu(x * w).
std::string scalingModel() {
    return onnxModel(onnxInput("x", kOnnxFloat, bytes(2, "n")) +
                     bytes(5, number(1, 1) + number(2, kOnnxFloat) + bytes(8, "w") + bytes(9, floats({2}))) +
                     onnxNode("Mul", {"x", "w"}, "scaled") + onnxNode("Relu", {"scaled"}, "y"));
}

std::unique_ptr<nvonnxparser::IParser> parserOf(Net& net) {
    return std::unique_ptr<nvonnxparser::IParser>(nvonnxparser::createParser(*net.network, net.log));
}
bool parse(Net& net, std::string const& model) { return parserOf(net)->parse(model.data(), model.size()); }

ILayer* layerNamed(Net const& net, std::string const& name) {
    for (int32_t index = 0; index < net->getNbLayers(); ++index) {
        if (net->getLayer(index)->getName() == name) {
            return net->getLayer(index);
        }
    }
    return nullptr;
}

TEST(OnnxParser, ATrainedModelMatchesTheReference) {
    char const* const path = std::getenv("KILN_TEST_MODEL");
    Net net;
    net.config->setBuilderOptimizationLevel(3);
    ASSERT_TRUE(parserOf(net)->parseFromFile(path, 0));
    std::string const input = net->getInput(0)->getName();
    std::string const output = net->getOutput(0)->getName();
    Lengths shape = lengths(net->getInput(0)->getDimensions());
    ASSERT_EQ(std::exchange(shape[0], 3), -1);
    net.profile(input.c_str(), shape, shape, shape);
    Numbers const pixels = noise(3 * shape[1] * shape[2] * shape[3]);

    TestGraph graph;
    parseModel({.path = path}, graph.raw());
    HostTensor const expected =
        runReference(graph, {{input, floatsOf({shape.begin(), shape.end()}, pixels)}}).at(output);
    EXPECT_TRUE(isNear(net.run({{input, {shape, pixels}}})[output], {{3, 10}, expected.reals()}, 1e-4));
}

TEST(OnnxParser, AParsedNetworkCanBeEdited) {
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

TEST(OnnxParser, AParsedLayersSettingsCanBeReadAndChanged) {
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

TEST(OnnxParser, RestatingEachLayerOfATrainedModelKeepsItsResult) {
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

TEST(OnnxParser, LayersCanBePutBetweenParsedOnes) {
    Net net;
    ASSERT_TRUE(parse(net, onnxModel(onnxInput("x", kOnnxFloat, number(1, 2)) + onnxNode("Neg", {"x"}, "n") +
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
    std::string const two = number(1, 1) + number(2, kOnnxInt64) + bytes(8, "two") + number(7, 2);
    return onnxModel(onnxInput("x", kOnnxFloat, number(1, 2)) + bytes(5, two) +
                     bytes(5, number(1, 1) + number(2, kOnnxFloat) + bytes(8, "w") + bytes(9, floats({6}))) +
                     onnxNode("Mul", {"x", "w"}, "scaled") + onnxNode("Shape", {"x"}, "shape") +
                     onnxNode("CastLike", {"shape", "x"}, "length") + onnxNode("Div", {"scaled", "length"}, "share") +
                     onnxNode("Expand", {"share", "two"}, "y"));
}

TEST(OnnxParser, AnInputsConstantDimensionsCanBeChanged) {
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

TEST(OnnxParser, NewDimensionsMustSuitTheModelAndExcludeOtherChanges) {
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

TEST(OnnxParser, ALayerThatOnlyResemblesItsTypeHasNoSettings) {
    Net net;
    ASSERT_TRUE(parse(net, onnxModel(onnxInput("x", kOnnxFloat, number(1, 2)) + onnxNode("LogSoftmax", {"x"}, "y"))));
    static_cast<ISoftMaxLayer*>(layerNamed(net, "y_node"))->setAxes(1);
    EXPECT_TRUE(net.log.reported("only resembles its type"));
}

TEST(OnnxParser, AnInputThatIsAnOutputGivesUpItsName) {
    Net net;
    ASSERT_TRUE(parse(net, onnxModel(onnxInput("y", kOnnxFloat, number(1, 2)))));
    EXPECT_TRUE(isNear(net.run({{"__y", {{2}, {3, 4}}}})["y"], {{2}, {3, 4}}));
}

TEST(OnnxParser, AFloatingInputBoundAsInt8NeedsItsRange) {
    Net net;
    ASSERT_TRUE(parse(net, scalingModel()));
    net->getInput(0)->setDimensions(dims({1}));
    net->getInput(0)->setType(DataType::kINT8);
    EXPECT_EQ(net.plan(), "");
    EXPECT_TRUE(net.log.reported("needs a dynamic range"));
    net->getInput(0)->setDynamicRange(-1, 1);
    EXPECT_TRUE(isNear(net.run({{"x", {{1}, {127}}}})["y"], {{1}, {2}}));
}

TEST(OnnxParser, InitializersCanBeRefitted) {
    Net net;
    ASSERT_TRUE(parse(net, scalingModel()));
    net.profile("x", {1}, {1}, {2});
    net.config->setFlag(BuilderFlag::kREFIT);
    auto const engine = net.build();
    std::unique_ptr<IRefitter> const refitter(createInferRefitter(*engine, net.log));
    ASSERT_TRUE(refitter->setNamedWeights("w", net.weights({5})) && refitter->refitCudaEngine());
    EXPECT_TRUE(
        isNear(run(*std::unique_ptr<IExecutionContext>(engine->createExecutionContext()), {{"x", {{2}, {1, 2}}}})["y"],
               {{2}, {5, 10}}));
}

TEST(OnnxParser, Int64BindsAsInt32UnlessKept) {
    std::string const model = onnxModel(onnxInput("x", kOnnxInt64, number(1, 2)) + onnxNode("Mul", {"x", "x"}, "y"));
    for (bool const keeps : {false, true}) {
        Net net;
        auto const parser = parserOf(net);
        parser->setFlags(keeps ? 1U << static_cast<int>(nvonnxparser::OnnxParserFlag::kKEEP_INT64) : 0);
        ASSERT_TRUE(parser->parse(model.data(), model.size()));
        EXPECT_EQ(net->getInput(0)->getType(), keeps ? DataType::kINT64 : DataType::kINT32);
        EXPECT_TRUE(isNear(net.run({{"x", {{2}, {3, 100000}}}})["y"], {{2}, {9, keeps ? 1e10 : INT32_MAX}}, 0));
    }
}

TEST(OnnxParser, AnUnknownOperatorIsAPluginOrAnError) {
    std::string const attributes = bytes(5, bytes(1, "copies") + number(3, 2) + number(20, 2));
    auto const modelWith = [&](char const* type) {
        return onnxModel(onnxInput("x", kOnnxFloat, bytes(2, "n")) + onnxNode("Neg", {"x"}, "a") +
                         onnxNode(type, {"a"}, "b", attributes) + onnxNode("Neg", {"b"}, "y"));
    };
    Net net;
    auto const parser = parserOf(net);
    std::string const unknown = modelWith("Mystery");
    SubGraphCollection_t parts;
    EXPECT_FALSE(parser->supportsModel(unknown.data(), unknown.size(), parts));
    EXPECT_EQ(parts, (SubGraphCollection_t{{{0}, false}, {{2}, false}}));
    EXPECT_TRUE(net.log.reported("Mystery"));
    ASSERT_EQ(parser->getNbErrors(), 1);
    EXPECT_EQ(parser->getError(0)->code(), nvonnxparser::ErrorCode::kUNSUPPORTED_NODE);
    EXPECT_EQ(parser->getError(0)->node(), 1);
    EXPECT_FALSE(parser->parseFromFile("/no/such/model.onnx", 0));
    EXPECT_TRUE(net.log.reported("/no/such/model.onnx"));
    EXPECT_EQ(net->getNbLayers(), 0);

    EXPECT_TRUE(parser->supportsOperator("Repeat") && parser->supportsOperator("Conv") &&
                !parser->supportsOperator("Mystery"));
    ASSERT_TRUE(parse(net, modelWith("Repeat")));
    net.profile("x", {1}, {2}, {3});
    EXPECT_TRUE(isNear(net.run({{"x", {{2}, {1, 2}}}})["y"], {{4}, {1, 2, 1, 2}}));
}

std::string blob(std::vector<float> const& values) {
    return bytes(7, bytes(1, varint(1) + varint(values.size()))) + bytes(5, floats(values));
}

TEST(CaffeParser, AMeanCanBeSubtractedBeforeLayerZero) {
    std::string const deploy = R"(
        input: "data" input_shape { dim: 1 dim: 1 dim: 1 dim: 2 }
        layer { name: "conv" type: "Convolution" bottom: "data" top: "maps"
                convolution_param { num_output: 1 kernel_size: 1 } })";
    std::string const model = bytes(100, bytes(1, "conv") + bytes(7, blob({10})) + bytes(7, blob({1})));
    Net net(false);
    std::unique_ptr<nvcaffeparser1::ICaffeParser> const parser(nvcaffeparser1::createCaffeParser());
    auto const* const blobs = parser->parseBuffers(reinterpret_cast<uint8_t const*>(deploy.data()), deploy.size(),
                                                   reinterpret_cast<uint8_t const*>(model.data()), model.size(),
                                                   *net.network, DataType::kFLOAT);
    ASSERT_NE(blobs, nullptr);
    net->markOutput(*blobs->find("maps"));
    ITensor& mean = net.constant({{1, 1, 2}, {1, 2}});
    net->getLayer(0)->setInput(0, out(net->addElementWise(*net->getInput(0), mean, ElementWiseOperation::kSUB)));
    EXPECT_TRUE(isNear(net.run({{"data", {{1, 1, 2}, {3, 5}}}})["maps"], {{1, 1, 2}, {21, 31}}));
}

TEST(CaffeParser, BlobsWeightsAndAPluginLayer) {
    struct Factory final : nvcaffeparser1::IPluginFactoryV2 {
        bool isPluginV2(char const* layer) noexcept override { return layer == std::string("own"); }
        IPluginV2* createPlugin(char const*, Weights const* weights, int32_t, char const*) noexcept override {
            plugin = makeRepeat({PluginVersion::kV2, *static_cast<float const*>(weights[0].values), 2});
            return plugin.get();
        }
        std::shared_ptr<IPluginV2> plugin;
    } factory;
    std::string const deploy = R"(
        input: "data" input_shape { dim: 10 dim: 1 dim: 1 dim: 2 }
        layer { name: "own" type: "Own" bottom: "data" top: "repeated" }
        layer { name: "dense" type: "InnerProduct" bottom: "repeated" top: "score" inner_product_param { num_output: 1 bias_term: false } }
        layer { name: "relu" type: "ReLU" bottom: "score" top: "score" })";
    std::string const model = bytes(100, bytes(1, "own") + bytes(7, blob({10}))) +
                              bytes(100, bytes(1, "dense") + bytes(7, blob({1, 2, 3, 4})));

    Net net(false);
    std::unique_ptr<nvcaffeparser1::ICaffeParser> const parser(nvcaffeparser1::createCaffeParser());
    parser->setPluginFactoryV2(&factory);
    auto const* const blobs = parser->parseBuffers(reinterpret_cast<uint8_t const*>(deploy.data()), deploy.size(),
                                                   reinterpret_cast<uint8_t const*>(model.data()), model.size(),
                                                   *net.network, DataType::kFLOAT);
    ASSERT_NE(blobs, nullptr);
    EXPECT_EQ(blobs->find("missing"), nullptr);
    EXPECT_EQ(blobs->find("data"), net->getInput(0));
    net->markOutput(*blobs->find("score"));
    EXPECT_TRUE(isNear(net.run({{"data", {{1, 1, 2}, {1, 2}}}})["score"], {{1, 1, 1}, {160}}));
    EXPECT_TRUE(isNear(net.run({{"data", {{1, 1, 2}, {1, -2}}}})["score"], {{1, 1, 1}, {0}}));

    static_cast<IActivationLayer*>(layerNamed(net, "relu"))->setActivationType(ActivationType::kTANH);
    EXPECT_TRUE(isNear(net.run({{"data", {{1, 1, 2}, {1, -2}}}})["score"], {{1, 1, 1}, {-1}}));

    std::string const path = testing::TempDir() + "kiln-mean-" + std::to_string(getpid()) + ".binaryproto";
    std::ofstream(path, std::ios::binary) << blob({1, 2, 3});
    std::unique_ptr<nvcaffeparser1::IBinaryProtoBlob> const mean(parser->parseBinaryProto(path.c_str()));
    std::remove(path.c_str());
    EXPECT_EQ(lengths(mean->getDimensions()), (Lengths{1, 1, 1, 3}));
    EXPECT_EQ(static_cast<float const*>(mean->getData())[2], 3);
    EXPECT_EQ(parser->parse(path.c_str(), nullptr, *net.network, DataType::kFLOAT), nullptr);
    EXPECT_TRUE(net.log.reported(path));
}

TEST(UffParser, APluginSeesTheChannelsFirst) {
    auto const field = [](std::string const& name, std::string const& data) {
        return bytes(4, bytes(1, name) + bytes(2, data));
    };
    constexpr int kUffFloat = 0x20020;
    std::string const input = bytes(1, "in") + bytes(3, "Input") + field("dtype", number(101, kUffFloat)) +
                              field("shape", bytes(8, bytes(1, "\1\1\1\2")));
    std::string const repeat = bytes(1, "out") + bytes(2, "in") + bytes(3, "_Repeat") + field("copies", number(7, 2));
    std::string const model =
        number(1, 1) + number(2, 1) + bytes(4, bytes(1, "main") + bytes(2, repeat) + bytes(2, input));

    Net net(false);
    std::unique_ptr<nvuffparser::IUffParser> const parser(nvuffparser::createUffParser());
    parser->registerInput("in", Dims3(2, 1, 2), nvuffparser::UffInputOrder::kNCHW);
    parser->registerOutput("out");
    ASSERT_TRUE(parser->parseBuffer(model.data(), model.size(), *net.network));
    EXPECT_TRUE(isNear(net.run({{"in", {{2, 1, 2}, {1, 2, 3, 4}}}})["out"], {{1, 4, 2}, {1, 3, 2, 4, 1, 3, 2, 4}}));
}

} // namespace
} // namespace kiln::test
