#include "tests/api/networks.h"

namespace kiln::test {
namespace {

TEST(Refitter, MatchesAFreshBuildThoughWeightsWereFolded) {
    SmallModel old;
    SmallModel fresh(20);
    EXPECT_EQ(createInferRefitter(*old.net.build(), old.net.log), nullptr);
    EXPECT_TRUE(old.net.log.reported("kREFIT"));
    old.net.config->setFlag(BuilderFlag::kREFIT);
    auto const engine = old.net.build();
    EXPECT_EQ(engine->getNbLayers(), fresh.net.build()->getNbLayers());
    std::unique_ptr<IExecutionContext> const context(engine->createExecutionContext());
    Array const expected = fresh.net.run(SmallModel::inputs())["y"];
    EXPECT_FALSE(isNear(run(*context, SmallModel::inputs())["y"], expected, 0.1));

    std::unique_ptr<IRefitter> const refitter(createInferRefitter(*engine, old.net.log));
    char const* name = nullptr;
    WeightsRole role = WeightsRole::kANY;
    EXPECT_EQ(refitter->getAll(1, &name, &role), 5);
    EXPECT_TRUE(name == std::string("conv") && role == WeightsRole::kKERNEL);
    EXPECT_EQ(refitter->getAllWeights(1, &name), 1);
    EXPECT_STREQ(name, "dense.weight");
    EXPECT_FALSE(refitter->setWeights("conv", WeightsRole::kKERNEL, fresh.gain));
    EXPECT_TRUE(old.net.log.reported("are 288 of float32, not 8"));
    // In two rounds: the second must start from the first's weights.
    ASSERT_TRUE(refitter->setWeights("conv", WeightsRole::kKERNEL, fresh.kernel) && refitter->refitCudaEngine());
    ASSERT_TRUE(refitter->setWeights("norm", WeightsRole::kSCALE, fresh.gain) &&
                refitter->setNamedWeights("dense.weight", fresh.dense));
    EXPECT_EQ(refitter->getMissing(0, nullptr, nullptr), 0);
    ASSERT_TRUE(refitter->refitCudaEngine());
    EXPECT_TRUE(isNear(run(*context, SmallModel::inputs())["y"], expected));

    std::unique_ptr<IHostMemory> const plan(engine->serialize());
    std::unique_ptr<IRuntime> const runtime(createInferRuntime(old.net.log));
    std::unique_ptr<ICudaEngine> const reloaded(runtime->deserializeCudaEngine(plan->data(), plan->size()));
    EXPECT_TRUE(
        isNear(run(*std::unique_ptr<IExecutionContext>(reloaded->createExecutionContext()), SmallModel::inputs())["y"],
               expected));
}

TEST(Refitter, ReachesWeightsInLoopsAndThoseThatWereNeutral) {
    Net net;
    ILayer* const factor = net->addConstant(dims({}), net.weights({1}));
    factor->setName("factor");
    ILoop* const loop = net->addLoop();
    loop->addTripLimit(net.constant({{}, {2}}, DataType::kINT32), TripLimit::kCOUNT);
    IRecurrenceLayer* const value = loop->addRecurrence(*net->addInput("x", DataType::kFLOAT, dims({})));
    value->setInput(1, out(net->addElementWise(out(value), out(factor), ElementWiseOperation::kPROD)));
    net.mark(loop->addLoopOutput(out(value), LoopOutput::kLAST_VALUE));
    net.config->setFlag(BuilderFlag::kREFIT);
    auto const engine = net.build();
    std::unique_ptr<IRefitter> const refitter(createInferRefitter(*engine, net.log));
    ASSERT_TRUE(refitter->setWeights("factor", WeightsRole::kCONSTANT, net.weights({3})) &&
                refitter->refitCudaEngine());
    EXPECT_TRUE(
        isNear(run(*std::unique_ptr<IExecutionContext>(engine->createExecutionContext()), {{"x", {{}, {2}}}})["y"],
               {{}, {18}}));
}

TEST(Refitter, AContextsBlockMustGrowWithTheEngine) {
    Net net;
    ITensor& x = *net->addInput("x", DataType::kFLOAT, Dims2(2, 2));
    ILayer* const factor = net->addConstant(Dims2(1, 1), net.weights({1}));
    factor->setName("factor");
    ITensor& scaled = out(net->addElementWise(x, out(factor), ElementWiseOperation::kPROD));
    net.mark(net->addReduce(scaled, ReduceOperation::kMAX, 1, false));
    net.config->setFlag(BuilderFlag::kREFIT);
    auto const engine = net.build();
    size_t const before = engine->getDeviceMemorySize();
    DeviceBuffer const small(before);
    Context const context(engine->createExecutionContextWithoutDeviceMemory());
    context->setDeviceMemory(small.address());
    std::unique_ptr<IRefitter> const refitter(createInferRefitter(*engine, net.log));
    ASSERT_TRUE(refitter->setWeights("factor", WeightsRole::kCONSTANT, net.weights({3})) &&
                refitter->refitCudaEngine());
    ASSERT_GT(engine->getDeviceMemorySize(), before);
    EXPECT_TRUE(run(*context, {{"x", kOnes}}).empty());
    EXPECT_TRUE(net.log.reported("call setDeviceMemory again"));
    DeviceBuffer const large(engine->getDeviceMemorySize());
    context->setDeviceMemory(large.address());
    EXPECT_TRUE(isNear(run(*context, {{"x", kOnes}})["y"], {{2}, {3, 3}}));
}

} // namespace
} // namespace kiln::test
