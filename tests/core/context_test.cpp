#include "tests/core/fixtures.h"
#include "tests/core/heap.h"

#include <kiln/ops/indexing.h>
#include <kiln/ops/movement.h>
#include <kiln/sdk/plugin.h>

namespace kiln::test {
namespace {

std::vector<float> classify(VContext& context, int64_t batch) {
    std::vector<float> x(static_cast<size_t>(batch) * 8);
    std::vector<float> y(static_cast<size_t>(batch) * 5);
    for (size_t index = 0; index < x.size(); ++index) {
        x[index] = static_cast<float>(index % 7) - 3;
    }
    Checked checked;
    checked(context.setInputShape(0, Ints{batch, 8}, checked));
    checked(context.setAddress(0, x.data(), checked));
    checked(context.setAddress(1, y.data(), checked));
    checked(context.enqueue(nullptr, checked));
    return y;
}

TEST(OneBuffer, HoldsAPastAndThePresentThatGrowsFromIt) {
    constexpr int64_t kHeads = 3;
    constexpr int64_t kSteps = 5;
    TestGraph graph;
    Value const past = graph.input("past", Type::kFloat32, {kHeads, graph.symbol("length")});
    graph.output(ops::concat(graph, {past, graph.input("new", Type::kFloat32, {kHeads, 1})}, 1), "present");
    Owned<VEngine> const engine = sharedHost().load(sharedHost().build(graph.raw(), {{{"backend", "cpu"}}}));
    Owned<VContext> const context = contextOf(*engine);
    std::vector<float> buffer(kHeads * kSteps);
    std::vector<float> added{0, 10, 20};
    Checked checked;
    for (int64_t length = 0; length < kSteps; ++length) {
        checked(context->setInputShape(0, Ints{kHeads, length}, checked));
        checked(context->setAddress(0, buffer.data(), checked));
        checked(context->setAddress(1, added.data(), checked));
        checked(context->setAddress(2, buffer.data(), checked));
        checked(context->enqueue(nullptr, checked));
        std::ranges::for_each(added, [](float& number) { ++number; });
    }
    EXPECT_EQ(buffer, (std::vector<float>{0, 1, 2, 3, 4, 10, 11, 12, 13, 14, 20, 21, 22, 23, 24}));
}

TEST(OneBuffer, TakesNoCopyOfAPastThatIsTheStartOfItsPresent) {
    TestGraph graph;
    Dim const heads = graph.symbol("heads");
    Value const past = graph.input("past", Type::kFloat32, {heads, 2});
    graph.output(ops::concat(graph, {past, graph.input("new", Type::kFloat32, {heads, 1})}, 1), "present");
    CountingMemory memory;
    Owned<VEngine> const engine =
        sharedHost().load(sharedHost().build(graph.raw(), {{{"backend", "cpu"}}}), {}, &memory);
    Owned<VContext> const context = contextOf(*engine);
    auto const presentOf = [&](int64_t count) {
        std::vector<float> buffer{1, 2, 3, 4, 0, 0};
        std::vector<float> added{10, 20};
        Checked checked;
        checked(context->setInputShape(0, Ints{count, 2}, checked) &&
                context->setInputShape(1, Ints{count, 1}, checked));
        checked(context->setAddress(0, buffer.data(), checked) && context->setAddress(1, added.data(), checked));
        checked(context->setAddress(2, buffer.data(), checked) && context->enqueue(nullptr, checked));
        return buffer;
    };
    int64_t const requests = memory.requests;
    EXPECT_EQ(presentOf(1), (std::vector<float>{1, 2, 10, 4, 0, 0}));
    EXPECT_EQ(memory.requests, requests);
    EXPECT_EQ(presentOf(2), (std::vector<float>{1, 2, 10, 3, 4, 20}));
    EXPECT_EQ(memory.requests, requests + 1);
}

TEST(OneBuffer, HoldsAnInputAndAnOutputWhoseSizeDependsOnData) {
    TestGraph graph;
    Value const numbers = graph.input("numbers", Type::kInt64, {2, 2});
    graph.output(graph.add(ops::NonZero{}, {numbers}), "places");
    graph.output(ops::transpose(graph, numbers, {1, 0}), "transposed");
    Owned<VEngine> const engine = sharedHost().load(sharedHost().build(graph.raw(), {{{"backend", "cpu"}}}));
    Owned<VContext> const context = contextOf(*engine);
    Ints buffer{0, 7, 8, 0};
    Ints transposed(4);
    Checked checked;
    checked(context->setAddress(0, buffer.data(), checked) && context->setAddress(1, buffer.data(), checked));
    checked(context->setAddress(2, transposed.data(), checked) && context->enqueue(nullptr, checked));
    EXPECT_EQ(buffer, (Ints{0, 1, 1, 0}));
    EXPECT_EQ(transposed, (Ints{0, 8, 7, 0}));
}

class Contexts : public testing::Test {
protected:
    Contexts() {
        addClassifier(graph);
        engine = sharedHost().load(sharedHost().build(graph.raw(), batchesUpTo(20)));
    }

    TestGraph graph;
    Owned<VEngine> engine;
    Checked checked;
};

TEST_F(Contexts, MisuseIsNamedAndLeavesTheContextUsable) {
    Owned<VContext> const context = contextOf(*engine);
    auto const enqueue = [&] { checked(context->enqueue(nullptr, checked)); };
    EXPECT_TRUE(failsWith("input 'x' has no shape yet", enqueue));
    EXPECT_TRUE(failsWith("input 'x' was given the shape [21, 8], but the engine was built for [1, 8] to [20, 8]",
                          [&] { classify(*context, 21); }));
    EXPECT_TRUE(failsWith("there is no profile 1", [&] { checked(context->setProfile(1, checked)); }));
    checked(context->setInputShape(0, Ints{2, 8}, checked));
    EXPECT_TRUE(failsWith("input 'x' has no address yet", enqueue));
    EXPECT_EQ(classify(*context, 3), classify(*contextOf(*engine), 3));
}

TEST_F(Contexts, OneOutlivesItsEngineAndHost) {
    Owned<VContext> const context = contextOf(*Host().load(engine->plan()));
    EXPECT_EQ(classify(*context, 2), classify(*contextOf(*engine), 2));
}

TEST_F(Contexts, AskingForShapesKeepsNoMemory) {
    Owned<VContext> const context = contextOf(*sharedHost().load(sharedHost().build(graph.raw(), batchesUpTo(5000))));
    classify(*context, 1);
    size_t const before = heapBytes();
    for (int64_t batch = 2; batch <= 5000; ++batch) {
        checked(context->setInputShape(0, Ints{batch, 8}, checked));
        checked(context->inferShapes(checked));
    }
    EXPECT_EQ(context->shape(1)[0], 5000);
    EXPECT_LT(heapBytes(), before + 10'000);
}

TEST_F(Contexts, MemoryMustBeGivenAndAligned) {
    Owned<VContext> const context = contextOf(*engine, false);
    EXPECT_TRUE(failsWith("has not been given any", [&] { classify(*context, 2); }));
    CountingMemory memory;
    DeviceBlock const block = allocateBlock(memory, engine->memoryBytes() + 1);
    context->setMemory(static_cast<char*>(block.get()) + 1);
    EXPECT_TRUE(failsWith("the address of the context's memory is no multiple of", [&] { classify(*context, 2); }));
    context->setMemory(block.get());
    EXPECT_EQ(classify(*context, 2), classify(*contextOf(*engine), 2));
}

TEST_F(Contexts, ARepeatedRunAllocatesNothing) {
    CountingMemory memory;
    Owned<VContext> const context = contextOf(*sharedHost().load(engine->plan(), {}, &memory));
    classify(*context, 5);
    int const before = memory.requests;
    classify(*context, 5);
    EXPECT_GT(before, 0);
    EXPECT_EQ(memory.requests, before);
}

/// Negates, but fails to configure for 3 elements and fails halfway through a run at a 13.
class Superstitious final : public Tactic {
public:
    Proposals offer(Task const& task) const override { return {task.propose(Layout::kLinear)}; }
    KernelPtr create(Task const& /*task*/, std::string const& /*variant*/) const override {
        return makeKernel([](Shapes shapes, Site) -> Launcher {
            if (volume(shapes.input()) == 3) {
                fail("three is a crowd");
            }
            return negate;
        });
    }

private:
    static void negate(Run run) {
        for (int64_t index = 0; index < volume(run.input()); ++index) {
            auto const element = loadElement<double>(run.in(), run.input().type, index);
            if (element == 13) {
                fail("thirteen is unlucky");
            }
            storeElement(run.out(), run.output().type, index, -element);
        }
    }
};

TEST(Context, APluginThatFailsLeavesItUsable) {
    Host const host;
    install(host, "test", [](VRegistrar& registrar, VErrorSink&) {
        Registry(registrar).addTactic<Superstitious>("test.negate", "pointwise", "cpu");
        return true;
    });
    // Steps whose sizes depend on data are configured in the middle of a run.
    for (bool const isLate : {false, true}) {
        TestGraph graph(host);
        Value x = graph.input("x", Type::kFloat32, {graph.symbol("n")});
        if (isLate) {
            x = ops::slice(graph, x, 0, 0, graph.add(ops::NonZero(), {x}).dim(1));
        }
        graph.output(ops::compute(graph.named("minus"), Opcode::kNegate, {x}), "y");
        Runner runner(graph, {{{"disable-tactics", "cpu.pointwise"}}, {{{"x", {{1}, {2}, {4}}}}}}, host);
        auto const negated = [&](std::vector<double> const& numbers) {
            return runner.run({{"x", floatsOf({std::ssize(numbers)}, numbers)}}).at("y").reals();
        };
        for (int round = 0; round < 2; ++round) {
            EXPECT_TRUE(failsWith("step 'minus' (test.negate): thirteen is unlucky", [&] { negated({1, 13}); }));
            EXPECT_EQ(negated({4, 5}), (std::vector<double>{-4, -5}));
            EXPECT_TRUE(failsWith("step 'minus' (test.negate): three is a crowd", [&] { negated({1, 2, 3}); }));
            EXPECT_EQ(negated({6, 7}), (std::vector<double>{-6, -7}));
        }
    }
}

TEST(Context, InputsThatShareALengthMustAgree) {
    TestGraph graph;
    Value const a = graph.input("a", Type::kFloat32, {graph.symbol("n")});
    Value const b = graph.input("b", Type::kFloat32, {graph.symbol("n")});
    Value const c = graph.input("c", Type::kFloat32, {graph.symbol("m")});
    graph.output(ops::compute(graph, Opcode::kAdd, {ops::compute(graph, Opcode::kAdd, {a, b}), c}), "y");
    ShapeRange const range{{1}, {2}, {4}};
    Runner runner(graph, {{}, {{{"a", range}, {"b", range}, {"c", range}}}});
    HostTensor const two = floatsOf({2}, {1, 2});
    HostTensor const three = floatsOf({3}, {1, 2, 3});
    EXPECT_TRUE(
        failsWith("input 'b' was given the shape [3]", [&] { runner.run({{"a", two}, {"b", three}, {"c", two}}); }));
    EXPECT_TRUE(
        failsWith("do not broadcast (with n = 2, m = 3)", [&] { runner.run({{"a", two}, {"b", two}, {"c", three}}); }));
    EXPECT_TRUE(
        isClose(runner.run({{"a", two}, {"b", two}, {"c", floatsOf({1}, {10})}}).at("y"), floatsOf({2}, {12, 14})));
}

} // namespace
} // namespace kiln::test
