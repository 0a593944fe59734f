#include "tests/core/fixtures.h"

#include <future>

namespace kiln::test {
namespace {

/// Counts what it gives, and refuses from the `failsAt`th request on.
class CountingMemory final : public VMemory {
public:
    void* allocate(size_t bytes, VErrorSink& error) noexcept override {
        if (++requests >= failsAt) {
            error.fail("the allocator is spent");
            return nullptr;
        }
        ++live;
        return std::aligned_alloc(256, (bytes + 255) / 256 * 256);
    }
    void free(void* block) noexcept override {
        --live;
        std::free(block);
    }

    int requests = 0;
    int failsAt = INT32_MAX;
    int live = 0;
};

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

Owned<VContext> contextOf(VEngine const& engine, bool withMemory = true) {
    Checked checked;
    return Owned<VContext>(checked(engine.createContext(withMemory, checked)));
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

TEST_F(Contexts, ManyRunAtOnceWithChangingShapes) {
    std::vector<std::vector<float>> expected;
    for (int64_t batch = 1; batch <= 20; ++batch) {
        expected.push_back(classify(*contextOf(*engine), batch));
    }
    std::vector<std::future<int>> mismatches;
    for (size_t thread = 0; thread < 8; ++thread) {
        mismatches.push_back(std::async(std::launch::async, [&, thread] {
            Owned<VContext> const context = contextOf(*engine);
            int count = 0;
            for (size_t run = 0; run < 200; ++run) {
                size_t const index = (run * 7 + thread) % expected.size();
                count += classify(*context, static_cast<int64_t>(index) + 1) == expected[index] ? 0 : 1;
            }
            return count;
        }));
    }
    for (std::future<int>& count : mismatches) {
        EXPECT_EQ(count.get(), 0);
    }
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

TEST_F(Contexts, AnAllocatorMayFailAtAnyCall) {
    for (int call = 1;; ++call) {
        CountingMemory memory;
        memory.failsAt = call;
        BuildOptions options = batchesUpTo(20, {{"effort", "1"}});
        options.memory = &memory;
        testing::AssertionResult const failed = failsWith("the allocator is spent", [&] {
            classify(*contextOf(*sharedHost().load(sharedHost().build(graph.raw(), options), {}, &memory)), 3);
        });
        ASSERT_EQ(memory.live, 0);
        if (memory.requests < call) {
            return;
        }
        ASSERT_TRUE(failed) << call;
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
