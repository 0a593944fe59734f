#include "tests/api/onnx_models.h"
#include "tests/api/plugins.h"
#include "tools/conformance/runner.h"

#include <NvCaffeParser.h>
#include <NvUffParser.h>
#include <kiln/sdk/parser.h>

#include <fstream>

namespace kiln::test {
namespace {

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

TEST(OnnxParser, AnInputThatIsAnOutputGivesUpItsName) {
    Net net;
    ASSERT_TRUE(parse(net, onnxModel(onnxInput("y", kOnnxFloat, field(1, 2)))));
    EXPECT_TRUE(isNear(net.run({{"__y", {{2}, {3, 4}}}})["y"], {{2}, {3, 4}}));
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
    std::string const model = onnxModel(onnxInput("x", kOnnxInt64, field(1, 2)) + onnxNode("Mul", {"x", "x"}, "y"));
    for (bool const keeps : {false, true}) {
        Net net;
        auto const parser = parserOf(net);
        parser->setFlags(keeps ? 1U << static_cast<int>(nvonnxparser::OnnxParserFlag::kKEEP_INT64) : 0);
        ASSERT_TRUE(parser->parse(model.data(), model.size()));
        EXPECT_EQ(net->getInput(0)->getType(), keeps ? DataType::kINT64 : DataType::kINT32);
        EXPECT_EQ(net.log.warned("the INT64 input 'x' is bound as INT32"), !keeps);
        EXPECT_EQ(net.log.warned("the INT64 output 'y' is bound as INT32"), !keeps);
        EXPECT_TRUE(isNear(net.run({{"x", {{2}, {3, 46340}}}})["y"], {{2}, {9, 2147395600}}, 0));
        Arrays large = net.run({{"x", {{2}, {3, 100000}}}});
        EXPECT_TRUE(keeps ? isNear(large["y"], {{2}, {9, 1e10}}, 0) : net.log.reported("does not fit in INT32"));
    }
}

TEST(OnnxParser, AnUnknownOperatorIsAPluginOrAnError) {
    std::string const attributes = field(5, field(1, "copies") + field(3, 2) + field(20, 2));
    auto const modelWith = [&](char const* type) {
        return onnxModel(onnxInput("x", kOnnxFloat, field(2, "n")) + onnxNode("Neg", {"x"}, "a") +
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
    return field(7, field(1, varint(1) + varint(values.size()))) + field(5, floatBytes(values));
}

TEST(CaffeParser, AMeanCanBeSubtractedBeforeLayerZero) {
    std::string const deploy = R"(
        input: "data" input_shape { dim: 1 dim: 1 dim: 1 dim: 2 }
        layer { name: "conv" type: "Convolution" bottom: "data" top: "maps"
                convolution_param { num_output: 1 kernel_size: 1 } })";
    std::string const model = field(100, field(1, "conv") + field(7, blob({10})) + field(7, blob({1})));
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
    std::string const model = field(100, field(1, "own") + field(7, blob({10}))) +
                              field(100, field(1, "dense") + field(7, blob({1, 2, 3, 4})));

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
    auto const entry = [](std::string const& name, std::string const& data) {
        return field(4, field(1, name) + field(2, data));
    };
    constexpr int kUffFloat = 0x20020;
    std::string const input = field(1, "in") + field(3, "Input") + entry("dtype", field(101, kUffFloat)) +
                              entry("shape", field(8, field(1, "\1\1\1\2")));
    std::string const repeat = field(1, "out") + field(2, "in") + field(3, "_Repeat") + entry("copies", field(7, 2));
    std::string const model =
        field(1, 1) + field(2, 1) + field(4, field(1, "main") + field(2, repeat) + field(2, input));

    Net net(false);
    std::unique_ptr<nvuffparser::IUffParser> const parser(nvuffparser::createUffParser());
    parser->registerInput("in", Dims3(2, 1, 2), nvuffparser::UffInputOrder::kNCHW);
    parser->registerOutput("out");
    ASSERT_TRUE(parser->parseBuffer(model.data(), model.size(), *net.network));
    EXPECT_TRUE(isNear(net.run({{"in", {{2, 1, 2}, {1, 2, 3, 4}}}})["out"], {{1, 4, 2}, {1, 3, 2, 4, 1, 3, 2, 4}}));
}

} // namespace
} // namespace kiln::test
