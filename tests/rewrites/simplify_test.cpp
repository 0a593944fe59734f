#include "tests/rewrites/fixture.h"

#include <kiln/ops/control.h>
#include <kiln/ops/indexing.h>
#include <kiln/ops/matmul.h>
#include <kiln/ops/movement.h>
#include <kiln/ops/pointwise.h>
#include <kiln/ops/quantized.h>
#include <kiln/ops/window.h>

namespace kiln::test {
namespace {

using enum Opcode;
using Simplify = Rewrites;

TEST_F(Simplify, FoldsConstants) {
    net.out(net.in({3, 2}) + (net.weights({2, 3}).apply(kExp) * 2).transpose({1, 0}));
    EXPECT_EQ(nodes(), Steps{"{add(#0, #1)}"});
}

TEST_F(Simplify, DecidesWhatPositionsAlwaysGive) {
    Dim const length = net.symbol("length");
    Wire const mask = net.in({1, length}, Type::kBool);
    Wire const rows = net.positions(length, 2);
    net.out(mask.apply(kAnd, net.number(0, Type::kInt64).apply(kLessEqual, rows)));
    net.out(mask.apply(kAnd, net.number(1, Type::kInt64).apply(kLessEqual, rows)));
    EXPECT_EQ(nodes(), (Steps{"expand", "iota", "reshape", "{and(#0, lessEqual(1, #1))}"}));
}

TEST_F(Simplify, LooksNothingUpInATableOfEqualNumbers) {
    Dim const length = minOf(net.in({net.symbol("length")}).dim(0), 4);
    Wire const positions = net.tensor(tensorOf(Type::kInt64, {4}, {0, 1, 2, 3})).slice(0, 0, length);
    for (std::vector<double> const& table : {std::vector<double>{7, 7, 7, 7}, {7, 7, 8, 7}}) {
        net.out(net.node(ops::GatherElements{0}, {net.tensor(tensorOf(Type::kInt64, {4}, table)), positions}));
    }
    EXPECT_EQ(std::ranges::count(nodes(), "gatherElements"), 1);
}

TEST_F(Simplify, DoesNotFoldIntoHugeTensors) {
    net.out((net.weights({600, 1}) * net.weights({600})).reduce(ops::Reduction::kMax, {1}));
    net.out(net.weights({4}).expand({1000, 4}));
    EXPECT_EQ(nodes(), (Steps{"{multiply(#0, #1)}", "reduce", "expand"}));
}

TEST_F(Simplify, NeitherFoldsNorSharesNoise) {
    Wire const x = net.in({4});
    for (int copy = 0; copy < 2; ++copy) {
        net.out((x * net.node(ops::Random{{4}}, {})).apply(kLess, 2));
    }
    EXPECT_EQ(std::ranges::count(nodes(), "random"), 2);
}

TEST_F(Simplify, FoldsQuantizedWeightsInFloatingBuilds) {
    Wire const weights = net.node(
        ops::Dequantize(), {net.weights({8, 8}, -100, 100, Type::kInt8), net.number(0.01), net.number(0, Type::kInt8)});
    net.out(net.in({2, 8}).matmul(weights));
    EXPECT_EQ(nodes(), Steps{"matmul"});
}

TEST_F(Simplify, ShapeArithmeticBecomesOneLiteral) {
    Wire const shape(net, ops::literal(net, net.in({batch, length}).shape(), {2}));
    net.out((shape * 3 + 1).slice(0, 1, 1));
    EXPECT_EQ(nodes(), Steps{"literal"});
}

TEST_F(Simplify, CollapsesChainsOfViews) {
    Wire const x = net.in({batch, 4, 6});
    net.out(x.reshape({batch, 24}).reshape({batch * 2, 12}));
    net.out(x.transpose({1, 2, 0}).transpose({0, 2, 1}));
    net.out(x.slice(2, 5, 5, -1).slice(2, 1, 2, 2));
    net.out(x.expand({2, 1, 1, 1}).expand({3, 1, 1, 1, 1}));
    EXPECT_EQ(nodes(), (Steps{"reshape", "transpose", "slice", "expand"}));
}

TEST_F(Simplify, DropsWhatDoesNothing) {
    Wire const x = net.in({batch, 4, 6});
    Wire const same = x.transpose({0, 1, 2}).reshape(x.shape()).slice(1, 0, 4).expand({6}).pad(0, 0, 1);
    Wire const joined = net.node(ops::Concat{1}, {same, net.in({batch, 0, 6})});
    net.out((joined * 1 + 0).apply(kNegate).apply(kNegate).cast(Type::kFloat64).cast(Type::kFloat32).apply(kExp));
    EXPECT_EQ(nodes(), Steps{"{exp(#0)}"});
}

TEST_F(Simplify, RejoinsNeighbouringSlices) {
    Wire const x = net.in({batch, 6, 4});
    net.out(net.node(ops::Concat{1}, {x.slice(1, 0, 2), x.slice(1, 2, 1), x.slice(1, 3, 3)}).relu());
    EXPECT_EQ(nodes(), Steps{"{relu(#0)}"});
}

TEST_F(Simplify, KeepsSlicesApartThatAreNoNeighbours) {
    Wire const x = net.in({6, 4});
    net.out(net.node(ops::Concat{0}, {x.slice(0, 2, 2), x.slice(0, 0, 2), x.slice(0, 2, 2, 2)}));
    net.out(net.node(ops::Concat{0}, {x.slice(0, 0, 1).slice(1, 0, 2), x.slice(0, 1, 3).slice(1, 2, 2)}));
    EXPECT_EQ(std::ranges::count(nodes(), "slice"), 5);
}

TEST_F(Simplify, TakesHeadsThatLieFirstAsTheBatch) {
    auto const heads = [&] { return net.in({batch, 3, length, 8}).transpose({0, 2, 1, 3}); };
    net.out(net.node(ops::Attention{0.3, true}, {heads(), heads(), heads(), net.in({1, 1, 1, length})})
                .transpose({0, 2, 1, 3}));
    EXPECT_EQ(std::ranges::count(nodes(), "transpose"), 0);
}

TEST_F(Simplify, KeepsCastsThatRoundOrSaturate) {
    Wire const x = net.in({16});
    net.out(x.cast(Type::kFloat16).cast(Type::kFloat32));
    net.out((x * 2).cast(Type::kInt32).cast(Type::kBool));
    net.out(net.in({16}, Type::kInt8).apply(kNegate).cast(Type::kFloat32).cast(Type::kUInt8));
    EXPECT_EQ(nodes(),
              (Steps{"{float32(float16(#0))}", "{bool(int32(multiply(#0, 2)))}", "{uint8(float32(negate(#0)))}"}));
}

TEST_F(Simplify, KeepsTheNanOfInfinityTimesZero) {
    net.out((net.in({4}) / 0) * 0);
    EXPECT_EQ(nodes(), Steps{"{multiply(divide(#0, 0), 0)}"});
}

TEST_F(Simplify, AnInlinedScalarStillShapesTheResult) {
    net.out(net.in({3}) + net.tensor(floatsOf({1, 1, 1}, {2})));
    EXPECT_EQ(nodes(), (Steps{"{add(#0, 2)}", "reshape"}));
}

TEST_F(Simplify, CancelsTransposesAroundPointwiseSoftmaxAndNorm) {
    auto const swapped = [&] { return net.in({2, 3, 4}).transpose({1, 0, 2}); };
    net.out((swapped() * net.weights({2, 1})).relu().transpose({1, 0, 2}));
    net.out(swapped().softmax(0).transpose({1, 0, 2}));
    net.out(swapped().normalize().transpose({1, 0, 2}));
    EXPECT_EQ(nodes(), (Steps{"{relu(multiply(#0, #1))}", "softmax", "normalize"}));
}

TEST_F(Simplify, KeepsTransposesThatMoveTheAxesOfANorm) {
    net.out(net.in({2, 4, 4}).transpose({0, 2, 1}).normalize().transpose({0, 2, 1}));
    EXPECT_EQ(nodes(), (Steps{"transpose", "normalize", "transpose"}));
}

TEST_F(Simplify, KeepsTransposesAroundANormWithTwoResults) {
    Wire const norm = net.in({2, 3, 16}).transpose({1, 0, 2}).normalize();
    net.out(norm.softmax());
    Wire const steps = net.node(ops::Quantize(), {norm, net.number(0.125), net.number(0, Type::kInt8)});
    net.out(net.node(ops::QuantizedMatMul(), {steps.transpose({1, 0, 2}), net.weights({16, 4}, -9, 9, Type::kInt8)}));
    EXPECT_EQ(std::ranges::count(nodes({{"precision", "int8"}}), "transpose"), 2);
    EXPECT_EQ(find("quantizedMatmul").input().producer().input(), find("normalize").output(1));
}

TEST_F(Simplify, SharesDuplicatesOnly) {
    Wire const x = net.in({3, 3});
    for (int64_t const axis : {0, 1, 0}) {
        net.out(net.node(ops::Scan{ops::Reduction::kSum, axis}, {x}));
    }
    EXPECT_EQ(nodes(), (Steps{"scan", "scan"}));
}

TEST_F(Simplify, InlinesTheBranchThatIsTaken) {
    auto const branch = [&](Opcode opcode) {
        Graph const graph = net.subgraph();
        graph.output(ops::compute(graph, opcode, {graph.input("x", Type::kFloat32, {3})}), "y");
        return &graph.raw();
    };
    net.out(net.node(ops::If{branch(kExp), branch(kSin)}, {net.number(3).apply(kLess, 2), net.in({3})}));
    EXPECT_EQ(nodes(), Steps{"{sin(#0)}"});
}

TEST_F(Simplify, AbsorbsPadsThatMeanTheSame) {
    auto const image = [&] { return net.in({batch, 2, 5, 5}); };
    net.out(image().pad(0, 1, 0).conv(3, 3, 2));
    net.out(image().pad(1, 1, 0).pool(true, 3, 2));
    net.out(image().pad(1, 0, -INFINITY).pool(false, 3, 2));
    EXPECT_EQ(nodes(), (Steps{"conv", "pool", "pool"}));
}

TEST_F(Simplify, KeepsPadsThatDiffer) {
    auto const image = [&] { return net.in({1, 2, 5, 5}); };
    net.out(image().pad(1, 1, 0.5).conv(3, 3));
    net.out(image().pad(1, 1, 0).pool(true, 3, 2, 1));
    net.out(image().pad(1, 1, 0).pool(false, 3, 2));
    EXPECT_EQ(nodes(), (Steps{"pad", "conv", "pad", "pool", "pad", "pool"}));
}

TEST_F(Simplify, EvenGathersAreViews) {
    Wire const x = net.in({length, 9});
    net.out(x.gather(net.number(-1, Type::kInt64), 0));
    net.out(x.gather(net.tensor(integersOf(Type::kInt32, {1, 3}, {2, 5, 8})), 1));
    net.out(x.gather(net.positions(length) + 2, 1));
    net.out(x.reshape({length * 9}).gather(net.positions(length, 2) * 9 + net.positions(9)));
    EXPECT_EQ(work(), Steps{});
}

TEST_F(Simplify, OtherGathersStay) {
    Wire const x = net.in({length, 4});
    for (Ints const& indices : {Ints{0, 1, 3}, Ints{-1, 0, 1}, Ints{2, 3, 4}}) {
        net.out(x.gather(net.tensor(integersOf(Type::kInt64, {3}, indices)), 1));
    }
    net.out(x.gather(net.positions(length), 1));
    net.out(x.reshape({length * 4}).gather(net.positions(length, 2) * 3 + net.positions(2)));
    EXPECT_EQ(std::ranges::count(work(), "gather"), 5);
}

TEST_F(Simplify, LeavesOutputsWhoseShapeDependsOnData) {
    Wire const x = net.tensor(floatsOf({4}, {0, 1, 0, 2}));
    net.out(net.node(ops::NonZero(), {x}));
    net.out(net.node(ops::NonZero(), {x}));
    EXPECT_EQ(nodes(), (Steps{"nonZero", "nonZero"}));
}

} // namespace
} // namespace kiln::test
