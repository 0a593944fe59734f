// What the tactic suite does not vary: instruction sets, threads, and the last bits of the vector functions.
#include "tests/support/support.h"

#include <kiln/ops/linear.h>
#include <kiln/ops/matmul.h>
#include <kiln/ops/pointwise.h>
#include <kiln/ops/reduction.h>
#include <kiln/ops/window.h>

#include <hwy/targets.h>

#include <algorithm>
#include <atomic>
#include <future>

namespace {
std::atomic<int64_t> allocations;
} // namespace

void* operator new(size_t bytes) { return ++allocations, std::malloc(bytes); }
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, size_t /*bytes*/) noexcept { std::free(block); }

namespace kiln::test {
namespace {

using enum Opcode;

/// Each coding of weights meets one token and many.
void addLinears(Graph const& graph) {
    constexpr int64_t kDepth = 416;
    constexpr int64_t kColumns = 70;
    Values const inputs{graph.input("token", Type::kFloat32, {1, kDepth}),
                        graph.input("tokens", Type::kFloat32, {9, kDepth})};
    auto const add = [&](ops::Linear const& linear, HostTensor const& weights) {
        Value const constant = constantOf(graph, weights);
        for (Value const input : inputs) {
            graph.output(graph.add(linear, {input, constant}),
                         text(input.name(), weights.type, linear.bits, linear.float8 ? "f" : ""));
        }
    };
    for (Type const type : {Type::kFloat32, Type::kFloat16, Type::kBFloat16}) {
        add({}, randomTensor(type, {kColumns, kDepth}, 3));
    }
    for (ops::Linear const& linear : {ops::Linear{4, false, 32}, ops::Linear{8}, ops::Linear{8, true}}) {
        WeightRows const rows = linear.rowsOf(kDepth);
        HostTensor codes = randomTensor(Type::kUInt8, {kColumns, rows.bytes()}, 4, 0, 254);
        std::ranges::replace(codes.bytes, 127, 0); // Float8's NaN.
        for (int64_t number = 0; number < kColumns * rows.groups(); ++number) {
            rows.setGroup(reinterpret_cast<uint8_t*>(&codes.bytes[number / rows.groups() * rows.bytes()]),
                          number % rows.groups(), static_cast<float>(number % 5 + 1),
                          static_cast<uint8_t>(number % 16));
        }
        add(linear, codes);
    }
}

/// Meets every kernel that has SIMD code, with enough work to be split among threads.
void addNetwork(Graph const& graph) {
    auto const convolve = [&](Value x, Ints const& weights, int64_t groups) {
        Value const filter = constantOf(graph, randomTensor(Type::kFloat32, weights, weights[0], -0.1, 0.1));
        return graph.add(ops::Conv{{1, 1}, {1, 1}, {1, 1}, {1, 1}, groups}, {x, filter});
    };
    Value x = graph.input("x", Type::kFloat32, {2, 5, 22, 26});
    x = ops::compute(graph, kRelu, {convolve(x, {48, 5, 3, 3}, 1)});
    x = ops::compute(graph, kGelu, {convolve(x, {80, 48, 3, 3}, 1)});
    x = ops::compute(graph, kTanh, {convolve(x, {80, 1, 3, 3}, 80)});
    x = graph.add(ops::Pool{ops::Pooling::kMax, {2, 2}, {2, 2}, {1, 1}, {0, 0}, {0, 0}}, {x});
    x = graph.add(ops::Normalize{3, 1e-2}, {x});
    x = graph.add(ops::Attention{0.3}, {x, x, x});
    x = ops::matmul(graph, x, constantOf(graph, randomTensor(Type::kFloat32, {13, 37}, 7)));
    graph.output(ops::softmax(graph, x, 1), "softmax");
    graph.output(ops::reduce(graph, x, ops::Reduction::kMean, {2}), "mean");
    Value const query = graph.input("query", Type::kFloat32, {1, 1, 2, 70});
    Value const keys = graph.input("keys", Type::kFloat32, {1, 11, 1, 70});
    graph.output(graph.add(ops::Attention{0.3}, {query, keys, keys}), "decoded");
    addLinears(graph);
}

class CpuNetwork : public testing::Test {
protected:
    /// A whole network gets the tolerance of one, not that of an op.
    static constexpr double kTolerance = 1e-4;

    CpuNetwork() {
        addNetwork(mGraph);
        mInputs = randomInputs(mGraph);
        mExpected = runReference(mGraph, mInputs);
    }

    TestGraph mGraph;
    Tensors mInputs;
    Tensors mExpected;
};

TEST_F(CpuNetwork, GetsTheSuitedTacticsByEstimate) {
    StringSink description;
    Runner(mGraph, {}).engine().describe(description);
    for (char const* tactic : {"cpu.conv.winograd", "cpu.conv.depthwise", "cpu.pool", "cpu.normalize", "cpu.attention",
                               "cpu.matmul", "cpu.softmax", "cpu.reduce"}) {
        EXPECT_NE(description.bytes.find(tactic), std::string::npos) << tactic;
    }
}

TEST_F(CpuNetwork, RunsAgainWithoutAllocating) {
    Runner runner(mGraph, {{{"threads", "2"}, {"disable-tactics", "onednn.*"}}});
    runner.run(mInputs);
    int64_t const before = allocations;
    Checked checked;
    checked(runner.context().enqueue(nullptr, checked));
    EXPECT_GT(before, 0);
    EXPECT_EQ(allocations - before, 0);
}

TEST_F(CpuNetwork, IsRightWithEveryInstructionSet) {
    int64_t const supported = hwy::SupportedTargets();
    for (int64_t targets = supported; targets != 0; targets &= targets - 1) {
        hwy::SetSupportedTargetsForTest(targets);
        EXPECT_TRUE(isClose(run(mGraph, mInputs), mExpected, kTolerance)) << hwy::TargetName(targets & -targets);
    }
    hwy::SetSupportedTargetsForTest(0);
}

TEST_F(CpuNetwork, GivesTheSameBitsWithAnyThreadCount) {
    Tensors const single = run(mGraph, mInputs, {{"threads", "1"}});
    EXPECT_TRUE(isClose(single, mExpected, kTolerance));
    for (char const* threads : {"2", "5"}) {
        EXPECT_TRUE(isClose(run(mGraph, mInputs, {{"threads", threads}}), single, 0)) << threads;
    }
}

TEST_F(CpuNetwork, RunsOnSeveralThreadsOfTheProgramAtOnce) {
    for (char const* disabled : {"onednn.*", "cpu.conv.winograd"}) {
        Settings const settings{{"backend", "cpu"}, {"effort", "0"}, {"threads", "2"}, {"disable-tactics", disabled}};
        std::string const plan = sharedHost().build(mGraph.raw(), {settings});
        Runner first(plan, settings);
        Runner second(plan, settings);
        std::future<Tensors> other = std::async(std::launch::async, [&] { return second.run(mInputs); });
        EXPECT_TRUE(isClose(first.run(mInputs), mExpected, kTolerance));
        EXPECT_TRUE(isClose(other.get(), mExpected, kTolerance));
    }
}

TEST_F(CpuNetwork, RunsInAForkedProcessToo) {
    Runner runner(mGraph, {{{"threads", "2"}}});
    runner.run(mInputs);
    auto const runOrTimeOut = [&] {
        alarm(60);
        _exit(isClose(runner.run(mInputs), mExpected, kTolerance) ? 0 : 1);
    };
    EXPECT_EXIT(runOrTimeOut(), testing::ExitedWithCode(0), "");
    EXPECT_TRUE(isClose(runner.run(mInputs), mExpected, kTolerance));
}

TEST(CpuSettings, ABadThreadCountIsNamed) {
    for (std::string const threads : {"0", "-1", "two", "2.5", "99999999999"}) {
        EXPECT_TRUE(
            failsWith("'" + threads + "'", [&] { sharedHost().device({{"backend", "cpu"}, {"threads", threads}}); }));
    }
}

/// The largest error of a function relative to each true value, in units of 2^-24, over both signs of a range.
double worstError(Opcode opcode, double smallest, double largest) {
    constexpr int64_t kSteps = 5000;
    std::vector<double> points;
    for (int64_t step = 0; step <= kSteps; ++step) {
        points.push_back(smallest * std::pow(largest / smallest, static_cast<double>(step) / kSteps));
        points.push_back(opcode == kLog ? 0.5 + static_cast<double>(step) / kSteps : -points.back());
    }
    TestGraph graph;
    graph.output(ops::compute(graph, opcode, {graph.input("x", Type::kFloat32, {std::ssize(points)})}), "y");
    Tensors const inputs{{"x", floatsOf({std::ssize(points)}, points)}};
    std::vector<double> const actual = run(graph, inputs).at("y").reals();
    std::vector<double> const expected = runReference(graph, inputs).at("y").reals();
    double worst = 0;
    for (size_t index = 0; index < points.size(); ++index) {
        double const error = std::abs(actual[index] - expected[index]) / std::max(std::abs(expected[index]), 0x1p-126);
        worst = std::isnan(error) ? INFINITY : std::max(worst, error);
    }
    return worst * 0x1p24;
}

TEST(CpuFunctions, AreAccurateToTheLastBits) {
    EXPECT_LE(worstError(kExp, 1e-6, 88.7), 8);
    EXPECT_LE(worstError(kLog, 1e-44, 3e38), 8);
    EXPECT_LE(worstError(kTanh, 1e-20, 1e20), 8);
    EXPECT_LE(worstError(kErf, 1e-20, 1e20), 8);
    EXPECT_LE(worstError(kSigmoid, 1e-6, 86), 8);
    EXPECT_LE(worstError(kSoftplus, 1e-6, 86), 8);
    EXPECT_LE(worstError(kGelu, 1e-20, 2), 32);
    EXPECT_LE(worstError(kGeluTanh, 1e-20, 2), 32);
}

} // namespace
} // namespace kiln::test
