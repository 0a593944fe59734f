#include "tests/core/fixtures.h"
#include "tools/conformance/guarded_memory.h"

#include <kiln/sdk/plugin.h>

namespace kiln::test {
namespace {

BuildOptions unfused() { return {{{"disable-rewrites", "*"}}}; }

TEST(Builder, ViewsAndDenseJoinsCostNoCopy) {
    TestGraph graph;
    Value const x = graph.input("x", Type::kFloat32, {4, 16});
    Value const joined = ops::concat(graph, {ops::compute(graph, Opcode::kExp, {x}), ops::softmax(graph, x, 1)}, 0);
    graph.output(ops::reshape(graph, joined, {2, 64}), "y");
    Runner runner(graph, unfused());
    EXPECT_EQ(stepsOf(runner.engine(), kConvertOp), 0);
    EXPECT_EQ(runner.engine().memoryBytes(), 0);
    EXPECT_TRUE(isClose(runner.run(randomInputs(graph)), runReference(graph, randomInputs(graph))));
}

TEST(Builder, OneValueMayBeJoinedTwiceAndExportedUnderTwoNames) {
    TestGraph graph;
    Value const x = graph.input("x", Type::kFloat32, {1, 2});
    Value const negated = ops::compute(graph, Opcode::kNegate, {x});
    graph.output(ops::concat(graph, {negated, x, negated}, 1), "joined");
    graph.output(negated, "first");
    graph.output(negated, "second");
    graph.output(x, "same");
    graph.output(graph.scalar(7, Type::kFloat32), "constant");
    EXPECT_TRUE(
        isClose(run(graph, {{"x", floatsOf({1, 2}, {1, 2})}}), {{"joined", floatsOf({1, 6}, {-1, -2, 1, 2, -1, -2})},
                                                                {"first", floatsOf({1, 2}, {-1, -2})},
                                                                {"second", floatsOf({1, 2}, {-1, -2})},
                                                                {"same", floatsOf({1, 2}, {1, 2})},
                                                                {"constant", floatsOf({}, {7})}}));
}

TEST(Builder, AChainNeedsMemoryForTwoOfItsLinks) {
    TestGraph graph;
    Value value = graph.input("x", Type::kFloat32, {64, 64});
    for (int link = 0; link < 20; ++link) {
        value = ops::softmax(graph, value, 1);
    }
    graph.output(value, "y");
    EXPECT_LE(Runner(graph, unfused()).engine().memoryBytes(), sizeof(float) * 2 * 64 * 64);
}

TEST(Builder, ThousandsOfTensorsThatShareAWeightMayLiveAtOnce) {
    TestGraph graph;
    Value const step = constantOf(graph, floatsOf({2, 1}, {1, -1}));
    Values links{graph.input("x", Type::kFloat32, {2, 1})};
    std::vector<double> expected(2400);
    for (size_t link = 1; link < 1200; ++link) {
        links.push_back(ops::compute(graph, Opcode::kAdd, {links.back(), step}));
        expected[link] = static_cast<double>(link);
        expected[1200 + link] = -expected[link];
    }
    graph.output(ops::concat(graph, links, 1), "y");
    EXPECT_EQ(run(graph, {{"x", floatsOf({2, 1}, {0, 0})}}).at("y").reals(), expected);
}

TEST(Builder, ProfilesAreCheckedAgainstTheInputs) {
    TestGraph graph;
    addClassifier(graph);
    auto const refuses = [&](std::string const& words, ShapeRanges const& profile) {
        return failsWith(words, [&] { Runner(graph, {{}, {profile}}); });
    };
    EXPECT_TRUE(refuses("a shape is given for 'z', but the inputs are [x]", {{"z", {{1}, {1}, {1}}}}));
    EXPECT_TRUE(refuses("axis 1 does not fit", {{"x", {{1, 9}, {1, 9}, {1, 9}}}}));
    EXPECT_TRUE(refuses("the optimum must lie between", {{"x", {{2, 8}, {1, 8}, {4, 8}}}}));
}

TEST(Builder, ASizeThatNothingGivesIsRefused) {
    TestGraph graph;
    graph.output(ops::iota(graph, graph.symbol("n")), "y");
    EXPECT_TRUE(failsWith("uses the size 'n', which no input or node gives", [&] { Runner(graph, {}); }));
}

TEST(Builder, RewritesThatNeverSettleAreNamed) {
    Host const host;
    install(host, "restless", [](VRegistrar& registrar, VErrorSink&) {
        Registry(registrar).addRewrite("test.restless", "softmax", Phase::kFinish,
                                       [](Node, Graph const&, Environment) { return true; });
        return true;
    });
    TestGraph graph(host);
    addClassifier(graph);
    EXPECT_TRUE(failsWith("the last was 'test.restless'", [&] { host.build(graph.raw(), batchesUpTo(2)); }));
    EXPECT_FALSE(host.build(graph.raw(), batchesUpTo(2, {{"disable-rewrites", "test.*"}})).empty());
}

/// Allows only what it was told of, once it has been told.
class Replayer final : public VSelector {
public:
    void select(ChoicePoint const& point, Span<Candidate> candidates, bool* allowed) noexcept override {
        for (size_t index = 0; index < candidates.size(); ++index) {
            timed += candidates[index].milliseconds >= 0 ? 1 : 0;
            allowed[index] = !winners.contains(point.name) || winners[point.name] == nameOf(candidates[index]);
        }
    }
    void report(ChoicePoint const& point, Candidate const& winner) noexcept override {
        winners[point.name] = nameOf(winner);
    }

    std::map<std::string, std::string> winners;
    int timed = 0;

private:
    static std::string nameOf(Candidate const& candidate) { return text(candidate.tactic, " ", candidate.variant); }
};

TEST(Builder, ReplayedChoicesGiveTheSamePlan) {
    TestGraph graph;
    addClassifier(graph);
    Replayer replayer;
    BuildOptions options = batchesUpTo(16, {{"effort", "2"}});
    options.selector = &replayer;
    std::string const first = sharedHost().build(graph.raw(), options);
    EXPECT_GT(replayer.timed, 0);
    EXPECT_EQ(sharedHost().build(graph.raw(), options), first);
    replayer.winners.begin()->second = "none";
    EXPECT_TRUE(failsWith("the selector allows no tactic", [&] { sharedHost().build(graph.raw(), options); }));
}

TEST(Builder, NothingIsTimedAtShapesThatDoNotFitTogether) {
    TestGraph graph;
    Value const a = graph.input("a", Type::kFloat32, {graph.symbol("n"), 3});
    Value const b = graph.input("b", Type::kFloat32, {graph.symbol("m"), 3});
    graph.output(ops::concat(graph, {a, b}, 1), "y");
    GuardedMemory memory(sharedHost().device({{"backend", "cpu"}}));
    Replayer replayer;
    Runner runner(graph, {.settings = {{"effort", "1"}},
                          .profiles = {{{"a", {{1, 3}, {1, 3}, {8, 3}}}, {"b", {{1, 3}, {8, 3}, {8, 3}}}}},
                          .selector = &replayer,
                          .memory = &memory});
    memory.check();
    EXPECT_EQ(replayer.timed, 0);
    EXPECT_TRUE(isClose(runner.run(randomInputs(graph)), runReference(graph, randomInputs(graph))));
}

TEST(Builder, ASavedTimingCacheSparesAllTiming) {
    RecordingLog log;
    Host const host({}, &log);
    TestGraph graph(host);
    addClassifier(graph);
    Replayer replayer;
    BuildOptions options = batchesUpTo(16, {{"effort", "1"}});
    options.selector = &replayer;
    Owned<VTimingCache> const written(host.raw().createTimingCache());
    options.timingCache = written.get();
    host.build(graph.raw(), options);
    EXPECT_GT(occurrences(std::exchange(log.details, ""), "timed "), 0);

    StringSink saved;
    written->serialize(saved);
    Owned<VTimingCache> const read(host.raw().createTimingCache());
    Checked checked;
    checked(read->merge(saved.bytes, checked));
    options.timingCache = read.get();
    host.build(graph.raw(), options);
    EXPECT_EQ(occurrences(log.details, "timed "), 0);
    saved.bytes.back() ^= 1;
    EXPECT_TRUE(failsWith("the timing cache is damaged", [&] { checked(read->merge(saved.bytes, checked)); }));
}

} // namespace
} // namespace kiln::test
