#include "tests/api/harness.h"

#include <NvUtils.h>

#include <algorithm>

namespace kiln::test {
namespace {

/// A convolution, a batch normalization and a dense layer, whose weights follow from `seed`.
struct SmallModel {
    explicit SmallModel(unsigned seed = 1) {
        kernel = net.weights(noise(8 * 4 * 9, seed));
        gain = net.weights(noise(8, seed + 1));
        dense = net.weights(noise(3 * 8 * 16, seed + 2));
        convolution = net->addConvolutionNd(*net->addInput("x", DataType::kFLOAT, Dims4(-1, 4, 6, 6)), 8, DimsHW(3, 3),
                                            kernel, net.weights(noise(8, 50)));
        convolution->setName("conv");
        ILayer* const norm =
            net->addScale(out(convolution), ScaleMode::kCHANNEL, net.weights(noise(8, 51)), gain, kNoWeights);
        norm->setName("norm");
        net.mark(
            net->addFullyConnected(out(net->addActivation(out(norm), ActivationType::kRELU)), 3, dense, kNoWeights));
        net->setWeightsName(dense, "dense.weight");
        net.profile("x", {1, 4, 6, 6}, {2, 4, 6, 6}, {4, 4, 6, 6});
    }

    static Arrays inputs() { return {{"x", {{2, 4, 6, 6}, noise(2 * 4 * 36, 60)}}}; }

    Net net;
    Weights kernel;
    Weights gain;
    Weights dense;
    ILayer* convolution;
};

using Choice = std::pair<int64_t, int64_t>;

Choice choiceOf(IAlgorithm const& algorithm) {
    return {algorithm.getAlgorithmVariant().getImplementation(), algorithm.getAlgorithmVariant().getTactic()};
}

/// Replays `forced` where it has an entry.
struct Selector final : IAlgorithmSelector {
    int32_t selectAlgorithms(IAlgorithmContext const& context, IAlgorithm const* const* choices, int32_t count,
                             int32_t* selection) noexcept override {
        int32_t const tensors = context.getNbInputs() + context.getNbOutputs();
        int32_t selected = 0;
        for (int32_t index = 0; index < count; ++index) {
            EXPECT_EQ(choices[index]->getAlgorithmIOInfoByIndex(tensors), nullptr);
            EXPECT_EQ(choices[index]->getAlgorithmIOInfoByIndex(tensors - 1)->getDataType(), DataType::kFLOAT);
            offered[context.getName()][choiceOf(*choices[index])] = choices[index]->getTimingMSec();
            if (forced.contains(context.getName()) && forced[context.getName()] == choiceOf(*choices[index])) {
                selection[selected++] = index;
            }
        }
        largestInputs[context.getName()] = lengths(context.getDimensions(0, OptProfileSelector::kMAX));
        return selected;
    }
    void reportAlgorithms(IAlgorithmContext const* const* contexts, IAlgorithm const* const* algorithms,
                          int32_t count) noexcept override {
        for (int32_t index = 0; index < count; ++index) {
            winners[contexts[index]->getName()] = choiceOf(*algorithms[index]);
        }
    }

    std::map<std::string, Choice> forced;
    std::map<std::string, std::map<Choice, float>> offered;
    std::map<std::string, Lengths> largestInputs;
    std::map<std::string, Choice> winners;
};

TEST(Builder, ReplayingTheChoicesGivesTheSamePlan) {
    SmallModel model;
    model.net.config->setBuilderOptimizationLevel(3);
    Selector recorder;
    model.net.config->setAlgorithmSelector(&recorder);
    std::string const recorded = model.net.plan();
    EXPECT_EQ(recorder.largestInputs["conv"], (Lengths{4, 4, 6, 6}));
    ASSERT_GT(recorder.offered["conv"].size(), 1);
    for (auto const& [choice, milliseconds] : recorder.offered["conv"]) {
        EXPECT_GT(milliseconds, 0);
    }

    Selector player;
    player.forced = recorder.winners;
    model.net.config->setAlgorithmSelector(&player);
    model.net.config->setFlag(BuilderFlag::kREJECT_EMPTY_ALGORITHMS);
    EXPECT_TRUE(model.net.plan() == recorded);
    EXPECT_EQ(player.winners, recorder.winners);
    player.forced.erase("conv");
    EXPECT_EQ(model.net.plan(), "");
    EXPECT_TRUE(model.net.log.reported("allows no tactic for 'conv'"));
}

TEST(Builder, EveryForcedAlgorithmIsTakenAndRight) {
    SmallModel model;
    Selector selector;
    model.net.config->setAlgorithmSelector(&selector);
    Array const expected = model.net.run(SmallModel::inputs())["y"];
    for (auto const& [choice, milliseconds] : std::map(selector.offered["conv"])) {
        selector.forced["conv"] = choice;
        EXPECT_TRUE(isNear(model.net.run(SmallModel::inputs())["y"], expected, 1e-4));
        EXPECT_EQ(selector.winners["conv"], choice);
    }
}

TEST(Builder, ATimingCacheRepeatsItsTimes) {
    SmallModel model;
    IBuilderConfig& config = *model.net.config;
    config.setBuilderOptimizationLevel(3);
    auto const timesWith = [&](ITimingCache const& cache) {
        Selector selector;
        config.setTimingCache(cache, false);
        config.setAlgorithmSelector(&selector);
        model.net.plan();
        return selector.offered;
    };
    std::unique_ptr<ITimingCache> const first(config.createTimingCache(nullptr, 0));
    auto const measured = timesWith(*first);
    std::unique_ptr<IHostMemory> const saved(first->serialize());
    std::unique_ptr<ITimingCache> const loaded(config.createTimingCache(saved->data(), saved->size()));
    ASSERT_TRUE(first->reset());
    EXPECT_NE(timesWith(*first), measured);
    ASSERT_TRUE(first->reset());
    ASSERT_TRUE(first->combine(*loaded, false));
    EXPECT_EQ(timesWith(*first), measured);
    EXPECT_EQ(config.createTimingCache(saved->data(), saved->size() - 1), nullptr);
    EXPECT_TRUE(model.net.log.reported("createTimingCache"));
}

TEST(Builder, TacticSourcesReportWhatWasUsed) {
    SmallModel model;
    ASSERT_TRUE(model.net.config->setTacticSources(0));
    model.net.config->setHardwareCompatibilityLevel(HardwareCompatibilityLevel::kAMPERE_PLUS);
    model.net.config->setMaxAuxStreams(2);
    auto const engine = model.net.build();
    EXPECT_EQ(engine->getTacticSources(), 0);
    EXPECT_EQ(engine->getHardwareCompatibilityLevel(), HardwareCompatibilityLevel::kAMPERE_PLUS);
    EXPECT_EQ(engine->getNbAuxStreams(), 0);
    EXPECT_FALSE(model.net.config->setTacticSources(1U << 9));
    EXPECT_TRUE(model.net.log.reported("setTacticSources"));
}

TEST(Builder, PrecisionConstraintsKeepALayerInFp32) {
    Net net;
    net.config->setFlag(BuilderFlag::kFP16);
    net.config->setFlag(BuilderFlag::kOBEY_PRECISION_CONSTRAINTS);
    ITensor& x = net.input({{1, 2}, {2049, 300}});
    ILayer* const square = net->addMatrixMultiply(x, MatrixOperation::kNONE, x, MatrixOperation::kTRANSPOSE);
    ILayer* const again = net->addMatrixMultiply(out(square), MatrixOperation::kNONE, net.constant({{1, 2}, {1, -1}}),
                                                 MatrixOperation::kNONE);
    square->setPrecision(DataType::kFLOAT);
    square->setOutputType(0, DataType::kFLOAT);
    again->setPrecision(DataType::kFLOAT);
    net.mark(again);
    // Neither 2049 nor this sum is an FP16 number.
    EXPECT_TRUE(isNear(net.run()["y"], {{1, 2}, {4288401, -4288401}}, 0));

    again->setPrecision(DataType::kBF16);
    EXPECT_EQ(net.plan(), "");
    EXPECT_TRUE(net.log.reported("is constrained to bfloat16"));
    net.config->clearFlag(BuilderFlag::kOBEY_PRECISION_CONSTRAINTS);
    EXPECT_NE(net.plan(), "");
    EXPECT_TRUE(net.log.warned("is constrained to bfloat16"));
}

TEST(Builder, WhatKilnLacksIsRefusedOrWarnedOf) {
    SmallModel model;
    Net& net = model.net;
    EXPECT_EQ(net.builder->getNbDLACores(), 0);
    EXPECT_EQ(net.builder->platformHasFastFp16(), isOnGpu());
    net.config->setDeviceType(model.convolution, DeviceType::kDLA);
    EXPECT_EQ(net.plan(), "");
    EXPECT_TRUE(net.log.reported("there is no DLA"));
    net.config->setFlag(BuilderFlag::kGPU_FALLBACK);
    net.config->setFlag(BuilderFlag::kSPARSE_WEIGHTS);
    EXPECT_NE(net.plan(), "");
    EXPECT_TRUE(net.log.warned("the DLA") && net.log.warned("kSPARSE_WEIGHTS"));
    char const* const library = "plugins.so";
    net.config->setPluginsToSerialize(&library, 1);
    EXPECT_EQ(net.plan(), "");
    EXPECT_TRUE(net.log.reported("no host code"));
    net.config->setEngineCapability(EngineCapability::kSAFETY);
    EXPECT_EQ(net.plan(), "");
    EXPECT_TRUE(net.log.reported("no safety runtime"));
    net.config->reset();
    EXPECT_EQ(net.plan(), "");
    EXPECT_TRUE(net.log.reported("input 'x' is dynamic"));
}

TEST(Builder, ProfilesAreChecked) {
    SmallModel model;
    Net& net = model.net;
    IOptimizationProfile& falling = net.profile("x", {2, 4, 6, 6}, {1, 4, 6, 6}, {4, 4, 6, 6});
    EXPECT_FALSE(falling.isValid());
    EXPECT_TRUE(net.log.reported("kMIN <= kOPT <= kMAX for 'x'"));
    EXPECT_FALSE(falling.setDimensions("x", OptProfileSelector::kOPT, Dims2(1, 1)));
    EXPECT_TRUE(net.log.reported("4 numbers before"));
    EXPECT_EQ(net.config->getNbOptimizationProfiles(), 1);
    net.profile("x", {1, 3, 6, 6}, {1, 3, 6, 6}, {1, 3, 6, 6});
    EXPECT_EQ(net.plan(), "");
    EXPECT_TRUE(net.log.reported("a profile gives it [1, 3, 6, 6]"));
}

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

TEST(Utilities, RearrangeWeights) {
    Net net;
    std::vector<int32_t> const given = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};
    std::vector<int32_t> result(12);
    int32_t const shape[] = {2, 3, 2};
    int32_t order[] = {2, 0, 1};
    ASSERT_TRUE(utils::reshapeWeights({DataType::kINT32, given.data(), 12}, shape, order, result.data(), 3));
    EXPECT_EQ(result, (std::vector{0, 2, 4, 6, 8, 10, 1, 3, 5, 7, 9, 11}));
    result = given;
    ASSERT_TRUE(utils::transposeSubBuffers(result.data(), DataType::kINT32, 2, 2, 3));
    EXPECT_EQ(result, (std::vector{0, 3, 1, 4, 2, 5, 6, 9, 7, 10, 8, 11}));
    std::string letters = "aabbcc";
    ASSERT_TRUE(utils::reorderSubBuffers(letters.data(), order, 3, 2));
    EXPECT_EQ(letters, "bbccaa");
    order[0] = 1;
    EXPECT_FALSE(utils::reorderSubBuffers(letters.data(), order, 3, 2));
    EXPECT_TRUE(net.log.reported("no permutation"));
}

} // namespace
} // namespace kiln::test
