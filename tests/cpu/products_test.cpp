// The paths of the CPU's products that depend on the weights' values, on the epilogue's spelling or on the processor.
#include "tests/support/support.h"

#include <kiln/ops/quantized.h>
#include <kiln/ops/reduction.h>

#include <hwy/targets.h>

namespace kiln::test {
namespace {

using enum Opcode;
using enum Type;

/// Kiln's own kernels, with each instruction set that the processor has.
void expectRight(TestGraph const& graph, Tensors const& inputs, double tolerance = 0) {
    Tensors const expected = runReference(graph, inputs);
    for (int64_t targets = hwy::SupportedTargets(); targets != 0; targets &= targets - 1) {
        hwy::SetSupportedTargetsForTest(targets);
        EXPECT_TRUE(
            isClose(run(graph, inputs, {{"threads", "2"}, {"disable-tactics", "onednn.*"}}), expected, tolerance))
            << hwy::TargetName(targets & -targets);
    }
    hwy::SetSupportedTargetsForTest(0);
}

double lowestOf(Type type) { return type == kInt8 ? -128 : 0; }

HostTensor anyBytes(Type type, Ints const& shape) {
    return randomTensor(type, shape, 5, lowestOf(type), lowestOf(type) + 255);
}

TEST(CpuByteProducts, AreExactWhateverTheSizeOfTheWeights) {
    // 1,045 steps make two slices and end in a lone word. Inputs at either end overflow any sum that can overflow.
    for (int64_t const depth : {3, 12, 1045}) {
        for (auto const& [low, high] :
             {std::pair(-20, 20), {-45, 45}, {-68, 68}, {30, 34}, {63, 66}, {-66, -62}, {-128, -126}, {-128, 127}}) {
            TestGraph graph;
            // The sums stay below 2^24, which floats hold.
            int64_t const steps = high < -100 ? std::min<int64_t>(depth, 500) : depth;
            Value const weights = constantOf(graph, randomTensor(kInt8, {steps, 41}, depth, low, high));
            Tensors inputs;
            for (Type const type : {kInt8, kUInt8}) {
                for (auto const& [least, most] : {std::pair(0, 2), {253, 255}, {0, 255}}) {
                    Value const x = graph.input(text("x", type, least, most), type, {13, steps});
                    inputs[x.name()] =
                        randomTensor(type, {13, steps}, 1, lowestOf(type) + least, lowestOf(type) + most);
                    graph.output(graph.add(ops::QuantizedMatMul{}, {x, weights}), text("y", x.name()));
                }
            }
            SCOPED_TRACE(text(depth, " weights from ", low, " to ", high));
            expectRight(graph, inputs);
        }
    }
}

enum class Scaling { kPlain, kWithOffset, kWithIntegers, kWithRelu };

/// Its inputs are the sums, the scales, some floats and some integers.
Program scalingToBytes(Scaling scaling, Type type, double zeroPoint) {
    ProgramBuilder b;
    int32_t value = b.input(0, kFloat32);
    int32_t const scales = b.input(1, kFloat32);
    int32_t const floats = b.input(2, kFloat32);
    int32_t const integers = b.input(3, kInt32);
    if (scaling == Scaling::kWithIntegers) {
        value = b.apply(kSubtract, b.cast(value, kInt32), b.apply(kMultiply, integers, integers));
        value = b.apply(kMultiply, b.cast(b.apply(kAdd, value, integers), kFloat32), scales);
    } else {
        value = scaling == Scaling::kWithOffset ? b.apply(kAdd, value, b.cast(integers, kFloat32)) : value;
        value = b.apply(kAdd, b.apply(kMultiply, value, scales), floats);
        value = scaling == Scaling::kWithRelu ? b.apply(kRelu, value) : value;
    }
    return b.finish(b.cast(b.apply(kAdd, b.apply(kRound, value), b.constant(zeroPoint, kFloat32)), type));
}

TEST(CpuByteProducts, AreScaledToBytesWithAnyZeroPoint) {
    // Scales are powers of two, so there are ties and every step is exact.
    std::vector<double> scales(75, 0.25);
    std::ranges::copy(std::vector<double>{NAN, INFINITY, -INFINITY, 0x1p40, -0x1p40, -0.5}, scales.begin() + 5);
    for (Type const type : {kInt8, kUInt8}) {
        TestGraph graph;
        Values const operands{graph.input("x", kUInt8, {11, 8}),
                              constantOf(graph, randomTensor(kInt8, {8, 75}, 2, -2, 2)),
                              graph.input("scales", kFloat32, {75}), graph.input("floats", kFloat32, {75}),
                              graph.input("integers", kInt32, {75})};
        for (Scaling const scaling :
             {Scaling::kPlain, Scaling::kWithOffset, Scaling::kWithIntegers, Scaling::kWithRelu}) {
            for (double const zeroPoint : {lowestOf(type), lowestOf(type) + 1, lowestOf(type) + 200}) {
                graph.output(graph.add(ops::QuantizedMatMul{{scalingToBytes(scaling, type, zeroPoint)}}, operands),
                             text(static_cast<int>(scaling), " ", zeroPoint));
            }
        }
        expectRight(graph, {{"x", anyBytes(kUInt8, {11, 8})},
                            {"scales", floatsOf({75}, scales)},
                            {"floats", floatsOf({75}, randomTensor(kInt32, {75}, 3, -40, 40).reals())},
                            {"integers", randomTensor(kInt32, {75}, 4, -20, 20)}});
    }
}

TEST(CpuByteProducts, RoundBeforeAndAfterAResidualSum) {
    for (Type const type : {kInt8, kUInt8}) {
        for (double const zero : {0, 3}) {
            // Scales are powers of two, so there are ties and every step is exact.
            ProgramBuilder b;
            auto const with = [&](Opcode opcode, int32_t value, double number) {
                return b.apply(opcode, value, b.constant(number, kFloat32));
            };
            auto const quantized = [&](int32_t real) { return b.cast(with(kAdd, b.apply(kRound, real), 3), type); };
            int32_t const scaled = b.apply(kMultiply, b.input(0, kFloat32), b.input(1, kFloat32));
            int32_t const first = with(kSubtract, b.cast(quantized(scaled), kFloat32), zero);
            int32_t const sum = b.apply(kAdd, with(kMultiply, first, 0.5), b.input(2, kFloat32));
            TestGraph graph;
            Values const operands{graph.input("x", kUInt8, {11, 8}),
                                  constantOf(graph, randomTensor(kInt8, {8, 27}, 2, -2, 2)),
                                  graph.input("scales", kFloat32, {27}), graph.input("residual", kFloat32, {11, 27})};
            graph.output(graph.add(ops::QuantizedMatMul{{b.finish(quantized(sum))}}, operands), "y");
            std::vector<double> scales(27, 0.5);
            std::vector<double> residual(size_t{11} * 27, 1);
            size_t place = 0;
            for (double const edge : {double{NAN}, double{INFINITY}, -double{INFINITY}, 0x1p40, -0x1p40}) {
                scales[place] = residual[place + 9] = residual[place + 20] = edge;
                ++place;
            }
            expectRight(graph, {{"x", anyBytes(kUInt8, {11, 8})},
                                {"scales", floatsOf({27}, scales)},
                                {"residual", floatsOf({11, 27}, residual)}});
        }
    }
}

TEST(CpuDepthwise, SlidesOverEveryWidthAndPadding) {
    for (Type const type : {kFloat32, kInt8, kUInt8}) {
        TestGraph graph;
        Value const x = graph.input("x", type, {2, 21, 5, 19});
        for (int64_t const taps : {3, 5}) {
            Value const weights =
                constantOf(graph, randomTensor(type == kFloat32 ? type : kInt8, {21, 1, 3, taps}, taps, -128, 127));
            for (int64_t const stride : {1, 2}) {
                for (int64_t const pad : {0, 2, 6}) {
                    ops::Conv const conv{{1, stride}, {1, 1}, {3, pad}, {1, pad / 2}, 21};
                    graph.output(type == kFloat32 ? graph.add(conv, {x, weights})
                                                  : graph.add(ops::QuantizedConv{conv}, {x, weights}),
                                 text(taps, " ", stride, " ", pad));
                }
            }
        }
        expectRight(graph, {{"x", anyBytes(type, {2, 21, 5, 19})}}, type == kFloat32 ? toleranceOf(type) : 0);
    }
}

/// Steps with a constant, from x to what multiplies it.
using GateSteps = std::vector<std::pair<Opcode, double>>;

TEST(CpuGates, AreRightHoweverTheyAreSpelled) {
    GateSteps const spellings[] = {
        {{kSigmoid, 0}},
        {{kMultiply, 1.702}, {kSigmoid, 0}},
        {{kMultiply, 1.0 / 6}, {kAdd, 0.5}, {kMin, 1}, {kMax, 0}},
        {{kAdd, 3}, {kRelu, 0}, {kMin, 6}},
        {{kAdd, 3}, {kMax, 0}, {kMin, 6}, {kDivide, 6}, {kAdd, 1}},
        // These only look like gates.
        {{kAdd, 1}, {kSigmoid, 0}},
        {{kRelu, 0}, {kSigmoid, 0}},
        {{kSigmoid, 0}, {kMultiply, 2}},
        {{kMax, 0}, {kMultiply, -2}},
        {{kMax, 2}, {kMin, 1}},
    };
    for (double const x :
         {-double{INFINITY}, -200.0, -30.0, -3.5, -1.0, 0.0, 0.7, 3.0, 95.0, 1e15, double{INFINITY}, double{NAN}}) {
        TestGraph graph;
        Value const input = graph.input("x", kFloat32, {2, 1});
        Value const ones = constantOf(graph, floatsOf({1, 45}, std::vector<double>(45, 1)));
        for (GateSteps const& steps : spellings) {
            ProgramBuilder b;
            int32_t const value = b.input(0, kFloat32);
            int32_t gate = value;
            for (auto const& [opcode, number] : steps) {
                gate = operandCount(opcode) == 1 ? b.apply(opcode, gate)
                                                 : b.apply(opcode, gate, b.constant(number, kFloat32));
            }
            int32_t const result = b.apply(kDivide, b.apply(kMultiply, value, gate), b.constant(6, kFloat32));
            graph.output(graph.add(ops::MatMul{b.finish(result)}, {input, ones}), text(&steps - spellings));
        }
        SCOPED_TRACE(x);
        expectRight(graph, {{"x", floatsOf({2, 1}, {x, x})}}, toleranceOf(kFloat32));
    }
}

TEST(CpuReductions, FoldLongSpansInPieces) {
    TestGraph graph;
    Value const x = graph.input("x", kFloat32, {3, 401, 75});
    for (auto const kind : {ops::Reduction::kMean, ops::Reduction::kMin, ops::Reduction::kMax}) {
        for (Ints const& axes : {Ints{1}, Ints{1, 2}}) {
            graph.output(ops::reduce(graph, x, kind, axes), text(static_cast<int>(kind), axes));
        }
    }
    expectRight(graph, {{"x", randomTensor(kFloat32, {3, 401, 75}, 1, 1, 9)}}, toleranceOf(kFloat32));
}

} // namespace
} // namespace kiln::test
