#include "tests/api/plugins.h"

#include <NvInferPlugin.h>

#include <cmath>

namespace kiln::test {
namespace {

IPluginV2Layer* addRepeat(Net& net, ITensor& input, RepeatState const& state) {
    ITensor* const inputs[] = {&input};
    return net->addPluginV2(inputs, 1, *makeRepeat(state));
}

TEST(Plugins, TheOlderInterfacesGetTheBatchApart) {
    for (PluginVersion const interface : {PluginVersion::kV2, PluginVersion::kV2_EXT, PluginVersion::kV2_IOEXT}) {
        Net net(false);
        net.builder->setMaxBatchSize(4);
        ITensor& x = out(net->addUnary(*net->addInput("x", DataType::kFLOAT, dims({2})), UnaryOperation::kNEG));
        EXPECT_EQ(lengths(net.mark(addRepeat(net, x, {interface, 10, 2})).getDimensions()), Lengths{4});
        auto const engine = net.build();
        DeviceBuffer const input(DataType::kFLOAT, {1, 2, 3, 4});
        DeviceBuffer const output(32);
        void* const bindings[] = {input.address(), output.address()};
        ASSERT_TRUE(Context(engine->createExecutionContext())->execute(2, bindings));
        EXPECT_EQ(output.read(DataType::kFLOAT, 8), (Numbers{-10, -20, -10, -20, -30, -40, -30, -40}));
    }
    EXPECT_EQ(livePlugins(), 0);
}

TEST(Plugins, ADynamicPluginsLife) {
    {
        Net net;
        net.mark(addRepeat(net, *net->addInput("x", DataType::kFLOAT, dims({-1})), {.factor = 2, .copies = 2}));
        net.profile("x", {1}, {2}, {3});
        takeCalls();
        auto engine = net.build();
        EXPECT_EQ(takeCalls(), "configure up-to-6 initialize serialize terminate deserialize initialize ");
        Context context(engine->createExecutionContext());
        for (Array const& x : {Array{{1}, {5}}, {{2}, {1, 2}}, {{2}, {3, 4}}, {{1}, {6}}}) {
            Numbers const y = run(*context, {{"x", x}})["y"].values;
            EXPECT_EQ(y.size(), x.values.size() * 2);
            EXPECT_EQ(y.back(), x.values.back() * 2);
        }
        EXPECT_EQ(takeCalls(),
                  "attach configure up-to-2 enqueue configure up-to-4 enqueue enqueue configure up-to-2 enqueue ");
        context.reset();
        EXPECT_EQ(takeCalls(), "detach ");
        engine.reset();
        EXPECT_EQ(takeCalls(), "terminate ");
    }
    EXPECT_EQ(livePlugins(), 0);
}

TEST(Plugins, TypesAndFormatsAreNegotiated) {
    Net net;
    ITensor& x = net.input({{1, 2, 1, 2}, {2049, 1, 2, 3}});
    EXPECT_TRUE(isNear(net.result(addRepeat(net, x, {.type = DataType::kHALF})), {{1, 2, 1, 2}, {2048, 1, 2, 3}}, 0));
    RepeatState const packed{.interface = PluginVersion::kV2_IOEXT, .format = TensorFormat::kCHW2};
    EXPECT_TRUE(isNear(net.result(addRepeat(net, x, packed)), {{1, 2, 1, 2}, {0, 2, 1, 3}}, 0));
    net.config->setFlag(BuilderFlag::kFP16);
    EXPECT_TRUE(isNear(net.result(addRepeat(net, x, {})), {{1, 2, 1, 2}, {2049, 1, 2, 3}}, 0));
    net.mark(addRepeat(net, x, {.format = TensorFormat::kDLA_LINEAR}));
    EXPECT_EQ(net.plan(), "");
    EXPECT_TRUE(net.log.reported("supports no combination"));
}

TEST(Plugins, FailuresAreReported) {
    Net net;
    net.mark(addRepeat(net, net.input({{1}, {1}}), {.factor = -1}));
    EXPECT_TRUE(net.run().empty());
    EXPECT_TRUE(net.log.reported("enqueue of the plugin 'Repeat' failed with status 7"));
    std::string const plan = net.plan();
    std::unique_ptr<IRuntime> const runtime(createInferRuntime(net.log));
    runtime->getPluginRegistry().setParentSearchEnabled(false);
    EXPECT_EQ(runtime->deserializeCudaEngine(plan.data(), plan.size()), nullptr);
    EXPECT_TRUE(net.log.reported("no creator is registered for the plugin 'Repeat'"));
    IPluginCreator& creator = *getPluginRegistry()->getPluginCreator("Repeat", "1");
    ASSERT_TRUE(runtime->getPluginRegistry().registerCreator(creator, ""));
    EXPECT_NE(std::unique_ptr<ICudaEngine>(runtime->deserializeCudaEngine(plan.data(), plan.size())), nullptr);
    EXPECT_FALSE(getPluginRegistry()->registerCreator(creator, ""));
    EXPECT_TRUE(net.log.reported("already in the namespace"));
    EXPECT_EQ(out(net->addPluginV2(nullptr, 0, *makeRepeat({PluginVersion::kV2}))).getDimensions().nbDims, -1);
    EXPECT_TRUE(net.log.reported("no input to take its batch from"));
}

TEST(Plugins, SurviveARefit) {
    Net net;
    ILayer* const weights = net->addConstant(dims({1}), net.weights({1}));
    weights->setName("weights");
    net.mark(addRepeat(net, out(weights), {.factor = 3, .copies = 2}));
    net.config->setFlag(BuilderFlag::kREFIT);
    auto const engine = net.build();
    std::unique_ptr<IRefitter> const refitter(createInferRefitter(*engine, net.log));
    ASSERT_TRUE(refitter->setWeights("weights", WeightsRole::kCONSTANT, net.weights({5})) &&
                refitter->refitCudaEngine());
    EXPECT_TRUE(isNear(run(*Context(engine->createExecutionContext()), {})["y"], {{2}, {15, 15}}));
}

TEST(Plugins, ARegistryLoadsALibrary) {
    Net net;
    IPluginRegistry& registry = net.builder->getPluginRegistry();
    IPluginRegistry::PluginLibraryHandle library = registry.loadLibrary(std::getenv("KILN_TEST_PLUGIN_LIBRARY"));
    ASSERT_NE(library, nullptr);
    EXPECT_TRUE(net.log.warned("the library was loaded"));
    int32_t count = 0;
    EXPECT_EQ(*registry.getPluginCreatorList(&count), registry.getPluginCreator("Renamed", "2", "library"));
    EXPECT_EQ(count, 1);
    registry.deregisterLibrary(library);
    EXPECT_EQ(registry.getPluginCreator("Renamed", "2", "library"), nullptr);
    EXPECT_EQ(registry.loadLibrary("/no/such/library.so"), nullptr);
    EXPECT_TRUE(net.log.reported("/no/such/library.so"));
}

/// Passes through serialization, and gives the outputs in order.
std::vector<Array> runStock(char const* name, std::vector<Array> const& inputs,
                            std::map<std::string, Numbers> const& values) {
    Net net;
    EXPECT_TRUE(initLibNvInferPlugins(nullptr, ""));
    IPluginCreator& creator = *getPluginRegistry()->getPluginCreator(name, "1");
    std::vector<PluginField> fields;
    for (auto const& [field, numbers] : values) {
        fields.emplace_back(field.c_str(), net.weights(numbers).values, PluginFieldType::kFLOAT32,
                            numbers.size() == 1 ? 0 : numbers.size());
    }
    PluginFieldCollection const collection{static_cast<int32_t>(fields.size()), fields.data()};
    std::unique_ptr<IPluginV2> plugin(creator.createPlugin("", &collection));
    std::string state(plugin->getSerializationSize(), '\0');
    plugin->serialize(state.data());
    plugin.reset(creator.deserializePlugin("", state.data(), state.size()));

    std::vector<ITensor*> tensors;
    for (Array const& input : inputs) {
        tensors.push_back(&net.input(input, input.shape.size() == 1 ? DataType::kINT32 : DataType::kFLOAT));
    }
    ILayer* const layer = net->addPluginV2(tensors.data(), static_cast<int32_t>(tensors.size()), *plugin);
    for (int32_t index = 0; index < layer->getNbOutputs(); ++index) {
        net.mark(layer, std::to_string(index).c_str(), index);
    }
    std::vector<Array> results;
    for (auto const& [number, result] : net.run()) {
        results.push_back(result);
    }
    return results;
}

Array const kBoxes{{1, 3, 4}, {0, 0, 2, 2, 0, 0, 2, 1.75, 5, 5, 6, 6}};
Array const kScores{{1, 3, 2}, {0.875, 0.125, 0.75, 0.625, 0.25, 0.125}};

TEST(StockPlugins, EfficientNms) {
    std::map<std::string, Numbers> fields = {{"score_threshold", {0.25}}, {"max_output_boxes", {4}}};
    std::vector<Array> results = runStock("EfficientNMS_TRT", {kBoxes, kScores}, fields);
    EXPECT_TRUE(isNear(results.at(0), {{1, 1}, {3}}));
    EXPECT_TRUE(isNear(results.at(1), {{1, 4, 4}, {0, 0, 2, 2, 0, 0, 2, 1.75, 5, 5, 6, 6, 0, 0, 0, 0}}));
    EXPECT_TRUE(isNear(results.at(2), {{1, 4}, {0.875, 0.625, 0.25, 0}}));
    EXPECT_TRUE(isNear(results.at(3), {{1, 4}, {0, 1, 0, 0}}));
    fields["class_agnostic"] = {1};
    EXPECT_TRUE(isNear(runStock("EfficientNMS_TRT", {kBoxes, kScores}, fields).at(2), {{1, 4}, {0.875, 0.25, 0, 0}}));

    fields = {{"max_output_boxes", {1}}, {"box_coding", {1}}, {"score_activation", {1}}, {"background_class", {0}}};
    results = runStock(
        "EfficientNMS_TRT",
        {{{1, 1, 4}, {0.5, 0, std::log(2), 0}}, {{1, 1, 2}, {9, std::log(3)}}, {{1, 1, 4}, {10, 20, 2, 4}}}, fields);
    EXPECT_TRUE(isNear(results.at(1), {{1, 1, 4}, {9, 18, 13, 22}}));
    EXPECT_TRUE(isNear(results.at(2), {{1, 1}, {0.75}}));
}

TEST(StockPlugins, BatchedNms) {
    std::map<std::string, Numbers> fields = {
        {"shareLocation", {1}}, {"backgroundLabelId", {-1}}, {"numClasses", {2}},    {"topK", {2}},
        {"keepTopK", {3}},      {"scoreThreshold", {0.2}},   {"iouThreshold", {0.5}}};
    std::vector<Array> results = runStock("BatchedNMS_TRT", {{{1, 3, 1, 4}, kBoxes.values}, kScores}, fields);
    EXPECT_TRUE(isNear(results.at(0), {{1}, {2}}));
    EXPECT_TRUE(isNear(results.at(1), {{1, 3, 4}, {0, 0, 1, 1, 0, 0, 1, 1, 0, 0, 0, 0}}));
    EXPECT_TRUE(isNear(results.at(3), {{1, 3}, {0, 1, -1}}));

    // In pixels, class 0's boxes overlap by 2 of 4, and class 1's not at all.
    fields["shareLocation"] = fields["isNormalized"] = {0};
    fields["iouThreshold"] = {0.4};
    Array const boxes{{1, 2, 2, 4}, {0, 0, 1, 1, 3, 3, 4, 4, 0, 0, 1, 0, 7, 7, 8, 8}};
    results = runStock("BatchedNMSDynamic_TRT", {boxes, {{1, 2, 2}, {0.875, 0.5, 0.75, 0.625}}}, fields);
    EXPECT_TRUE(isNear(results.at(0), {{1, 1}, {3}}));
    EXPECT_TRUE(isNear(results.at(1), {{1, 3, 4}, {0, 0, 1, 1, 7, 7, 8, 8, 3, 3, 4, 4}}));
}

TEST(StockPlugins, InstanceNormalizationAndRoiAlign) {
    EXPECT_TRUE(
        isNear(runStock("InstanceNormalization_TRT", {{{1, 2, 1, 2}, {0, 6, 8, 2}}},
                        {{"epsilon", {16}}, {"scales", {1, 10}}, {"bias", {0, 1}}, {"relu", {1}}, {"alpha", {0.5}}})
                   .at(0),
               {{1, 2, 1, 2}, {-0.3, 0.6, 7, -2.5}}));
    EXPECT_TRUE(isNear(
        runStock("ROIAlign_TRT", {{{1, 1, 2, 4}, ramp(8)}, {{1, 4}, {0, 0, 4, 2}}, {{1}, {0}}}, {{"output_width", {2}}})
            .at(0),
        {{1, 1, 1, 2}, {2.5, 4.5}}));
    Net net;
    EXPECT_EQ(getPluginRegistry()->getPluginCreator("BatchedNMS_TRT", "1")->createPlugin("", nullptr), nullptr);
    EXPECT_TRUE(net.log.reported("needs the field 'shareLocation'"));
}

TEST(StockPlugins, ReportToTheLatestLogger) {
    Log logs[2];
    for (Log& log : logs) {
        EXPECT_TRUE(initLibNvInferPlugins(&log, "latest"));
        EXPECT_EQ(getPluginRegistry()->getPluginCreator("BatchedNMS_TRT", "1", "latest")->createPlugin("", nullptr),
                  nullptr);
        EXPECT_TRUE(log.reported("needs the field"));
    }
    initLibNvInferPlugins(nullptr, "latest");
}

} // namespace
} // namespace kiln::test
