// What only shows on a device other than the host.
#include "tests/core/island.h"
#include "tools/conformance/guarded_memory.h"

namespace kiln::test {
namespace {

TEST_F(Island, NodesWithoutATacticRunOnTheHostWithAWarning) {
    TestGraph graph(host);
    addClassifier(graph);
    Runner runner(graph, batchesUpTo(4, {{"backend", "island"}}), host);
    EXPECT_EQ(occurrences(log.warnings, "node 'odds' (softmax) has no tactic on the back end 'island'"), 1);
    Tensors const inputs = randomInputs(graph);
    EXPECT_TRUE(isClose(runner.run(inputs), Runner(graph, batchesUpTo(4, {{"reference", "true"}}), host).run(inputs)));
}

TEST_F(Island, ViewsJoinsAndSizesFromDataCrossTheSides) {
    TestGraph graph(host);
    Value const x = graph.input("x", Type::kFloat32, {2, 2});
    Value const turned = ops::transpose(graph, ops::compute(graph, Opcode::kRelu, {x}), {1, 0});
    graph.output(graph.add(ops::NonZero(), {ops::concat(graph, {turned, x}, 1)}), "where");
    Runner runner(graph, {{{"backend", "island"}, {"precision", "fp16"}}}, host);
    EXPECT_EQ(runner.run({{"x", floatsOf({2, 2}, {0, 3, -1, 0})}}).at("where").integers(), (Ints{0, 1, 1, 3, 0, 2}));
    EXPECT_EQ(runner.run({{"x", floatsOf({2, 2}, {0, 0, 0, 0})}}).at("where").shape, (Ints{2, 0}));
}

TEST_F(Island, APlanForAnotherDeviceRunsWithAWarning) {
    TestGraph graph(host);
    addClassifier(graph);
    std::string const plan = host.build(graph.raw(), batchesUpTo(4, {{"backend", "island"}}));
    Tensors const inputs = randomInputs(graph);
    EXPECT_TRUE(isClose(Runner(plan, {{"backend", "cpu"}}, host).run(inputs),
                        Runner(plan, {{"backend", "island"}}, host).run(inputs)));
    EXPECT_EQ(occurrences(log.warnings, "the plan was built for an island"), 1);
}

TEST_F(Island, WorkThatDiffersNeverSharesAReplayKey) {
    TestGraph graph(host);
    Value const a = graph.input("a", Type::kFloat32, {graph.symbol("n")});
    graph.output(ops::concat(graph, {a, graph.input("b", Type::kFloat32, {graph.symbol("m")})}, 0), "y");
    ShapeRange const some{{1}, {2}, {4}};
    // The second profile has nothing to join, and so fewer steps.
    BuildOptions const options{{{"backend", "island"}},
                               {{{"a", some}, {"b", {{1}, {1}, {1}}}}, {{"a", some}, {"b", {{0}, {0}, {0}}}}}};
    GuardedMemory memory(host.device(options.settings));
    DeviceBlock const in = allocateBlock(memory, 64);
    DeviceBlock const out = allocateBlock(memory, 64);
    Owned<VContext> const context = contextOf(*host.load(host.build(graph.raw(), options), options.settings));
    Checked checked;
    for (int64_t run = 0; run < 8; ++run) {
        checked(context->setProfile(run % 2, checked));
        checked(context->setInputShape(0, Ints{1 + run / 2}, checked));
        for (size_t binding = 0; binding < 3; ++binding) {
            checked(context->setAddress(binding, (binding < 2 ? in : out).get(), checked));
        }
        checked(context->enqueue(nullptr, checked));
    }
    EXPECT_EQ(IslandQueue::of(*context).replayedKeys.size(), 8);
}

TEST_F(Island, ATensorKeptInFloat32IsNotRoundedOnItsWayThere) {
    TestGraph graph(host);
    Value const x = graph.input("x", Type::kFloat32, {1, 2});
    Value const weights = constantOf(graph, floatsOf({2, 2}, {1e6, 4097, 4099, 3}));
    Value const inner = ops::concat(graph, {x, x}, 0);
    Value const outer = ops::concat(graph, {ops::transpose(graph, inner, {1, 0}), x}, 0);
    Value const kept = ops::reshape(graph, outer, {6});
    graph.raw().setStorage(kept.info(), Type::kFloat32);
    graph.raw().setStorage(weights.info(), Type::kFloat32);
    graph.output(ops::compute(graph, Opcode::kNegate, {kept}), "joined");
    graph.output(ops::compute(graph, Opcode::kNegate, {ops::transpose(graph, weights, {1, 0})}), "turned");
    Runner runner(graph, {{{"backend", "island"}, {"precision", "fp16"}, {"disable-rewrites", "*"}}}, host);
    Tensors const outputs = runner.run({{"x", floatsOf({1, 2}, {1e6, 4097})}});
    EXPECT_EQ(outputs.at("joined").reals(), (std::vector<double>{-1e6, -1e6, -4097, -4097, -1e6, -4097}));
    EXPECT_EQ(outputs.at("turned").reals(), (std::vector<double>{-1e6, -4099, -4097, -3}));
}

} // namespace
} // namespace kiln::test
