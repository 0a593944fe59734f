// The SDK's runner, on the CPU and on a device whose memory the host cannot touch.
#include "tests/core/island.h"

#include <kiln/sdk/runner.h>

#include <numeric>

namespace kiln::test {
namespace {

using Floats = std::vector<float>;
using Reals = std::vector<double>;

ShapeRanges lengths(int64_t min, int64_t opt, int64_t max) { return {{"x", {{min}, {opt}, {max}}}}; }

class Runners : public Island, public testing::WithParamInterface<char const*> {
protected:
    /// x [n] -> minus = -x, turned = x backwards, found = where x is not 0.
    kiln::Runner makeRunner(std::vector<ShapeRanges> profiles = {lengths(0, 4, 5000)}, VMemory* memory = nullptr) {
        TestGraph graph(host);
        Value const x = graph.input("x", Type::kFloat32, {graph.symbol("n")});
        graph.output(ops::compute(graph, Opcode::kNegate, {x}), "minus");
        graph.output(ops::slice(graph, x, 0, x.dim(0) - 1, x.dim(0), -1), "turned");
        graph.output(graph.add(ops::NonZero(), {x}), "found");
        return runnerFor(graph, std::move(profiles), memory);
    }
    kiln::Runner runnerFor(Graph const& graph, std::vector<ShapeRanges> profiles, VMemory* memory = nullptr) {
        BuildOptions const options{{{"backend", GetParam()}, {"effort", "0"}}, std::move(profiles)};
        return kiln::Runner(host.load(host.build(graph.raw(), options)), memory);
    }
};

INSTANTIATE_TEST_SUITE_P(, Runners, testing::Values("cpu", "island"));

TEST_P(Runners, RunTakesAnyShapeAndKeepsNoTensor) {
    kiln::Runner runner = makeRunner();
    Arrays const outputs = runner.run({{"x", {Floats{1, 0, 3}, {3}}}});
    EXPECT_EQ(outputs.at("minus").reals(), (Reals{-1, 0, -3}));
    EXPECT_EQ(outputs.at("turned").data<float>()[0], 3);
    EXPECT_EQ(outputs.at("found").integers(), (Ints{0, 2}));
    EXPECT_TRUE(failsWith("input 'x' has no tensor yet", [&] { runner.enqueue(); }));
    EXPECT_EQ(runner.run({{"x", {Floats(), {0}}}}).at("found").shape, (Ints{1, 0}));
}

TEST_P(Runners, ASetInputIsReadAtEachInferenceAndACopiedOneOnce) {
    kiln::Runner runner = makeRunner();
    Floats x = {9, 1, 2};
    for (int const start : {0, 1}) { // One of them is not aligned.
        runner.setInput("x", {x.data() + start, {2}});
        runner.enqueue();
        x[start] += 10;
        EXPECT_EQ(runner.run({}).at("minus").real(0), -x[start]);
    }
    runner.copyInput(0, {x, {3}});
    x.assign(3, 0);
    EXPECT_EQ(runner.run({}).at("minus").reals(), (Reals{-19, -11, -2}));
}

TEST_P(Runners, OutputsGoToTheCallersTensors) {
    kiln::Runner runner = makeRunner();
    Floats minus(4, 7);
    Ints found(3, -1);
    runner.copyInput("x", {Floats{0, 5}, {2}});
    EXPECT_EQ(runner.outputShape("minus"), Lengths{2});
    EXPECT_EQ(runner.outputShape("found"), (Lengths{1, -1}));
    runner.setOutput("minus", {minus.data() + 1, {3}});
    runner.setOutput("found", {found, {3}});
    runner.enqueue();
    runner.synchronize();
    EXPECT_EQ(minus, (Floats{7, 0, -5, 7}));
    EXPECT_EQ(found, (Ints{1, -1, -1}));
    EXPECT_EQ(runner.outputView("found").shape(), (Lengths{1, 1}));

    runner.copyInput("x", {Floats{1, 2, 3, 4}, {4}});
    EXPECT_TRUE(
        failsWith("output 'minus' has the shape [4], but the tensor for it has [3]", [&] { runner.enqueue(); }));
    runner.resetOutput("minus");
    EXPECT_TRUE(failsWith("output 'found' has the shape [1, 4]", [&] { runner.enqueue(); }));
    EXPECT_TRUE(failsWith("the last one failed", [&] { runner.output("minus"); }));
    runner.resetOutput("found");
    runner.enqueue();
    runner.copyOutput("turned", {minus, {4}});
    EXPECT_EQ(minus, (Floats{4, 3, 2, 1}));
}

TEST_P(Runners, AResultMayBeTheNextInput) {
    kiln::Runner runner = makeRunner();
    Floats x(1000);
    std::iota(x.begin(), x.end(), 0);
    Floats const before = x;
    runner.setInput("x", {x, {1000}});
    runner.enqueue();
    runner.setInput("x", runner.outputView("turned"));
    EXPECT_EQ(runner.run({}).at("turned").reals(), Reals(x.begin(), x.end()));

    runner.setOutput("turned", {x, {1000}});
    EXPECT_EQ(runner.run({{"x", {x, {1000}}}}).at("minus").real(999), -999);
    EXPECT_EQ(x, Floats(before.rbegin(), before.rend()));
}

TEST_P(Runners, TheProfileThatWasTunedNearestIsPicked) {
    kiln::Runner runner = makeRunner({lengths(1, 1, 100), lengths(1, 64, 100), lengths(200, 200, 200)});
    for (auto const& [length, profile] : {std::pair{50, 1}, {2, 0}, {200, 2}, {100, 1}}) {
        EXPECT_EQ(runner.run({{"x", {Floats(length, 2), {length}}}}).at("minus").reals(), Reals(length, -2));
        EXPECT_EQ(runner.profile(), profile);
    }
    EXPECT_TRUE(failsWith("takes [1] to [100]; in the next profile, input 'x' has the shape [150], but the engine "
                          "takes [200]",
                          [&] { runner.run({{"x", {Floats(150), {150}}}}); }));
}

TEST_P(Runners, TheValuesOfAShapeInputAreReadAtEachInference) {
    TestGraph graph(host);
    Value const x = graph.input("x", Type::kFloat32, {4});
    Value const count = graph.input("count", Type::kInt32, {});
    graph.output(ops::slice(graph, x, 0, 0, graph.readElements(count)[0]), "y");
    kiln::Runner runner = runnerFor(graph, {{{"count", {{1}, {2}, {3}}}}});
    int32_t wanted = 1;
    runner.copyInput("x", {Floats{1, 2, 3, 4}, {4}});
    runner.setInput("count", {&wanted, {}});
    EXPECT_EQ(runner.run({}).at("y").reals(), Reals{1});
    wanted = 4;
    EXPECT_TRUE(failsWith("input 'count' has the values [4]", [&] { runner.enqueue(); }));
    wanted = 3;
    EXPECT_EQ(runner.run({}).at("y").reals(), (Reals{1, 2, 3}));
}

TEST_P(Runners, MisuseIsNamed) {
    kiln::Runner runner = makeRunner();
    Floats x(2);
    Floats const& constant = x;
    EXPECT_TRUE(failsWith("no input 'minus', only [x]", [&] { runner.setInput("minus", {x, {2}}); }));
    EXPECT_TRUE(failsWith("no output with the number 0", [&] { runner.setOutput(0, {x, {2}}); }));
    EXPECT_TRUE(failsWith("input 'x' is float32, but the tensor for it holds int64",
                          [&] { runner.setInput("x", {Ints(2), {2}}); }));
    EXPECT_TRUE(failsWith("needs 3 elements, but there are 2", [&] { runner.setInput("x", {x, {3}}); }));
    EXPECT_TRUE(failsWith("is constant", [&] { runner.setOutput("minus", {constant, {2}}); }));
    EXPECT_TRUE(failsWith("holds float32, not int32", [&] { Array::zeros(Type::kFloat32, {1}).data<int32_t>(); }));
    if (runner.place() == Place::kHost) {
        EXPECT_TRUE(failsWith("runs on the host", [&] { runner.setInput("x", {x.data(), {2}, Place::kDevice}); }));
    }
}

class CpuRunners : public Runners {};
INSTANTIATE_TEST_SUITE_P(, CpuRunners, testing::Values("cpu"));

TEST_P(CpuRunners, RisingSizesRarelyAllocateAndNeverLeak) {
    CountingMemory memory;
    {
        kiln::Runner runner = makeRunner({lengths(1, 4, 5000)}, &memory);
        for (int64_t length = 1; length <= 1024; ++length) {
            runner.copyInput("x", {Floats(length, 1), {length}});
            runner.enqueue();
        }
        EXPECT_EQ(memory.requests, 4 * 11);
        runner.synchronize();
        EXPECT_EQ(memory.live, 4);
    }
    EXPECT_EQ(memory.live, 0);
}

TEST_P(CpuRunners, MemoryThatRunsOutLeavesItUsable) {
    CountingMemory memory;
    kiln::Runner runner = makeRunner({lengths(1, 4, 5000)}, &memory);
    auto const negated = [&](int64_t length) { return runner.run({{"x", {Floats(length, 1), {length}}}}).at("minus"); };
    negated(100);
    memory.failsAt = memory.requests + 1;
    EXPECT_TRUE(failsWith("the allocator is spent", [&] { negated(101); }));
    memory.recoversAt = memory.requests + 3; // The next buffer to grow gets no room to spare.
    memory.failsAt = memory.requests + 2;
    EXPECT_EQ(negated(101).reals(), Reals(101, -1));
}

} // namespace
} // namespace kiln::test
