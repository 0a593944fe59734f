#include "tests/api/networks.h"

namespace kiln::test {
namespace {

constexpr DataType kFloat = DataType::kFLOAT;

TEST(Context, InfersShapesAndRefusesIncompleteRuns) {
    Net net;
    addSimilarity(net);
    auto const engine = net.build();
    Context const context(engine->createExecutionContext());
    char const* open = nullptr;
    EXPECT_EQ(context->inferShapes(1, &open), 1);
    EXPECT_STREQ(open, "x");
    EXPECT_EQ(context->inferShapes(4, nullptr), 1);
    EXPECT_EQ(lengths(context->getTensorShape("y")), (Lengths{-1, -1}));
    EXPECT_FALSE(context->enqueueV3(nullptr));
    EXPECT_TRUE(net.log.reported("input 'x' has no shape"));
    EXPECT_FALSE(context->setInputShape("x", Dims2(5, 2)));
    EXPECT_TRUE(net.log.reported("allows [1, 2] to [4, 2]"));
    ASSERT_TRUE(context->setInputShape("x", Dims2(3, 2)));
    EXPECT_EQ(context->inferShapes(0, nullptr), 0);
    EXPECT_EQ(lengths(context->getBindingDimensions(1)), (Lengths{3, 3}));
    EXPECT_EQ(lengths(context->getTensorStrides("y")), (Lengths{3, 1}));
    EXPECT_EQ(context->getMaxOutputSize("y"), 36);
    EXPECT_FALSE(context->enqueueV3(nullptr));
    EXPECT_TRUE(net.log.reported("input 'x' has no address"));
}

TEST(Context, NamedDimensionsMustAgree) {
    Net net;
    ITensor* const inputs[] = {net->addInput("a", kFloat, dims({-1})), net->addInput("b", kFloat, dims({-1}))};
    net.mark(net->addConcatenation(inputs, 2));
    IOptimizationProfile& profile = net.profile("a", {1}, {1}, {2});
    for (int32_t select = 0; select < 3; ++select) {
        inputs[select % 2]->setDimensionName(0, "n");
        profile.setDimensions("b", static_cast<OptProfileSelector>(select), dims({1 + select / 2}));
    }
    EXPECT_TRUE(isNear(net.run({{"a", {{1}, {1}}}, {"b", {{1}, {2}}}})["y"], {{2}, {1, 2}}));
    EXPECT_TRUE(net.run({{"a", {{1}, {1}}}, {"b", {{2}, {2, 3}}}}).empty());
    EXPECT_TRUE(net.log.reported("input 'b'"));
}

TEST(Context, ShapeInputsAndOutputs) {
    Net net;
    ITensor& size = *net->addInput("size", DataType::kINT32, dims({1}));
    ISliceLayer* const slice = net->addSlice(*net->addInput("x", kFloat, dims({4})), dims({0}), dims({0}), dims({1}));
    slice->setInput(2, size);
    net.mark(slice);
    ITensor& negated = out(net->addUnary(out(net->addShape(out(slice))), UnaryOperation::kNEG));
    negated.setName("negated");
    ASSERT_TRUE(net->markOutputForShapes(negated));
    EXPECT_EQ(net.plan(), "");
    EXPECT_TRUE(net.log.reported("setShapeValues"));
    IOptimizationProfile& profile = net.profile("x", {4}, {4}, {4});
    for (int32_t select = 0, value = 1; select < 3; ++select, ++value) {
        profile.setShapeValues("size", static_cast<OptProfileSelector>(select), &value, 1);
    }
    auto const engine = net.build();
    ASSERT_EQ(engine->getNbBindings(), 4);
    for (int32_t const binding : {0, 3}) {
        EXPECT_TRUE(engine->isShapeBinding(binding) && !engine->isExecutionBinding(binding));
        EXPECT_EQ(engine->getLocation(binding), TensorLocation::kHOST);
    }
    EXPECT_EQ(*engine->getProfileShapeValues(0, 0, OptProfileSelector::kMAX), 3);

    Context const context(engine->createExecutionContext());
    EXPECT_FALSE(context->allInputShapesSpecified());
    int32_t value = 4;
    EXPECT_FALSE(context->setInputShapeBinding(0, &value));
    EXPECT_TRUE(net.log.reported("allows [1] to [3]"));
    ASSERT_TRUE(context->setInputShapeBinding(0, &(value = 2)));
    ASSERT_TRUE(context->getShapeBinding(3, &value));
    EXPECT_EQ(value, -2);
    DeviceBuffer const x(kFloat, ramp(4, 1));
    DeviceBuffer const y(kFloat, Numbers(4));
    void* const bindings[] = {nullptr, x.address(), y.address(), nullptr};
    ASSERT_TRUE(context->enqueueV2(bindings, nullptr, nullptr));
    EXPECT_EQ(y.read(kFloat, 4), (Numbers{1, 2, 0, 0}));

    int32_t live = 3;
    context->setTensorAddress("size", &live);
    context->setTensorAddress("negated", &value);
    ASSERT_TRUE(context->enqueueV3(nullptr));
    EXPECT_EQ(value, -3);
    EXPECT_EQ(y.read(kFloat, 4), (Numbers{1, 2, 3, 0}));
    live = 1;
    EXPECT_EQ(lengths(context->getTensorShape("y")), Lengths{1});
}

TEST(Context, DataDependentOutputAtAFixedAddress) {
    Net net;
    net.mark(net->addNonZero(*net->addInput("x", kFloat, dims({4}))));
    auto const engine = net.build();
    Context const context(engine->createExecutionContext());
    ASSERT_EQ(context->getMaxOutputSize("y"), 16);
    DeviceBuffer const x(kFloat, {0, 5, 0, 7});
    DeviceBuffer const y(16);
    void* const bindings[] = {x.address(), y.address()};
    ASSERT_TRUE(context->executeV2(bindings));
    EXPECT_EQ(lengths(context->getTensorShape("y")), (Lengths{1, 2}));
    EXPECT_EQ(y.read(DataType::kINT32, 2), (Numbers{1, 3}));
}

TEST(Context, ImplicitBatch) {
    Net net(false);
    ITensor& x = *net->addInput("x", kFloat, dims({2}));
    ITensor& shared = *net->addInput("shared", DataType::kINT32, dims({2}));
    shared.setBroadcastAcrossBatch(true);
    ITensor* const parts[] = {&out(net->addGather(x, shared, 0)), &net.constant({{1}, {9}})};
    EXPECT_EQ(lengths(net.mark(net->addConcatenation(parts, 2)).getDimensions()), Lengths{3});
    net.builder->setMaxBatchSize(3);
    auto const engine = net.build();
    EXPECT_TRUE(engine->hasImplicitBatchDimension());
    EXPECT_EQ(engine->getMaxBatchSize(), 3);
    EXPECT_EQ(lengths(engine->getBindingDimensions(2)), Lengths{3});
    Context const context(engine->createExecutionContext());
    DeviceBuffer const data(kFloat, ramp(6, 1));
    DeviceBuffer const indices(DataType::kINT32, {1, 0});
    DeviceBuffer const y(kFloat, Numbers(9));
    void* const bindings[] = {data.address(), indices.address(), y.address()};
    ASSERT_TRUE(context->enqueue(2, bindings, nullptr, nullptr));
    EXPECT_EQ(y.read(kFloat, 9), (Numbers{2, 1, 9, 4, 3, 9, 0, 0, 0}));
    EXPECT_FALSE(context->execute(4, bindings));
    EXPECT_TRUE(net.log.reported("built for 1 to 3"));
    EXPECT_FALSE(context->executeV2(bindings));
    EXPECT_TRUE(net.log.reported("batch is implicit"));
}

TEST(Context, TwoTakeTurnsOnOneBlock) {
    Net net;
    addSimilarity(net);
    auto const engine = net.build();
    ASSERT_GT(engine->getDeviceMemorySize(), 0);
    Context const contexts[] = {Context(engine->createExecutionContextWithoutDeviceMemory()),
                                Context(engine->createExecutionContextWithoutDeviceMemory())};
    EXPECT_TRUE(run(*contexts[0], {{"x", kOnes}}).empty());
    EXPECT_TRUE(net.log.reported("without memory"));
    DeviceBuffer const block(engine->getDeviceMemorySize());
    for (int const turn : {0, 1, 0}) {
        contexts[turn]->setDeviceMemory(block.address());
        EXPECT_TRUE(isNear(run(*contexts[turn], {{"x", kOnes}})["y"], kHalves));
    }
}

TEST(Context, TheProfilerGetsEachLayer) {
    struct Profiler final : IProfiler {
        void reportLayerTime(char const* layer, float milliseconds) noexcept override { times[layer] += milliseconds; }
        std::map<std::string, float> times;
    } profiler;
    Net net;
    addSimilarity(net);
    auto const engine = net.build();
    Context const context(engine->createExecutionContext());
    context->setProfiler(&profiler);
    context->setEnqueueEmitsProfile(false);
    EXPECT_TRUE(isNear(run(*context, {{"x", kOnes}})["y"], kHalves));
    EXPECT_TRUE(profiler.times.empty());
    ASSERT_TRUE(context->reportToProfiler());
    EXPECT_EQ(std::ssize(profiler.times), engine->getNbLayers());
    EXPECT_GT(std::exchange(profiler.times["product"], 0), 0);
    // As after each launch of a graph.
    ASSERT_TRUE(context->reportToProfiler());
    EXPECT_GT(std::exchange(profiler.times["product"], 0), 0);
    context->setEnqueueEmitsProfile(true);
    run(*context, {{"x", kOnes}});
    EXPECT_GT(profiler.times["product"], 0);
}

} // namespace
} // namespace kiln::test
