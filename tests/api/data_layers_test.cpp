#include "tests/api/harness.h"

#include <cmath>

namespace kiln::test {
namespace {

constexpr DataType kInt = DataType::kINT32;

TEST(DataLayers, ShuffleAndConcatenation) {
    Net net;
    ITensor& x = net.input({{2, 3}, ramp(6)});
    IShuffleLayer* const layer = net->addShuffle(x);
    layer->setFirstTranspose({{1, 0}});
    layer->setReshapeDimensions(Dims3(0, 1, -1));
    layer->setSecondTranspose({{1, 0, 2}});
    EXPECT_EQ(layer->getSecondTranspose().order[2], 2);
    EXPECT_TRUE(isNear(net.result(layer), {{1, 3, 2}, {0, 3, 1, 4, 2, 5}}));
    ITensor* const parts[] = {&x, &net.constant({{2, 1}, {8, 9}})};
    IConcatenationLayer* const joined = net->addConcatenation(parts, 2);
    joined->setAxis(1);
    EXPECT_TRUE(isNear(net.result(joined), {{2, 4}, {0, 1, 2, 8, 3, 4, 5, 9}}));
}

TEST(DataLayers, AnEmptyConstantIsTheShapeOfAScalar) {
    Net net;
    IShuffleLayer* const layer = net->addShuffle(net.input({{1}, {7}}));
    layer->setInput(1, out(net->addConstant(dims({0}), {kInt, nullptr, 0})));
    EXPECT_TRUE(isNear(net.result(layer), {{}, {7}}));
}

TEST(DataLayers, SliceModes) {
    Net net;
    ISliceLayer* const layer = net->addSlice(net.input({{3}, {1, 2, 3}}), dims({2}), dims({2}), dims({-2}));
    EXPECT_TRUE(isNear(net.result(layer), {{2}, {3, 1}}));
    layer->setStart(dims({-2}));
    layer->setSize(dims({7}));
    layer->setStride(dims({1}));
    EXPECT_EQ(out(layer).getDimensions().nbDims, -1);
    EXPECT_TRUE(net.log.reported("(Slice)"));
    layer->setInput(4, net.constant({{}, {9}}));
    for (auto const& [mode, expected] : std::map<SampleMode, Numbers>{{SampleMode::kWRAP, {2, 3, 1, 2, 3, 1, 2}},
                                                                      {SampleMode::kCLAMP, {1, 1, 1, 2, 3, 3, 3}},
                                                                      {SampleMode::kFILL, {9, 9, 1, 2, 3, 9, 9}},
                                                                      {SampleMode::kREFLECT, {3, 2, 1, 2, 3, 2, 1}}}) {
        layer->setMode(mode);
        EXPECT_TRUE(isNear(net.result(layer), {{7}, expected})) << static_cast<int>(mode);
    }
}

TEST(DataLayers, ShapeArithmeticFollowsDynamicInputs) {
    Net net;
    ITensor& x = *net->addInput("x", DataType::kFLOAT, Dims2(-1, 2));
    ITensor& shape = out(net->addShape(x));
    ITensor& swapped = out(net->addGather(shape, net.constant({{2}, {1, 0}}, kInt), 0));
    IShuffleLayer* const layer = net->addShuffle(x);
    layer->setInput(1, swapped);
    EXPECT_EQ(layer->getReshapeDimensions().nbDims, -1);
    EXPECT_EQ(lengths(net.mark(layer).getDimensions()), (Lengths{2, -1}));
    EXPECT_TRUE(shape.isShapeTensor() && !shape.isExecutionTensor() && x.isExecutionTensor() && !x.isShapeTensor());
    net.profile("x", {1, 2}, {2, 2}, {4, 2});
    EXPECT_TRUE(isNear(net.run({{"x", {{3, 2}, ramp(6)}}})["y"], {{2, 3}, ramp(6)}));
}

TEST(DataLayers, Gathers) {
    Net net;
    ITensor& x = net.input({{2, 3}, ramp(6, 1)});
    ITensor& indices = net.input({{2, 2}, {1, 0, 0, 2}}, kInt);
    IGatherLayer* const layer = net->addGather(x, indices, 1);
    EXPECT_TRUE(isNear(net.result(layer), {{2, 2, 2}, {2, 1, 1, 3, 5, 4, 4, 6}}));
    layer->setNbElementWiseDims(1);
    EXPECT_TRUE(isNear(net.result(layer), {{2, 2}, {2, 1, 4, 6}}));
    EXPECT_TRUE(isNear(net.result(net->addGatherV2(x, indices, GatherMode::kELEMENT)), {{2, 2}, {4, 2, 1, 0}}));
    EXPECT_TRUE(isNear(net.result(net->addGatherV2(x, indices, GatherMode::kND)), {{2}, {4, 3}}));
}

TEST(DataLayers, Scatters) {
    Net net;
    ITensor& x = net.input({{2, 2}, ramp(4)});
    ITensor& indices = net.input({{2, 1}, {1, 0}}, kInt);
    IScatterLayer* const layer = net->addScatter(x, indices, net.input({{2, 1}, {8, 9}}), ScatterMode::kELEMENT);
    layer->setAxis(1);
    EXPECT_TRUE(isNear(net.result(layer), {{2, 2}, {0, 8, 9, 3}}));
    EXPECT_TRUE(isNear(net.result(net->addScatter(x, indices, x, ScatterMode::kND)), {{2, 2}, {2, 3, 0, 1}}));
}

TEST(DataLayers, OneHotAndReverseSequence) {
    Net net;
    ILayer* const oneHot =
        net->addOneHot(net.input({{2}, {0, -1}}, kInt), net.constant({{2}, {5, 7}}), net.constant({{}, {3}}, kInt), 0);
    EXPECT_TRUE(isNear(net.result(oneHot), {{3, 2}, {7, 5, 5, 5, 5, 7}}));
    ILayer* const reverse = net->addReverseSequence(net.input({{3, 2}, ramp(6)}), net.input({{2}, {3, 2}}, kInt));
    EXPECT_TRUE(isNear(net.result(reverse), {{3, 2}, {4, 3, 2, 1, 0, 5}}));
}

TEST(DataLayers, TopKAndNonZero) {
    Net net;
    ITensor& x = net.input({{2, 3}, {0, 5, 3, -1, 0, 0}});
    ITopKLayer* const top = net->addTopK(x, TopKOperation::kMAX, 1, 0b10);
    top->setInput(1, net.constant({{}, {2}}, kInt));
    net.mark(top, "values");
    EXPECT_EQ(net.mark(top, "indices", 1).getType(), kInt);
    EXPECT_EQ(lengths(net.mark(net->addNonZero(x), "places").getDimensions()), (Lengths{2, -1}));
    Arrays results = net.run();
    EXPECT_TRUE(isNear(results["values"], {{2, 2}, {5, 3, 0, 0}}));
    EXPECT_TRUE(isNear(results["indices"], {{2, 2}, {1, 2, 1, 2}}));
    EXPECT_TRUE(isNear(results["places"], {{2, 3}, {0, 0, 1, 1, 2, 0}}));
}

TEST(DataLayers, Fills) {
    Net net;
    IFillLayer* const line = net->addFill(dims({3}), FillOperation::kLINSPACE);
    line->setAlpha(2);
    line->setBeta(0.5);
    EXPECT_TRUE(isNear(net.result(line), {{3}, {2, 2.5, 3}}));
    line->setInput(0, net.constant({{2}, {2, 2}}, kInt));
    line->setInput(1, net.input({{}, {1}}, kInt));
    line->setInput(2, net.input({{2}, {10, 1}}, kInt));
    EXPECT_TRUE(isNear(net.result(line), {{2, 2}, {1, 2, 11, 12}}));
    for (auto const& [operation, mean, deviation] :
         {std::tuple{FillOperation::kRANDOM_UNIFORM, 4.0, std::sqrt(1.0 / 3)},
          {FillOperation::kRANDOM_NORMAL, 3.0, 5.0}}) {
        IFillLayer* const layer = net->addFill(dims({10000}), operation);
        layer->setAlpha(3);
        layer->setBeta(5);
        double sum = 0;
        double squares = 0;
        for (double const value : net.result(layer).values) {
            sum += value;
            squares += (value - mean) * (value - mean);
        }
        // Five standard errors.
        EXPECT_NEAR(sum / 10000, mean, deviation / 20);
        EXPECT_NEAR(std::sqrt(squares / 10000), deviation, deviation / 20);
    }
}

TEST(DataLayers, SuppressionOrdersEachImageByScore) {
    Net net;
    Numbers const boxes = {0, 0, 2, 2, 0, 0, 2, 1.9, 5, 5, 6, 6, 0, 0, 2, 2, 0, 0, 2, 1.9, 5, 5, 6, 6};
    ITensor& scores = net.input({{2, 3, 2}, {0.9, 0.1, 0.8, 0.7, 0.3, 0.95, 0, 0, 0.6, 0, 0, 0}});
    INMSLayer* const layer = net->addNMS(net.input({{2, 3, 4}, boxes}), scores, net.constant({{}, {5}}, kInt));
    layer->setInput(3, net.constant({{}, {0.5}}));
    layer->setInput(4, net.constant({{}, {0.2}}));
    net.mark(layer, "count", 1);
    net.mark(layer, "rows");
    Arrays results = net.run();
    EXPECT_TRUE(isNear(results["rows"], {{5, 3}, {0, 1, 2, 0, 0, 0, 0, 1, 1, 0, 0, 2, 1, 0, 1}}));
    EXPECT_TRUE(isNear(results["count"], {{}, {5}}));
    layer->setTopKBoxLimit(1);
    EXPECT_TRUE(isNear(net.run()["rows"], {{2, 3}, {0, 1, 2, 1, 0, 1}}));
}

TEST(DataLayers, TheNetworkRefusesMisuse) {
    Net net;
    Net other(false);
    ITensor& x = net.input({{2}, {1, 2}});
    EXPECT_EQ(other->addIdentity(x), nullptr);
    EXPECT_TRUE(other.log.reported("another network"));
    EXPECT_EQ(other->addShape(other.input({{1}, {1}})), nullptr);
    EXPECT_TRUE(other.log.reported("kEXPLICIT_BATCH"));
    EXPECT_EQ(net->addInput("x0", kInt, dims({1})), nullptr);
    EXPECT_TRUE(net.log.reported("two inputs are named 'x0'"));
    EXPECT_EQ(net->getLayer(0), nullptr);
    EXPECT_TRUE(net.log.reported("no layer 0"));
    EXPECT_EQ(net.plan(), "");
    EXPECT_TRUE(net.log.reported("markOutput"));

    ILayer* const layer = net->addIdentity(x);
    net->removeTensor(x);
    EXPECT_TRUE(net.log.reported("is an input of layer"));
    net->removeTensor(*net->addInput("spare", kInt, dims({1})));
    EXPECT_EQ(net->getNbInputs(), 1);
    layer->setInput(0, out(layer));
    EXPECT_EQ(out(layer).getDimensions().nbDims, -1);
    EXPECT_TRUE(net.log.reported("depends on its own output"));
}

TEST(DataLayers, DimensionsFollowLaterChanges) {
    Net net;
    ITensor& x = *net->addInput("x", DataType::kFLOAT, Dims4(1, 1, 8, 8));
    IPoolingLayer* const first = net->addPooling(x, PoolingType::kMAX, {2, 2});
    ITensor& last = out(net->addActivation(out(first), ActivationType::kRELU));
    EXPECT_EQ(lengths(last.getDimensions()), (Lengths{1, 1, 7, 7}));
    first->setStride({2, 2});
    EXPECT_EQ(lengths(last.getDimensions()), (Lengths{1, 1, 4, 4}));
    x.setDimensions(Dims4(-1, 3, 4, 8));
    EXPECT_EQ(lengths(last.getDimensions()), (Lengths{-1, 3, 2, 4}));
}

TEST(DataLayers, TypesFollowLaterChanges) {
    Net net;
    ITensor& x = net.input({{1}, {1}});
    for (auto const& [layer, type] : {std::pair<ILayer*, DataType>{net->addIdentity(x), DataType::kHALF},
                                      {net->addFill(dims({1}), FillOperation::kLINSPACE), kInt},
                                      {net->addQuantize(x, net.constant({{}, {1}})), DataType::kFP8}}) {
        ITensor& last = out(net->addShuffle(out(layer)));
        DataType const first = last.getType();
        layer->setOutputType(0, type);
        EXPECT_EQ(last.getType(), type);
        layer->resetOutputType(0);
        EXPECT_EQ(last.getType(), first);
        out(layer).setType(type);
        EXPECT_EQ(last.getType(), type);
    }
    ITensor& last = out(net->addShuffle(x));
    EXPECT_EQ(last.getType(), DataType::kFLOAT);
    x.setType(kInt);
    EXPECT_EQ(last.getType(), kInt);
}

} // namespace
} // namespace kiln::test
