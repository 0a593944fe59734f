// The golden plans of the TensorRT classes. Each check is given the released plan, and one that is built now.
#include "tests/api/plugins.h"

#include <filesystem>
#include <fstream>
#include <sstream>

namespace kiln::test {
namespace {

/// y = 10 * (x * factors) twice along the last axis, and `size` is its shape. The plan holds a RepeatState, whose
/// layout must therefore stay.
std::string buildWithPluginAndProfiles() {
    Net net;
    net->setName("golden");
    ITensor& x = *net->addInput("x", DataType::kFLOAT, dims({-1, 2}));
    IConstantLayer* const factors = net->addConstant(dims({1, 2}), net.weights({2, 3}));
    factors->setName("factors");
    ITensor* const product = net->addElementWise(x, out(factors), ElementWiseOperation::kPROD)->getOutput(0);
    ITensor& y = net.mark(net->addPluginV2(&product, 1, *makeRepeat({PluginVersion::kV2_DYNAMICEXT, 10, 2})));
    ITensor& size = out(net->addShape(y));
    size.setName("size");
    net->markOutputForShapes(size);
    net.profile("x", {1, 2}, {1, 2}, {1, 2});
    net.profile("x", {2, 2}, {2, 2}, {8, 2});
    net.config->setFlag(BuilderFlag::kREFIT);
    return net.plan();
}

void checkPluginAndProfiles(ICudaEngine& engine, Log& log) {
    EXPECT_STREQ(engine.getName(), "golden");
    EXPECT_EQ(lengths(engine.getProfileShape("x", 1, OptProfileSelector::kMAX)), (Lengths{8, 2}));
    std::unique_ptr<IExecutionContext> const context(engine.createExecutionContext());
    std::unique_ptr<IRefitter> const refitter(createInferRefitter(engine, log));
    auto const expectRun = [&](Array const& x, Array const& y) {
        DeviceBuffer const input(DataType::kFLOAT, x.values);
        DeviceBuffer const output(y.values.size() * sizeof(float));
        Lengths size(2);
        ASSERT_TRUE(context->setInputShape("x", dims(x.shape)) && context->setTensorAddress("x", input.address()) &&
                    context->setTensorAddress("y", output.address()) &&
                    context->setTensorAddress("size", size.data()) && context->enqueueV3(nullptr));
        EXPECT_TRUE(isNear({size, output.read(DataType::kFLOAT, y.values.size())}, y));
    };
    expectRun({{1, 2}, {1, -1}}, {{1, 4}, {20, -30, 20, -30}});

    float const factors[] = {5, 7};
    ASSERT_TRUE(refitter->setWeights("factors", WeightsRole::kCONSTANT, {DataType::kFLOAT, factors, 2}));
    ASSERT_TRUE(refitter->refitCudaEngine() && context->setOptimizationProfileAsync(1, nullptr));
    expectRun({{2, 2}, {1, 2, 3, 4}}, {{2, 4}, {50, 140, 50, 140, 150, 280, 150, 280}});
}

/// y = x + shared, for an x in FP16 with its channels in pairs, and one `shared` for the whole batch.
std::string buildWithImplicitBatch() {
    Net net(false);
    net.builder->setMaxBatchSize(4);
    ITensor& x = *net->addInput("x", DataType::kHALF, dims({3, 1, 2}));
    x.setAllowedFormats(1U << static_cast<int>(TensorFormat::kCHW2));
    ITensor& shared = *net->addInput("shared", DataType::kHALF, dims({1, 1, 1}));
    shared.setBroadcastAcrossBatch(true);
    net.mark(net->addElementWise(x, shared, ElementWiseOperation::kSUM)).setType(DataType::kFLOAT);
    net.config->setFlag(BuilderFlag::kREFIT);
    return net.plan();
}

void checkImplicitBatch(ICudaEngine& engine, Log& /*log*/) {
    EXPECT_EQ(engine.getMaxBatchSize(), 4);
    EXPECT_EQ(engine.getBindingFormat(0), TensorFormat::kCHW2);
    DeviceBuffer const x(DataType::kHALF, {1, 3, 2, 4, 5, 0, 6, 0, 7, 9, 8, 10, 11, 0, 12, 0});
    DeviceBuffer const shared(DataType::kHALF, {100});
    DeviceBuffer const y(12 * sizeof(float));
    void* const bindings[] = {x.address(), shared.address(), y.address()};
    ASSERT_TRUE(std::unique_ptr<IExecutionContext>(engine.createExecutionContext())->execute(2, bindings));
    EXPECT_EQ(y.read(DataType::kFLOAT, 12), ramp(12, 101));
}

/// y = -3 * x for an x in host memory, and its shape as a shape output.
std::string buildWithHostTensors() {
    Net net;
    ITensor& x = *net->addInput("x", DataType::kFLOAT, dims({-1}));
    x.setLocation(TensorLocation::kHOST);
    Weights const gain = net.weights({-3});
    ILayer* const scale = net->addScale(x, ScaleMode::kUNIFORM, kNoWeights, gain, kNoWeights);
    scale->setMetadata("from the model");
    net->setWeightsName(gain, "gain");
    net.mark(scale);
    ITensor& shape = out(net->addShape(x));
    shape.setName("shape");
    net->markOutputForShapes(shape);
    net.profile("x", {1}, {2}, {3});
    net.config->setProfilingVerbosity(ProfilingVerbosity::kDETAILED);
    net.config->setFlag(BuilderFlag::kREFIT);
    return net.plan();
}

void checkHostTensors(ICudaEngine& engine, Log& log) {
    EXPECT_EQ(engine.getTensorLocation("x"), TensorLocation::kHOST);
    std::unique_ptr<IEngineInspector> const inspector(engine.createEngineInspector());
    EXPECT_NE(std::string(inspector->getEngineInformation(LayerInformationFormat::kJSON)).find("from the model"),
              std::string::npos);
    float x[] = {1, 2, 3};
    DeviceBuffer const y(sizeof x);
    int32_t length = 0;
    Context const context(engine.createExecutionContext());
    ASSERT_TRUE(context->setInputShape("x", dims({3})) && context->setTensorAddress("x", x) &&
                context->setTensorAddress("y", y.address()) && context->setTensorAddress("shape", &length) &&
                context->enqueueV3(nullptr));
    EXPECT_EQ(y.read(DataType::kFLOAT, 3), (Numbers{-3, -6, -9}));
    EXPECT_EQ(length, 3);
    std::unique_ptr<IRefitter> const refitter(createInferRefitter(engine, log));
    ASSERT_TRUE(refitter->setNamedWeights("gain", {DataType::kFLOAT, &x[1], 1}) && refitter->refitCudaEngine() &&
                context->enqueueV3(nullptr));
    EXPECT_EQ(y.read(DataType::kFLOAT, 3), (Numbers{2, 4, 6}));
}

void expectLasting(char const* file, std::string const& built, void (*check)(ICudaEngine&, Log&)) {
    std::filesystem::path const path = std::filesystem::path(KILN_GOLDEN_FILES) / file;
    if (std::getenv("KILN_TEST_WRITE_GOLDEN") != nullptr && !exists(path)) {
        std::ofstream(path, std::ios::binary) << built;
    }
    std::ostringstream released;
    released << std::ifstream(path, std::ios::binary).rdbuf();
    for (std::string const& plan : {released.str(), built}) {
        Log log;
        std::unique_ptr<IRuntime> const runtime(createInferRuntime(log));
        std::unique_ptr<ICudaEngine> const engine(runtime->deserializeCudaEngine(plan.data(), plan.size()));
        ASSERT_NE(engine, nullptr);
        check(*engine, log);
    }
}

TEST(GoldenPlans, WithAPluginTwoProfilesAndWeightsToRefit) {
    expectLasting("api-plugin.plan", buildWithPluginAndProfiles(), checkPluginAndProfiles);
}

TEST(GoldenPlans, WithAnImplicitBatchAndAVectorFormat) {
    expectLasting("api-batch.plan", buildWithImplicitBatch(), checkImplicitBatch);
}

TEST(GoldenPlans, WithHostTensorsMetadataAndNamedWeights) {
    expectLasting("api-host.plan", buildWithHostTensors(), checkHostTensors);
}

} // namespace
} // namespace kiln::test
