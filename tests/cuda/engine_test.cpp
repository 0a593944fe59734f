// What only shows in whole engines on a GPU.
#include "tests/support/support.h"

#include <kiln/ops/matmul.h>
#include <kiln/ops/movement.h>
#include <kiln/ops/pointwise.h>
#include <kiln/ops/reduction.h>

#include <cmath>
#include <thread>

namespace kiln::test {
namespace {

Settings unfused(char const* precision = "fp32") {
    return {{"backend", "cuda"}, {"precision", precision}, {"disable-rewrites", "*"}};
}

TEST(CudaEngine, RunsOnSeveralThreadsAtOnce) {
    KILN_SKIP_WITHOUT_GPU();
    TestGraph const graph;
    Value x = graph.input("x", Type::kFloat32, {300, 300});
    // Each kernel reads what all blocks of the one before wrote, and reuses the memory that one read.
    for (int layer = 0; layer < 10; ++layer) {
        x = ops::compute(graph, Opcode::kSubtract, {ops::transpose(graph, x, {1, 0}), ops::softmax(graph, x, 1)});
    }
    graph.output(x, "y");
    std::string const plan = sharedHost().build(graph.raw(), {unfused()});
    std::vector<std::jthread> threads;
    for (uint64_t seed = 1; seed <= 4; ++seed) {
        Tensors const inputs = randomInputs(graph, seed);
        threads.emplace_back([&plan, inputs, expected = runReference(graph, inputs)] {
            Runner runner(plan, unfused());
            for (int time = 0; time < 10; ++time) {
                EXPECT_TRUE(isClose(runner.run(inputs), expected));
            }
        });
    }
}

TEST(CudaEngine, GivesNewNoiseAtEveryReplay) {
    KILN_SKIP_WITHOUT_GPU();
    TestGraph const graph;
    graph.output(graph.add(ops::Random{{1000}, false, 7}, {}), "y");
    Runner runner(graph, {unfused()});
    std::map<std::vector<char>, int> seen;
    for (int time = 0; time < 5; ++time) {
        EXPECT_EQ(++seen[runner.run({}).at("y").bytes], 1);
    }
    EXPECT_TRUE(seen.contains(Runner(graph, {unfused()}).run({}).at("y").bytes));
}

TEST(CudaEngine, KeepsAFiniteMaskFiniteIn16Bits) {
    KILN_SKIP_WITHOUT_GPU();
    TestGraph const graph;
    Value const mask = ops::compute(graph, Opcode::kNegate, {graph.input("x", Type::kFloat32, {2, 2})});
    graph.output(ops::softmax(graph, mask, 1), "y");
    for (char const* const precision : {"fp16", "bf16"}) {
        Tensors const outputs =
            run(graph, {{"x", floatsOf({2, 2}, {3.4e38, 3.4e38, INFINITY, 3.4e38})}}, unfused(precision));
        EXPECT_EQ(outputs.at("y").reals(), (std::vector<double>{0.5, 0.5, 0, 1})) << precision;
    }
}

TEST(CudaEngine, TakesTheCoarseSiluOnlyInInt8) {
    KILN_SKIP_WITHOUT_GPU();
    constexpr int64_t kDepth = 32;
    constexpr double kStep = 0.125;
    constexpr double kHalfRounding = 1.0 / 1024;
    TestGraph const graph;
    Ints identity(kDepth * kDepth);
    for (int64_t row = 0; row < kDepth; ++row) {
        identity[row * kDepth + row] = 1;
    }
    Value const step = constantOf(graph, floatsOf({}, {kStep}));
    Value const one = constantOf(graph, floatsOf({}, {1}));
    Value const zero = constantOf(graph, integersOf(Type::kInt8, {}, {0}));
    Value const bytes = graph.add(ops::Quantize{}, {graph.input("x", Type::kFloat32, {64, kDepth}), step, zero});
    Value const weights = constantOf(graph, integersOf(Type::kInt8, {kDepth, kDepth}, identity));
    Value const x = graph.add(ops::MatMul{}, {graph.add(ops::Dequantize{}, {bytes, step, zero}),
                                              graph.add(ops::Dequantize{}, {weights, one, zero})});
    Value const silu = ops::compute(graph, Opcode::kMultiply, {x, ops::compute(graph, Opcode::kSigmoid, {x})});
    graph.output(ops::cast(graph, silu, Type::kFloat16), "y");

    Tensors const inputs{{"x", randomTensor(Type::kFloat32, {64, kDepth}, 1, -10, 10)}};
    std::vector<double> const given = inputs.at("x").reals();
    // The largest error beyond the rounding to FP16, as a share of the input.
    auto const errorIn = [&](char const* precision) {
        std::vector<double> const found =
            run(graph, inputs, {{"backend", "cuda"}, {"precision", precision}}).at("y").reals();
        double worst = 0;
        for (size_t index = 0; index < found.size(); ++index) {
            double const input = std::nearbyint(given[index] / kStep) * kStep;
            double const exact = input / (1 + std::exp(-input));
            double const excess = std::abs(found[index] - exact) - std::abs(exact) * kHalfRounding;
            worst = std::max(worst, excess / std::max(std::abs(input), kStep));
        }
        return worst;
    };
    EXPECT_EQ(errorIn("fp16"), 0);
    EXPECT_LE(errorIn("int8"), 1.0 / 4096);
}

TEST(CudaEngine, ReachesElementsBeyond32BitIndices) {
    KILN_SKIP_WITHOUT_GPU();
    constexpr int64_t kRows = 65539;
    TestGraph const graph;
    Value const column = graph.input("column", Type::kUInt8, {kRows, 1});
    Value const row = graph.input("row", Type::kUInt8, {32771});
    auto const lastRow = [&](Value value) { return ops::slice(graph, value, 0, kRows - 1, 1); };
    Value const table = ops::compute(graph, Opcode::kAdd, {column, row});
    graph.output(lastRow(table), "elements");
    graph.output(lastRow(ops::reduce(graph, table, ops::Reduction::kSum, {1})), "sum");

    Tensors const inputs{{"column", randomTensor(Type::kUInt8, {kRows, 1}, 1, 0, 255)},
                         {"row", randomTensor(Type::kUInt8, {32771}, 2, 0, 255)}};
    Ints expected = inputs.at("row").integers();
    int64_t const addend = inputs.at("column").integers().back();
    int64_t sum = 0;
    for (int64_t& element : expected) {
        element = (element + addend) % 256;
        sum += element;
    }
    Tensors const outputs = run(graph, inputs, unfused());
    EXPECT_EQ(outputs.at("elements").integers(), expected);
    EXPECT_EQ(outputs.at("sum").integers(), Ints{sum % 256});
}

} // namespace
} // namespace kiln::test
