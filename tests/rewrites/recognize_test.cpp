#include "tests/rewrites/fixture.h"

#include <kiln/ops/matmul.h>

#include <cfloat>

namespace kiln::test {
namespace {

using enum Opcode;
using ops::Reduction;
using Recognize = Rewrites;

TEST_F(Recognize, GeluInEachSpelling) {
    auto const fresh = [&] { return net.in({batch, 7}); };
    Wire x = fresh();
    net.out(x * ((x / 1.4142135).apply(kErf) + 1) * 0.5);
    x = fresh();
    net.out((x * 0.5) * ((x * 0.70710678).apply(kErf) + 1));
    x = fresh();
    net.out((x * 0.5) * (((x + x.apply(kPower, 3) * 0.044715) * 0.79788456).apply(kTanh) + 1));
    x = fresh();
    net.out(x * (((x * 0.79788456) * (x * 0.044715 * x + 1)).apply(kTanh) * 0.5 + 0.5));
    EXPECT_EQ(nodes(), (Steps{"{gelu(#0)}", "{gelu(#0)}", "{geluTanh(#0)}", "{geluTanh(#0)}"}));
}

TEST_F(Recognize, NoGeluWithAnotherConstantOrOperand) {
    Wire const x = net.in({7});
    net.out(x * ((x / 1.41).apply(kErf) + 1) * 0.5);
    net.out(net.in({7}) * ((x / 1.4142135).apply(kErf) + 1) * 0.5);
    for (std::string const& step : nodes()) {
        EXPECT_EQ(step.find("gelu"), std::string::npos) << step;
    }
}

TEST_F(Recognize, RmsNormOfASixteenBitModel) {
    Wire const x = net.in({batch, 8}, Type::kFloat16).cast(Type::kFloat32);
    Wire const root = (x.apply(kPower, 2).reduce(Reduction::kMean, {1}) + 1e-6).apply(kSqrt);
    net.out(net.weights({8}, -1, 1, Type::kFloat16) * (x * (net.number(1) / root)).cast(Type::kFloat16));
    EXPECT_EQ(nodes(), Steps{"{float32(#0)}normalize{multiply(float16(#0), #1)}"});
    EXPECT_FALSE(find("normalize").as<ops::Normalize>().centered);
}

TEST_F(Recognize, LayerNormOverChannels) {
    Wire const x = net.in({batch, 8, 3, 3});
    Wire const deviation = x - x.reduce(Reduction::kMean, {1});
    Wire const variance = (deviation * deviation).reduce(Reduction::kMean, {1});
    net.out(deviation * (variance + 1e-6).apply(kPower, -0.5) * net.weights({8, 1, 1}));
    EXPECT_EQ(nodes(), (Steps{"transpose", "normalize{multiply(#0, #1)}", "transpose"}));
}

TEST_F(Recognize, AMeanOverOtherAxesIsNotPartOfTheNorm) {
    Wire const x = net.in({4, 4});
    Wire const deviation = x - x.reduce(Reduction::kMean, {0});
    net.out(deviation / ((deviation * deviation).reduce(Reduction::kMean, {1}) + 1e-6).apply(kSqrt));
    EXPECT_EQ(nodes(), (Steps{"reduce", "{subtract(#0, #1)}normalize"}));
}

TEST_F(Recognize, SoftmaxOnlyOverOneAxis) {
    for (int64_t const summed : {1, 0}) {
        Wire const x = net.in({4, 4});
        Wire const exponential = (x - x.reduce(Reduction::kMax, {1})).apply(kExp);
        net.out(exponential / exponential.reduce(Reduction::kSum, {summed}));
    }
    EXPECT_EQ(nodes(), (Steps{"softmax", "reduce", "{exp(subtract(#0, #1))}", "reduce", "{divide(#0, #1)}"}));
}

class Attention : public Rewrites {
protected:
    Wire scores(Dim queries, Dim keys) {
        Wire const q = net.in({batch, 4, queries, 8});
        return q.matmul(net.in({batch, 4, keys, 8}).transpose({0, 1, 3, 2})) / 4;
    }
    void attend(Wire weights) { net.out(weights.matmul(net.in({batch, 4, weights.dim(-1), 8}))); }
    ops::Attention found() const { return find("attention").as<ops::Attention>(); }
};

TEST_F(Attention, SelectedScoresGiveAUniformRowWhenAllAreMasked) {
    Wire const hidden = net.tensor(integersOf(Type::kBool, {3, 3}, {0, 1, 0, 1, 1, 1, 1, 0, 0}));
    attend(hidden.select(net.number(-1e9), scores(3, 3) * 500).softmax());
    EXPECT_EQ(work(), Steps{"attention"});
}

TEST_F(Attention, KeepsTheNanOfAFullyMaskedRow) {
    attend((scores(2, 2) + net.tensor(floatsOf({2, 1}, {0, -INFINITY}))).softmax());
    EXPECT_EQ(work(), Steps{"attention"});
    EXPECT_FALSE(found().zeroesNan);
}

TEST_F(Attention, CausalFromPositions) {
    Wire const visible = net.positions(length).apply(kLessEqual, net.positions(length, 2));
    attend((scores(length, length) + visible.select(net.number(0), net.number(-FLT_MAX))).softmax());
    EXPECT_EQ(work(), Steps{"attention"});
    EXPECT_TRUE(found().causal);
}

TEST_F(Attention, CausalFromASliceOfATriangle) {
    Wire const triangle = net.positions(8).apply(kLessEqual, net.positions(8, 2)).reshape({1, 1, 8, 8});
    Wire const visible = triangle.slice(2, 0, length).slice(3, 0, length);
    attend(visible.select(scores(length, length), net.number(-FLT_MAX)).softmax());
    EXPECT_EQ(work(), Steps{"attention"});
    EXPECT_TRUE(found().causal);
}

TEST_F(Attention, ShiftedMildOrBroadcastTrianglesAreNotCausal) {
    auto const mask = [&](Wire rows, double fill) {
        return net.positions(4).apply(kLessEqual, rows).select(net.number(0), net.number(fill));
    };
    attend((scores(3, 4) + mask(net.positions(3, 2) + 1, -INFINITY)).softmax());
    attend((scores(4, 4) + mask(net.positions(4, 2), -5)).softmax());
    attend((scores(4, 4) + mask(net.positions(1, 2), -INFINITY)).softmax());
    EXPECT_EQ(work(), withBlocks({}, {"attention"}, 3));
    for (Node const node : Graph(*optimized).nodes()) {
        EXPECT_TRUE(!node.is<ops::Attention>() || node.inputCount() == 4);
    }
}

TEST_F(Attention, RepeatedHeadsBecomeGroups) {
    auto const repeated = [&] {
        return net.in({batch, 2, 1, length, 8}).expand({3, 1, 1}).reshape({batch, 6, length, 8});
    };
    Wire const flat = repeated().reshape({batch * 6, length, 8}).transpose({0, 2, 1});
    for (Wire const keys : {repeated().transpose({0, 1, 3, 2}), flat.reshape({batch, 6, 8, length})}) {
        net.out(net.in({batch, 6, 2, 8}).matmul(keys).softmax().matmul(repeated()));
    }
    EXPECT_EQ(work(), (Steps{"attention", "attention"}));
    for (Node const node : Graph(*optimized).nodes()) {
        EXPECT_TRUE(!node.is<ops::Attention>() || node.input(1).dim(2) == 2);
    }
}

TEST_F(Attention, TiledHeadsAreNotGroups) {
    auto const tiled = [&] { return net.in({1, 1, 2, 5, 8}).expand({2, 1, 1, 1}).reshape({1, 4, 5, 8}); };
    net.out(net.in({1, 4, 2, 8}).matmul(tiled().transpose({0, 1, 3, 2})).softmax().matmul(tiled()));
    EXPECT_EQ(work({{"disable-rewrites", "attention-heads-as-batch"}}), Steps{"attention"});
    EXPECT_EQ(find("attention").input(1).dim(2), 4);
}

TEST_F(Attention, WithBatchAndHeadsMerged) {
    auto const merged = [&] {
        return net.in({batch, length, 4, 8}).transpose({0, 2, 1, 3}).reshape({batch * 4, length, 8});
    };
    Wire const product = merged().matmul(merged().transpose({0, 2, 1})).reshape({batch, 4, length, length});
    Wire const weights = (product + net.in({batch, 1, 1, length})).reshape({batch * 4, length, length}).softmax();
    net.out(weights.matmul(merged()).reshape({batch, 4, length, 8}).transpose({0, 2, 1, 3}));
    EXPECT_EQ(nodes(), Steps{"attention"});
}

TEST_F(Attention, NotOverQueriesNorWithExportedWeights) {
    attend(scores(3, 3).softmax(2));
    Wire const weights = scores(3, 3).softmax();
    attend(weights);
    net.out(weights);
    EXPECT_EQ(std::ranges::count(work(), "attention"), 0);
}

} // namespace
} // namespace kiln::test
