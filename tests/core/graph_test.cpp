#include "tests/core/fixtures.h"

#include <kiln/ops/control.h>

namespace kiln::test {
namespace {

TEST(Graph, ErrorsNameTheNode) {
    TestGraph graph;
    Value const x = graph.input("x", Type::kFloat32, {2, 3});
    EXPECT_TRUE(failsWith("node 'dense' (matmul)", [&] { ops::matmul(graph.named("dense"), x, x); }));
    EXPECT_TRUE(failsWith("no plugin defines the op 'warp'", [&] { graph.addNode("warp", {}, {x}); }));
    EXPECT_TRUE(failsWith("belongs to another graph", [&] { ops::softmax(TestGraph(), x, 0); }));
    EXPECT_TRUE(failsWith("two inputs are named 'x'", [&] { graph.input("x", Type::kBool, {}); }));
}

TEST(Graph, OversizedTensorsAreRefused) {
    TestGraph graph;
    EXPECT_TRUE(
        failsWith("over the limit", [&] { graph.input("x", Type::kFloat32, {int64_t{1} << 40, int64_t{1} << 40}); }));
    EXPECT_TRUE(failsWith("13 axes", [&] { graph.input("y", Type::kFloat32, Shape(13, 1)); }));
}

TEST(Graph, SubgraphsNestOnlySoDeep) {
    TestGraph graph;
    Graph inner = graph;
    for (int depth = 0; depth < 64; ++depth) {
        inner = inner.subgraph();
    }
    auto const addTo = [](Graph const& target) { ops::iota(target, 1); };
    addTo(inner);
    EXPECT_TRUE(failsWith("64 nested subgraphs", [&] { addTo(inner.subgraph()); }));
}

TEST(Graph, AHugeConstantIsNotComputedWhileBuilding) {
    TestGraph graph;
    EXPECT_TRUE(graph.evaluate(ops::iota(graph, 1000)));
    EXPECT_FALSE(graph.evaluate(ops::iota(graph, int64_t{1} << 33)));
}

TEST(Graph, FoldedConstantsShareOneBudgetThatGrowsWithTheGivenOnes) {
    TestGraph graph;
    auto const fold16MiB = [&] { EXPECT_TRUE(graph.evaluate(ops::iota(graph, 1 << 21))); };
    for (int count = 0; count < 16; ++count) {
        fold16MiB();
    }
    EXPECT_TRUE(failsWith("over the limit of 268435456 bytes", fold16MiB));
    graph.constant(Type::kInt8, {1 << 20}, std::vector<int8_t>(1 << 20));
    fold16MiB();
}

TEST(Graph, AHugeResultIsLeftToTheRunEvenIfItsSizeDependsOnData) {
    TestGraph graph;
    Value const ones = ops::expand(graph, graph.scalar(1, Type::kBool), {10, 10, 10, 10, 10, 10});
    EXPECT_FALSE(graph.evaluate(graph.add(ops::NonZero(), {ones})));
}

TEST(Graph, ASizeFromDataIsHeldToTheLimitToo) {
    TestGraph graph;
    Value const count = ops::cast(graph, graph.input("x", Type::kFloat32, {1}), Type::kInt64);
    graph.output(ops::iota(graph, graph.readElements(count)[0]), "y");
    Runner runner(graph, {});
    EXPECT_TRUE(failsWith("over the limit", [&] { runner.run({{"x", floatsOf({1}, {4e18})}}); }));
    EXPECT_EQ(runner.run({{"x", floatsOf({1}, {2})}}).at("y").integers(), (Ints{0, 1}));
}

TEST(Graph, EvaluatesConstantsButNotInputsOrNoise) {
    TestGraph graph;
    Value const two = graph.scalar(2, Type::kFloat32);
    Value const four = ops::compute(graph, Opcode::kMultiply, {two, two});
    EXPECT_EQ(graph.evaluate(ops::compute(graph, Opcode::kAdd, {four, two})).real(), 6);
    EXPECT_FALSE(graph.evaluate(ops::compute(graph, Opcode::kAdd, {four, graph.input("x", Type::kFloat32, {})})));
    EXPECT_FALSE(graph.evaluate(graph.add(ops::Random{.shape = {4}}, {})));
}

TEST(Graph, AnIntegerInputThatDecidesAShapeBecomesAShapeInput) {
    TestGraph graph;
    Value const half = graph.input("half", Type::kInt64, {1});
    graph.output(ops::iota(graph, graph.readElements(ops::compute(graph, Opcode::kAdd, {half, half}))[0]), "y");
    Runner runner(graph, {{}, {{{"half", {{1}, {2}, {3}}}}}});
    EXPECT_TRUE(runner.engine().binding(0, 0)->isShapeInput);
    auto const given = [](int64_t value) { return Tensors{{"half", integersOf(Type::kInt64, {1}, {value})}}; };
    EXPECT_EQ(runner.run(given(2)).at("y").integers(), (Ints{0, 1, 2, 3}));
    EXPECT_EQ(runner.run(given(1)).at("y").integers(), (Ints{0, 1}));
    EXPECT_TRUE(failsWith("input 'half' has the values [4]", [&] { runner.run(given(4)); }));
}

TEST(Graph, AShapeThatDependsOnDataIsReadDuringTheRun) {
    TestGraph graph;
    Value const count = ops::cast(graph, graph.input("x", Type::kFloat32, {1}), Type::kInt64);
    graph.output(ops::iota(graph, graph.readElements(count)[0]), "y");
    Runner runner(graph, {});
    EXPECT_TRUE(runner.engine().binding(1, 0)->dependsOnData);
    for (int64_t const length : {3, 0, 500, 2}) {
        EXPECT_EQ(runner.run({{"x", floatsOf({1}, {static_cast<double>(length)})}}).at("y").shape, Ints{length});
    }
    EXPECT_TRUE(failsWith("-2", [&] { runner.run({{"x", floatsOf({1}, {-2})}}); }));
}

TEST(Graph, ACopyTakesTheShapesOfItsInputs) {
    TestGraph source;
    addClassifier(source);
    TestGraph graph;
    Value const y = graph.addCopyOf(source.raw(), {graph.input("x", Type::kFloat32, {3, 8})})[0];
    EXPECT_EQ(y.shape(), (Shape{3, 5}));
    EXPECT_TRUE(failsWith("input 'x' is float32 [batch, 8]", [&] { graph.addCopyOf(source.raw(), {y}); }));
}

TEST(Graph, ABranchThatTheShapesRuleOutOnlyFailsWhenTaken) {
    TestGraph graph;
    Value const x = graph.input("x", Type::kFloat32, {graph.symbol("n")});
    Graph const square = graph.subgraph().named("square");
    square.output(ops::reshape(square, ops::reshape(square, square.input("x", x.type(), x.shape()), {2, 2}), {4}), "y");
    Graph const plain = graph.subgraph();
    plain.output(plain.input("x", x.type(), x.shape()), "y");
    graph.output(graph.add(ops::If{&square.raw(), &plain.raw()}, {graph.input("which", Type::kBool, {}), x}), "y");
    Runner runner(graph, {{}, {{{"x", {{3}, {3}, {3}}}}}});
    HostTensor const three = floatsOf({3}, {1, 2, 3});
    auto const taking = [&](double which) {
        return runner.run({{"x", three}, {"which", tensorOf(Type::kBool, {}, {which})}});
    };
    EXPECT_TRUE(isClose(taking(0).at("y"), three));
    EXPECT_TRUE(failsWith("node 'square", [&] { taking(1); }));
}

TEST(Graph, ASavedGraphComesBackTheSame) {
    TestGraph graph;
    addClassifier(graph);
    StringSink saved;
    Checked checked;
    checked(sharedHost().raw().saveGraph(graph.raw(), saved, checked));
    TestGraph const loaded(Owned<VGraph>(checked(sharedHost().raw().loadGraph(saved.bytes, checked))));
    EXPECT_EQ(sharedHost().build(loaded.raw(), batchesUpTo(4)), sharedHost().build(graph.raw(), batchesUpTo(4)));
}

} // namespace
} // namespace kiln::test
