// What version 10 adds to networks.
#include "tests/api/harness.h"

#include <cmath>

namespace kiln::test {
namespace {

void typeStrongly(Net& net) {
    net.network.reset(
        net.builder->createNetworkV2(1U << static_cast<int>(NetworkDefinitionCreationFlag::kSTRONGLY_TYPED)));
}

/// With one head of keys and values for all heads of the queries, a width of 2 and a batch of 1.
Array attend(Array const& query, Array const& key, Array const& value, std::function<bool(int, int)> const& sees) {
    Array result{query.shape, Numbers(query.values.size())};
    for (size_t row = 0; row < query.values.size(); row += 2) {
        double total = 0;
        for (size_t column = 0; column < key.values.size(); column += 2) {
            double const score =
                query.values[row] * key.values[column] + query.values[row + 1] * key.values[column + 1];
            double const weight =
                sees(static_cast<int>(row / 2) % query.shape[2], static_cast<int>(column / 2)) ? std::exp(score) : 0;
            total += weight;
            result.values[row] += weight * value.values[column];
            result.values[row + 1] += weight * value.values[column + 1];
        }
        result.values[row] /= total;
        result.values[row + 1] /= total;
    }
    return result;
}

TEST(Layers10, LengthsAndShapesHave64Bits) {
    Net net;
    ITensor& wide = *net->addInput("wide", DataType::kFLOAT, Dims2(3, int64_t{1} << 33));
    EXPECT_EQ(out(net->addIdentity(wide)).getDimensions().d[1], int64_t{1} << 33);

    Net other;
    ITensor& shape = out(other->addShape(other.input({{2, 3}, ramp(6)})));
    EXPECT_EQ(shape.getType(), DataType::kINT64);
    ILayer* const sum =
        other->addElementWise(shape, other.input({{2}, {0x1p40, 1}}, DataType::kINT64), ElementWiseOperation::kSUM);
    EXPECT_TRUE(isNear(other.result(sum), {{2}, {0x1p40 + 2, 4}}, 0));
}

TEST(Layers10, AStronglyTypedNetworkKeepsItsTypes) {
    Net net;
    typeStrongly(net);
    ITensor& half = out(net->addCast(net.input({{2}, {2049, 1}}), DataType::kHALF));
    ILayer* const twice = net->addElementWise(half, half, ElementWiseOperation::kSUM);
    EXPECT_EQ(out(twice).getType(), DataType::kHALF);
    twice->setPrecision(DataType::kFLOAT);
    EXPECT_TRUE(net.log.reported("strongly typed"));
    net.mark(twice);
    EXPECT_EQ(net.build()->getTensorDataType("y"), DataType::kHALF);
    EXPECT_TRUE(isNear(net.run()["y"], {{2}, {4096, 2}}, 0));

    net.config->setFlag(BuilderFlag::kFP16);
    EXPECT_EQ(net.plan(), "");
    EXPECT_TRUE(net.log.reported("strongly typed"));
}

TEST(Layers10, GeluAndIsNan) {
    Net net;
    ITensor& x = net.input({{2}, {1, -1}});
    EXPECT_TRUE(isNear(net.result(net->addActivation(x, ActivationType::kGELU_ERF)), {{2}, {0.8413447, -0.1586553}}));
    EXPECT_TRUE(isNear(net.result(net->addActivation(x, ActivationType::kGELU_TANH)), {{2}, {0.8411920, -0.1588080}}));
    ITensor& root = out(net->addUnary(x, UnaryOperation::kSQRT));
    EXPECT_TRUE(isNear(net.result(net->addUnary(root, UnaryOperation::kISNAN)), {{2}, {0, 1}}));
}

TEST(Layers10, SqueezeUnsqueezeAndCumulative) {
    Net net;
    ITensor& x = net.input({{2, 1, 3}, ramp(6)});
    auto const axes = [&](Array const& array) -> ITensor& { return net.constant(array, DataType::kINT64); };
    EXPECT_TRUE(isNear(net.result(net->addSqueeze(x, axes({{1}, {1}}))), {{2, 3}, ramp(6)}));
    EXPECT_TRUE(isNear(net.result(net->addUnsqueeze(x, axes({{2}, {0, -1}}))), {{1, 2, 1, 3, 1}, ramp(6)}));
    ICumulativeLayer* const sums = net->addCumulative(x, axes({{}, {2}}), CumulativeOperation::kSUM, false, false);
    EXPECT_TRUE(isNear(net.result(sums), {{2, 1, 3}, {0, 1, 3, 3, 7, 12}}));
    sums->setExclusive(true);
    sums->setReverse(true);
    EXPECT_TRUE(isNear(net.result(sums), {{2, 1, 3}, {3, 2, 0, 9, 5, 0}}));
}

TEST(Layers10, SlicesNameTheirAxes) {
    Net net;
    ISliceLayer* const slice = net->addSlice(net.input({{2, 4}, ramp(8)}), dims({1}), dims({2}), dims({2}));
    slice->setAxes(dims({1}));
    EXPECT_TRUE(isNear(net.result(slice), {{2, 2}, {1, 3, 5, 7}}));
}

TEST(Layers10, FillsAndIndicesTakeAType) {
    Net net;
    ILayer* const top = net->addTopK(net.input({{3}, {1, 5, 2}}), TopKOperation::kMAX, 1, 1, DataType::kINT64);
    EXPECT_EQ(net.mark(top, "index", 1).getType(), DataType::kINT64);
    IFillLayer* const fill = net->addFill(dims({3}), FillOperation::kLINSPACE, DataType::kINT64);
    fill->setAlphaInt64(int64_t{1} << 40);
    fill->setBetaInt64(3);
    net.mark(fill);
    Arrays results = net.run();
    EXPECT_TRUE(isNear(results["index"], {{1}, {1}}));
    EXPECT_TRUE(isNear(results["y"], {{3}, ramp(3, 0x1p40, 3)}, 0));
}

TEST(Layers10, Int4WeightsHaveAScaleForEachBlock) {
    Net net;
    // 1, -2, 7, -8, 0, 3, -1, 4: the low half of a byte comes first.
    uint8_t const packed[] = {0xe1, 0x87, 0x30, 0x4f};
    ITensor& weights = out(net->addConstant(Dims2(4, 2), {DataType::kINT4, packed, 8}));
    ITensor& scaled = out(net->addDequantize(weights, net.constant({{2, 2}, {1, 10, 100, 1000}}), DataType::kFLOAT));
    ILayer* const product = net->addMatrixMultiply(net.input({{1, 4}, {1, 1, 1, 1}}), MatrixOperation::kNONE, scaled,
                                                   MatrixOperation::kNONE);
    EXPECT_TRUE(isNear(net.result(product), {{1, 2}, {8 - 100, -100 + 7000}}));
}

TEST(Layers10, AttentionTakesMasksAndSharedHeads) {
    Array const query{{1, 2, 2, 2}, noise(8, 1)};
    Array const key{{1, 1, 3, 2}, noise(6, 2)};
    Array const value{{1, 1, 3, 2}, noise(6, 3)};
    Net net;
    ITensor* const inputs[] = {&net.input(query), &net.input(key), &net.input(value)};
    IAttention* const attention =
        net->addAttention(*inputs[0], *inputs[1], *inputs[2], AttentionNormalizationOp::kSOFTMAX, false);
    attention->getOutput(0)->setName("y");
    net->markOutput(*attention->getOutput(0));
    auto const gives = [&](std::function<bool(int, int)> const& sees) {
        return isNear(net.run()["y"], attend(query, key, value, sees));
    };

    EXPECT_TRUE(gives([](int, int) { return true; }));
    attention->setCausal(true);
    EXPECT_TRUE(gives([](int row, int column) { return column <= row; }));
    attention->setCausalKind(CausalMaskKind::kLOWER_RIGHT);
    EXPECT_TRUE(gives([](int row, int column) { return column <= row + 1; }));
    attention->setCausal(false);
    attention->setMask(net.input({{1, 1, 1, 3}, {0, 1, 1}}, DataType::kBOOL));
    EXPECT_TRUE(gives([](int, int column) { return column > 0; }));
    attention->setKeyValueLengths(&net.input({{1}, {2}}, DataType::kINT32));
    EXPECT_TRUE(gives([](int, int column) { return column == 1; }));
}

TEST(Layers10, RotaryEmbeddingTurnsPairs) {
    Net net;
    ITensor& x = net.input({{1, 1, 1, 4}, {1, 2, 3, 4}});
    // The second row turns the first pair by a quarter, and leaves the second.
    IRotaryEmbeddingLayer* const layer = net->addRotaryEmbedding(x, net.constant({{2, 2}, {1, 1, 0, 1}}),
                                                                 net.constant({{2, 2}, {0, 0, 1, 0}}), false, 0);
    layer->setInput(3, net.input({{1, 1}, {1}}, DataType::kINT64));
    EXPECT_TRUE(isNear(net.result(layer), {{1, 1, 1, 4}, {-3, 2, 1, 4}}));
    layer->setInterleaved(true);
    EXPECT_TRUE(isNear(net.result(layer), {{1, 1, 1, 4}, {-2, 1, 3, 4}}));
}

TEST(Layers10, WhatKilnLacksIsRefusedByName) {
    Net net;
    ITensor& x = net.input({{2}, {1, 2}});
    EXPECT_EQ(net->addMoE(x, x, x), nullptr);
    EXPECT_TRUE(net.log.reported("Kiln has no"));
    EXPECT_EQ(net->addInput("narrow", DataType::kFP4, dims({2})), nullptr);
    EXPECT_TRUE(net.log.reported("kFP4"));
    net.mark(net->addIdentity(x));
    net.config->setFlag(BuilderFlag::kWEIGHT_STREAMING);
    EXPECT_EQ(net.plan(), "");
    EXPECT_TRUE(net.log.reported("kWEIGHT_STREAMING"));
}

} // namespace
} // namespace kiln::test
