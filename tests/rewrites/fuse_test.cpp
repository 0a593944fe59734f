#include "tests/rewrites/fixture.h"

#include <kiln/ops/embedding.h>
#include <kiln/ops/movement.h>
#include <kiln/ops/window.h>

namespace kiln::test {
namespace {

using enum Opcode;
using Merge = Rewrites;
using Fuse = Rewrites;

TEST_F(Merge, BatchNormGoesIntoTheWeights) {
    net.out(net.in({batch, 4, 5, 5}).conv(6, 3, 1, 2).batchNorm());
    net.out(net.in({batch, 5}).linear(7).batchNorm() * 3);
    ops::Deconv const deconv{{{2}, {1}, {0}, {0}}};
    net.out(net.node(deconv, {net.in({batch, 3, 4}), net.weights({3, 3, 2})}).batchNorm());
    EXPECT_EQ(nodes(), (Steps{"conv{add(#0, #1)}", "matmul{add(#0, #1)}", "deconv{add(#0, #1)}"}));
}

TEST_F(Merge, OtherScalesStayOutOfTheWeights) {
    net.out(net.in({1, 4, 4, 4}).conv(4, 1) * net.weights({4}));
    net.out(net.in({2, 4}).matmul(net.weights({4, 4})) * INFINITY);
    net.out(net.weights({4}) / net.in({2, 4}).matmul(net.weights({4, 4}, 0.5, 1)).apply(kExp));
    EXPECT_EQ(nodes(), (Steps{"conv{multiply(#0, #1)}", "matmul{multiply(#0, inf)}", "matmul{divide(#1, exp(#0))}"}));
}

TEST_F(Merge, SiblingsBecomeOneMatmul) {
    Wire const x = net.in({batch, 5});
    net.out(x.linear(8).softmax());
    net.out(x.matmul(net.weights({5, 16})).softmax());
    EXPECT_EQ(work(), (Steps{"matmul{add(#0, #1)}", "softmax", "softmax"}));
}

TEST_F(Merge, SiblingsKeepTheirActivations) {
    Wire const x = net.in({batch, 5});
    net.out(x.linear(8).relu().softmax());
    net.out(x.linear(8).softmax());
    EXPECT_EQ(work(), (Steps{"matmul{relu(add(#0, #1))}", "softmax", "matmul{add(#0, #1)}", "softmax"}));
}

TEST_F(Merge, TheHalvesOfAGatedProjectionTakeTheGateIntoTheirEpilogues) {
    Wire const both = net.in({batch, 5}).linear(16);
    Wire const gate = both.slice(1, 8, 8).relu();
    net.out(both.slice(1, 0, 8) * gate);
    Steps const steps = nodes();
    EXPECT_EQ(steps.size(), 2U);
    EXPECT_TRUE(std::ranges::all_of(steps, [](std::string const& step) { return step.starts_with("matmul{"); }));
}

TEST_F(Merge, ComputesOnlyTheRowsThatASliceKeeps) {
    Wire const x = net.in({batch, 9, 8});
    net.out((x + x.normalize().linear(8)).slice(1, 2, 1));
    EXPECT_EQ(work(), (Steps{"normalize", "matmul{add(add(#0, #1), #2)}"}));
    EXPECT_EQ(find("normalize").output().dim(1), 1);
}

TEST_F(Fuse, ChainsAndDiamondsBecomeOneProgram) {
    Wire const x = net.in({batch, 6}) * 1.5;
    net.out((x * x.apply(kSigmoid)).reshape({batch, 2, 3}) + net.weights({2, 3}));
    EXPECT_EQ(work(), Steps{"{add(multiply(multiply(#0, 1.5), sigmoid(multiply(#0, 1.5))), #1)}"});
}

TEST_F(Fuse, ARotaryEmbeddingIsOnePass) {
    Wire const x = net.in({batch, length, 3, 8}).transpose({0, 2, 1, 3});
    Wire const cosines = net.in({length, 8});
    Wire const sines = net.in({length, 8});
    Wire const turned = net.node(ops::Concat{3}, {x.slice(3, 4, 4).apply(kNegate), x.slice(3, 0, 4)});
    net.out(x * cosines + turned * sines);
    EXPECT_EQ(work().size(), 1U);
}

TEST_F(Fuse, AGroupNormBetweenReshapesTakesTheGainsOfItsChannels) {
    Wire const image = net.in({batch, 6, length, 4});
    Wire const normal = image.reshape({batch, 2, length * 12}).normalize() * net.weights({2, 1});
    net.out((normal.reshape(image.shape()) * net.weights({6, 1, 1})).relu());
    EXPECT_EQ(work(), Steps{"normalize{relu(multiply(multiply(#0, #1), #2))}"});
}

TEST_F(Fuse, ShiftedWindowsAreOneGatherUnlessTheShiftIsComputed) {
    auto const shifted = [&](Dim shift) {
        Wire const x = net.in({kMaxLength + 1, 3, 16});
        Values const pieces{x.slice(0, shift, kMaxLength + 1 - shift), x.slice(0, 0, shift)};
        return net.node(ops::Concat{0}, pieces).transpose({1, 0, 2});
    };
    net.out(shifted(2));
    net.out(shifted(net.in({length}).dim(0)));
    Steps const steps = nodes();
    auto const countOf = [&](char const* op) {
        return std::ranges::count_if(steps, [&](std::string const& step) { return step.starts_with(op); });
    };
    EXPECT_EQ(countOf("gather"), 1);
    EXPECT_EQ(countOf("concat"), 1);
}

TEST_F(Fuse, NormsReadWindowsWhereTheyLie) {
    Wire const x = net.in({batch, 4, 6, 16});
    Wire const normal = x.normalize() * net.weights({16});
    Wire const windows = normal.reshape({batch, 2, 2, 2, 3, 16}).transpose({0, 1, 3, 2, 4, 5});
    Wire const mixed = windows.reshape({batch * 4, 6, 16}).linear(16).reshape(windows.shape());
    Wire const sum = (x + mixed.transpose({0, 1, 3, 2, 4, 5}).reshape(x.shape())).reshape({batch, 24, 16});
    net.out(sum);
    net.out(sum.normalize());
    EXPECT_EQ(work(), (Steps{"normalize{multiply(#0, #1)}", "matmul{add(#0, #1)}", "{add(#0, #1)}normalize"}));
    for (Node const node : Graph(*optimized).nodes()) {
        EXPECT_TRUE(!node.is<ops::Transpose>() || node.output().soleUser().is<ops::Normalize>());
    }
}

TEST_F(Fuse, ANormWithGainsForEachRowStaysBeforeItsWindows) {
    Wire const normal = net.in({batch, 4, 6, 16}).normalize() * net.weights({6, 16});
    net.out(normal.transpose({0, 2, 1, 3}).reshape({batch, 24, 16}));
    EXPECT_EQ(nodes(), (Steps{"normalize{multiply(#0, #1)}", "transpose", "reshape"}));
}

TEST_F(Fuse, AStackOfVectorsJoinsTheirRows) {
    Values const parts{net.in({batch, 8}).reshape({batch, 1, 8}), net.in({batch, 16}).reshape({batch, 2, 8})};
    net.out(net.node(ops::Concat{1}, parts));
    EXPECT_EQ(nodes(), (Steps{"concat", "reshape"}));
}

TEST_F(Fuse, SharedAndBroadcastWorkIsNotRepeated) {
    Wire const shared = net.in({4, 6}).apply(kExp);
    net.out(shared + 1);
    net.out(shared * net.in({6}).apply(kTanh));
    EXPECT_EQ(nodes(), (Steps{"{exp(#0)}", "{add(#0, 1)}", "{tanh(#0)}", "{multiply(#0, #1)}"}));
}

TEST_F(Fuse, ProgramsHaveAtMostEightInputs) {
    Wire sum = net.in({3});
    for (int count = 1; count < 15; ++count) {
        sum = sum + net.in({3});
    }
    net.out(sum);
    EXPECT_EQ(nodes().size(), 2U);
    EXPECT_EQ(find("pointwise").inputCount(), 8U);
}

TEST_F(Fuse, EpiloguesHaveOneOrder) {
    Wire const residual = net.in({batch, 8});
    net.out((residual + net.in({batch, 5}).linear(8)).apply(kMax, 0));
    net.out((net.weights({8}) + (residual + net.in({batch, 5}).matmul(net.weights({5, 8})))).relu());
    EXPECT_EQ(nodes(), withBlocks({}, {"matmul{relu(add(add(#0, #1), #2))}"}, 2));
    for (Node const node : Graph(*optimized).nodes()) {
        EXPECT_TRUE(node.input(2).isConstant());
    }
}

TEST_F(Fuse, AnEpilogueNeverWidens) {
    net.out(net.in({3, 3}).matmul(net.in({3, 1})) + net.in({1, 4}));
    net.out(net.in({length, 3}).matmul(net.weights({3, 4})) + net.in({batch, 1}));
    EXPECT_EQ(nodes(), withBlocks({}, {"matmul", "{add(#0, #1)}"}, 2));
}

TEST_F(Fuse, EpiloguesReachThroughViews) {
    Wire const x = net.in({batch, 8, 3, 3});
    Wire const mixed = x.transpose({0, 2, 3, 1}).linear(8) * net.weights({8});
    net.out(x + mixed.transpose({0, 3, 1, 2}));
    net.out(net.in({6, 5}).linear(8).reshape({2, 3, 8}).apply(kGelu));
    EXPECT_EQ(work(), (Steps{"matmul{add(add(#0, #1), #2)}", "matmul{gelu(add(#0, #1))}"}));
}

TEST_F(Fuse, OutputsAreNotFusedAway) {
    Wire const product = net.in({2, 5}).linear(8);
    net.out(product);
    net.out(product.relu());
    EXPECT_EQ(nodes(), (Steps{"matmul{add(#0, #1)}", "{relu(#0)}"}));
}

TEST_F(Fuse, ANormGivesTheSumThatOthersNeed) {
    Wire const sum = net.in({batch, 8}) + net.in({batch, 8});
    net.out(net.weights({8}) * sum.normalize());
    net.out(sum.softmax());
    EXPECT_EQ(nodes(), (Steps{"{add(#0, #1)}normalize{multiply(#0, #1)}", "softmax"}));
    EXPECT_EQ(find("normalize").outputCount(), 2U);
}

TEST_F(Fuse, ANormNeverWaitsForItsOwnOutput) {
    Wire const sum = net.in({batch, 8}) + net.in({batch, 8});
    net.out(sum.normalize() * sum.softmax());
    EXPECT_EQ(nodes(), (Steps{"{add(#0, #1)}normalize", "softmax", "{multiply(#0, #1)}"}));
}

TEST_F(Fuse, TheTwinOfANormKeepsItsSourceAndItsPlace) {
    ProgramBuilder builder;
    ops::Normalize norm{.firstAxis = 1, .epsilon = 1e-3};
    norm.twin = builder.finish(builder.apply(kAbs, builder.input(0, Type::kFloat32)));
    Node const scaled = net.addNode(norm, {net.in({batch, 8})});
    net.out(Wire(net, scaled.output()) * 3);
    net.out(scaled.output(1));
    Wire const sum = net.in({batch, 8}) + net.in({batch, 8});
    net.out(net.addNode(norm, {sum}).output(1));
    net.out(sum.softmax());
    EXPECT_EQ(nodes(),
              (Steps{"normalize{abs(#0)}", "{multiply(#0, 3)}", "{add(#0, #1)}", "normalize{abs(#0)}", "softmax"}));
}

TEST_F(Fuse, ANormLooksUpItsEmbeddings) {
    Wire const words = net.weights({5, 8}).gather(net.in({batch, length}, Type::kInt64));
    Wire const kinds = net.weights({2, 8}).gather(net.in({length}, Type::kInt32));
    Wire const sum = words * 3 + net.in({length, 8}) + kinds;
    net.out(sum.normalize() * net.weights({8}));
    net.out(sum.softmax());
    EXPECT_EQ(nodes(), (Steps{"{add(add(multiply(#0, 3), #1), #2)}gatherNormalize{multiply(#0, #1)}", "softmax"}));
    EXPECT_EQ(find("gatherNormalize").as<ops::GatherNormalize>().tables, (Ints{0, 2}));
}

TEST_F(Fuse, OtherGathersStayOutOfANorm) {
    auto const indices = [&] { return net.in({4}, Type::kInt64); };
    net.out(net.weights({8, 5}).gather(indices(), 1).normalize());
    net.out(net.weights({5}).gather(indices()).normalize());
    net.out(net.weights({5, 3, 8}).gather(indices()).normalize());
    Wire const operandToo = net.weights({5, 8}).gather(indices());
    net.out(operandToo.normalize() * operandToo);
    Wire const outputToo = net.weights({5, 8}).gather(indices());
    net.out(outputToo.normalize());
    net.out(outputToo);
    EXPECT_EQ(std::ranges::count(nodes(), "gather"), 5);
}

TEST_F(Fuse, PrecisionAndStorageSurvive) {
    Wire const product = net.in({2, 5}).matmul(net.weights({5, 8}));
    net.raw().setStorage(product.info(), Type::kFloat32);
    Wire const precise = product.relu().apply(kExp);
    net.raw().setPrecision(precise.producer().info(), Type::kFloat32);
    net.out(precise + 1);
    EXPECT_EQ(nodes({{"precision", "fp16"}}), (Steps{"matmul", "{relu(#0)}", "{exp(#0)}", "{add(#0, 1)}"}));
    EXPECT_TRUE(find("matmul").output().info()->hasStorage);
    EXPECT_TRUE(Graph(*optimized).nodes()[2].info()->hasPrecision);
}

TEST_F(Fuse, AWeightBeyondTheRangeOfABuildStaysInFloat32) {
    net.out(net.in({3, 2}).matmul(net.tensor(floatsOf({2, 2}, {1, 2, 7e4, 3}))));
    net.out(net.in({1, 1, 4}).conv(2, 1));
    nodes({{"precision", "fp16"}});
    Node const wide = find("matmul");
    EXPECT_TRUE(wide.info()->hasPrecision && wide.input(1).info()->hasStorage && wide.output().info()->hasStorage);
    EXPECT_FALSE(find("conv").info()->hasPrecision);
}

TEST_F(Fuse, MasksBeyondTheRangeOfABuildStayInFloat32) {
    Wire const scores = net.in({3, 4});
    net.out((scores + (net.in({4}) * -1e9).reshape({1, 4})).softmax().linear(8));
    net.out((scores + net.tensor(floatsOf({4}, {0, 0, -3.4e38, 0}))).softmax().linear(8));
    net.out(scores.apply(kMin, 3.4e38).softmax().linear(8));
    auto const keptInputsOfSoftmax = [&](std::string const& precision) {
        nodes({{"precision", precision}});
        std::vector<bool> kept;
        for (Node const node : Graph(*optimized).nodes()) {
            if (node.op() == "softmax") {
                kept.push_back(node.input().info()->hasStorage && node.info()->hasPrecision);
                EXPECT_FALSE(node.output().info()->hasStorage);
            }
        }
        return kept;
    };
    EXPECT_EQ(keptInputsOfSoftmax("fp16"), (std::vector{true, true, false}));
    EXPECT_EQ(keptInputsOfSoftmax("bf16"), (std::vector{false, true, false}));
    EXPECT_EQ(keptInputsOfSoftmax("fp32"), (std::vector{false, false, false}));
}

} // namespace
} // namespace kiln::test
