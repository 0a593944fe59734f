#include "tests/core/fixtures.h"

#include <kiln/ops/indexing.h>

#include <fstream>

namespace kiln::test {
namespace {

class Plans : public testing::Test {
protected:
    Plans() {
        addClassifier(graph);
        plan = sharedHost().build(graph.raw(), batchesUpTo(4));
    }

    TestGraph graph;
    std::string plan;
};

TEST_F(Plans, OneCutAtAnyLengthIsRefused) {
    for (size_t length = 0; length < plan.size(); ++length) {
        ASSERT_TRUE(failsWith("plan", [&] { sharedHost().load({plan.data(), length}); })) << length;
    }
}

TEST_F(Plans, OneWithAnyBitFlippedIsRefused) {
    for (size_t bit = 0; bit < plan.size() * 8; ++bit) {
        std::string damaged = plan;
        damaged[bit / 8] = static_cast<char>(damaged[bit / 8] ^ (1 << bit % 8));
        ASSERT_TRUE(failsWith("plan", [&] { sharedHost().load(damaged); })) << bit;
    }
}

/// It gathers rows of a table that are all `value`, and so reads its weights as they are stored.
std::string planOfTable(int64_t rows, float value) {
    TestGraph graph;
    std::vector<float> table(static_cast<size_t>(rows) * 2, value);
    table[0] = 0;
    Value const index = graph.input("i", Type::kInt64, {1});
    graph.output(ops::gather(graph, graph.constant(Type::kFloat32, {rows, 2}, table.data()), index, 0), "y");
    return sharedHost().build(graph.raw(), {{{"backend", "cpu"}, {"effort", "0"}}});
}

TEST(Plan, ItsFileMayBeOverwrittenOrCutWhileTheEngineLives) {
    std::string const path = text(testing::TempDir(), "replaced", getpid(), ".plan");
    // The larger one is not kept in memory.
    for (int64_t row : {1000, 5'000'000}) {
        std::string const plan = planOfTable(row + 1, 1);
        std::ofstream(path) << plan;
        Owned<VEngine> const engine = sharedHost().loadFile(path);
        Checked checked;
        Owned<VContext> const context(checked(engine->createContext(true, checked)));
        for (std::string const& next : {planOfTable(row + 1, 100), std::string()}) {
            std::ofstream(path) << next;
            float found[2] = {};
            checked(context->setAddress(0, &row, checked) && context->setAddress(1, found, checked) &&
                    context->enqueue(nullptr, checked));
            EXPECT_EQ(found[1], 1);
            EXPECT_TRUE(std::string_view(engine->plan().data(), engine->plan().size()) == plan);
        }
    }
    std::remove(path.c_str());
}

TEST(Plan, ALargeOneDoesNotStayInMemoryBesideItsPackedWeights) {
    TestGraph graph;
    Value const weights = constantOf(graph, randomTensor(Type::kFloat32, {1024, 8192}, 1));
    graph.output(ops::matmul(graph, graph.input("x", Type::kFloat32, {2, 1024}), weights), "y");
    std::string const plan = sharedHost().build(graph.raw(), {{{"backend", "cpu"}, {"effort", "0"}}});
    std::string const path = text(testing::TempDir(), "mapped", getpid(), ".plan");
    std::ofstream(path) << plan;
    auto const residentBytes = [] {
        size_t pages = 0;
        std::ifstream("/proc/self/statm") >> pages >> pages;
        return pages * static_cast<size_t>(getpagesize());
    };
    sharedHost().load(plan); // The code that loading runs is mapped too.
    size_t const before = residentBytes();
    Owned<VEngine> const engine = sharedHost().loadFile(path);
    EXPECT_LT(residentBytes(), before + plan.size() * 3 / 2);
    EXPECT_TRUE(std::string_view(engine->plan().data(), engine->plan().size()) == plan);
    std::remove(path.c_str());
}

TEST_F(Plans, AMissingLayerIsNamedWithTheFoldersSearched) {
    Host const host(Settings{{"disable-plugins", "matmul"}});
    EXPECT_TRUE(
        failsWith("needs the op 'matmul' of the plugin 'matmul', which is not in [/", [&] { host.load(plan); }));
}

TEST_F(Plans, ATacticThatIsGoneIsChosenAgainWithAWarning) {
    Tensors const inputs = randomInputs(graph);
    RecordingLog log;
    Host const whole({}, &log);
    EXPECT_TRUE(isClose(Runner(plan, {}, whole).run(inputs), runReference(graph, inputs)));
    EXPECT_EQ(occurrences(log.warnings, "chosen again"), 0);

    std::string const spare = sharedHost().build(graph.raw(), batchesUpTo(4, {{"disable-tactics", "cpu.matmul*"}}));
    if (occurrences(spare, "onednn.") == 0) {
        GTEST_SKIP() << "there is no second plugin with a matmul";
    }
    Host const lesser({{"disable-plugins", "onednn"}}, &log);
    EXPECT_TRUE(isClose(Runner(spare, {}, lesser).run(inputs), runReference(graph, inputs)));
    EXPECT_EQ(occurrences(log.warnings, "chosen again"), 1);
}

TEST(Plan, ProfilesShareTheirWeights) {
    TestGraph graph;
    Value const x = graph.input("x", Type::kFloat32, {graph.symbol("batch"), 8});
    HostTensor const weights = randomTensor(Type::kFloat32, {8, 4096}, 1);
    graph.output(ops::matmul(graph, x, constantOf(graph, weights)), "y");
    BuildOptions options = batchesUpTo(4);
    options.profiles.push_back(batchesUpTo(64).profiles[0]);
    EXPECT_LT(sharedHost().build(graph.raw(), options).size(), weights.bytes.size() * 11 / 10);
}

} // namespace
} // namespace kiln::test
