// Symbolic shapes: elements that fold into Dims, and views that need no copy.
#include "tests/ops/single_node.h"

#include <kiln/ops/indexing.h>
#include <kiln/ops/movement.h>
#include <kiln/ops/pointwise.h>
#include <kiln/ops/reduction.h>

namespace kiln::test {
namespace {

using enum Opcode;
using enum Type;

struct Symbolic : testing::Test {
    TestGraph graph;
    Dim batch = graph.symbol("batch");
    Dim length = graph.symbol("length");

    Value list(Shape const& elements) const { return ops::literal(graph, elements, {std::ssize(elements)}); }
    Value compute(Opcode opcode, Values const& inputs) const { return ops::compute(graph, opcode, inputs); }
    BuildOptions options(ShapeRange const& range) const { return {{{"disable-rewrites", "*"}}, {{{"x", range}}}}; }

    /// Makes `view` of "x" the output, checks a run, and counts the copies before the one that makes it dense.
    int copiesBefore(Value view, ShapeRange const& range, Ints const& shape) const {
        struct Counter final : VSelector {
            int conversions = 0;
            void select(ChoicePoint const& /*point*/, Span<Candidate> /*all*/, bool* /*allowed*/) noexcept override {}
            void report(ChoicePoint const& point, Candidate const& /*winner*/) noexcept override {
                conversions += std::strcmp(point.node->op, kConvertOp) == 0 ? 1 : 0;
            }
        } counter;
        graph.output(view, "y");
        BuildOptions counted = options(range);
        counted.selector = &counter;
        Tensors const inputs{{"x", ramp(shape)}};
        EXPECT_TRUE(isClose(Runner(graph, counted).run(inputs), runReference(graph, inputs), 0));
        return counter.conversions - 1;
    }
};

TEST_F(Symbolic, ExportersShapeChainFolds) {
    Value const shape = list({batch, length, 768});
    Value const last = ops::reshape(graph, ops::gather(graph, shape, graph.scalar(-1, kInt64), 0), {1});
    Value const heads = compute(kDivide, {last, graph.scalar(64, kInt64)});
    Value const wanted = ops::concat(graph, {ops::slice(graph, shape, 0, 1, 2, -1), heads, list({-1})}, 0);
    Value const isWildcard = compute(kEqual, {wanted, ops::expand(graph, graph.scalar(-1, kInt64), {4})});
    Value const resolved = compute(kSelect, {isWildcard, graph.scalar(1, kInt64), wanted});
    EXPECT_EQ(ops::cast(graph, resolved, kInt32).elements(), (Shape{length, batch, 12, 1}));
    EXPECT_EQ(ops::reduce(graph, shape, ops::Reduction::kProduct, {0}).elements(), Shape{batch * length * 768});
}

TEST_F(Symbolic, ElementsFollowTheirPositions) {
    Value const square = ops::literal(graph, {batch, 1, length, 2}, {2, 2});
    EXPECT_EQ(ops::transpose(graph, square, {1, 0}).elements(), (Shape{batch, length, 1, 2}));
    EXPECT_EQ(ops::concat(graph, {square, ops::reshape(graph, ops::iota(graph, 2), {2, 1})}, 1).elements(),
              (Shape{batch, 1, 0, length, 2, 1}));
    EXPECT_EQ(ops::reduce(graph, square, ops::Reduction::kSum, {0}).elements(), (Shape{batch + length, 3}));
    EXPECT_EQ(compute(kMin, {list({batch}), list({INT64_MAX})}).elements(), Shape{batch});
}

TEST_F(Symbolic, WhatDimsCannotExpressIsLeftToTheRun) {
    EXPECT_FALSE(ops::cast(graph, list({batch}), kInt8).hasElements());
    EXPECT_FALSE(compute(kAdd, {list({batch}), list({INT64_MAX})}).hasElements());
    EXPECT_FALSE(ops::gather(graph, list({1, 2}), list({batch}), 0).hasElements());
    EXPECT_EQ(compute(kAdd, {list({1}), list({INT64_MAX})}).elements(), Shape{INT64_MIN});
}

TEST_F(Symbolic, FoldedArithmeticHasTheProgramsMeaning) {
    graph.input("x", kFloat32, {length});
    Value const left = list({length - 9, 7, length, length - 4});
    Value const right = list({2, length - 4, length - 4, length - 4});
    for (Opcode const opcode : {kDivide, kRemainder, kModulo, kLessEqual}) {
        Value const folded = ops::cast(graph, compute(opcode, {left, right}), kInt64);
        ASSERT_TRUE(folded.hasElements());
        graph.output(list(folded.elements()), toText(opcode));
    }
    Runner runner(graph, options({{0}, {1}, {9}}));
    Tensors const atTwo = runner.run({{"x", ramp({2})}});
    EXPECT_EQ(atTwo.at("divide").integers(), (Ints{-3, -3, -1, 1}));
    EXPECT_EQ(atTwo.at("remainder").integers(), (Ints{-1, 1, 0, 0}));
    EXPECT_EQ(atTwo.at("modulo").integers(), (Ints{1, -1, 0, 0}));
    EXPECT_EQ(atTwo.at("lessEqual").integers(), (Ints{1, 0, 0, 1}));
    Tensors const atFour = runner.run({{"x", ramp({4})}});
    EXPECT_EQ(atFour.at("divide").integers(), (Ints{-2, 0, 0, 0}));
    EXPECT_EQ(atFour.at("modulo").integers(), (Ints{1, 0, 0, 0}));
}

TEST_F(Symbolic, ASizeBeyondInt32IsRefused) {
    graph.input("x", kFloat32, {length});
    graph.output(ops::cast(graph, list({length * 1000000000}), kInt32), "y");
    Runner runner(graph, options({{1}, {1}, {9}}));
    EXPECT_EQ(runner.run({{"x", ramp({2})}}).at("y").integers(), Ints{2000000000});
    EXPECT_TRUE(failsWith("does not fit in int32", [&] { runner.run({{"x", ramp({3})}}); }));
}

TEST_F(Symbolic, HeadsOfAPackedProjectionAreAView) {
    Value const keys = ops::slice(graph, graph.input("x", kFloat32, {batch, length, 18}), 2, 6, 6);
    EXPECT_EQ(copiesBefore(ops::reshape(graph, keys, {batch * length, 2, 3}), {{1, 1, 18}, {2, 2, 18}, {4, 9, 18}},
                           {3, 5, 18}),
              0);
}

TEST_F(Symbolic, ReshapeAcrossAGapCopies) {
    Value const keys = ops::slice(graph, graph.input("x", kFloat32, {batch, 18}), 1, 6, 6);
    Value const mixed = ops::transpose(graph, ops::reshape(graph, keys, {batch * 2, 3}), {1, 0});
    EXPECT_EQ(copiesBefore(mixed, {{1, 18}, {2, 18}, {4, 18}}, {3, 18}), 1);
}

TEST_F(Symbolic, ExpandBroadcastsALengthThatIsOneAtThisRun) {
    Value const wide = ops::expand(graph, graph.input("x", kFloat32, {length, 2}), {4, 2});
    EXPECT_EQ(copiesBefore(ops::reshape(graph, wide, {2, 2, 2}), {{1, 2}, {4, 2}, {4, 2}}, {1, 2}), 0);
}

} // namespace
} // namespace kiln::test
