#include "tests/api/networks.h"

#include <NvUtils.h>

#include <algorithm>

namespace kiln::test {
namespace {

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
