// The pointwise, reduction and matmul families.
#include "tests/ops/single_node.h"

#include <kiln/ops/matmul.h>
#include <kiln/ops/pointwise.h>
#include <kiln/ops/reduction.h>

namespace kiln::test {
namespace {

using enum Opcode;
using enum Type;
using ops::Reduce;
using ops::Reduction;

HostTensor computed(Opcode opcode, HostTensors const& inputs) {
    return outputOf(ops::Pointwise{programOf(opcode, inputs[0].type)}, inputs);
}

HostTensor castTo(Type type, HostTensor const& input) {
    ProgramBuilder builder;
    return outputOf(ops::Pointwise{builder.finish(builder.cast(builder.input(0, input.type), type))}, {input});
}

TEST(Pointwise, Functions) {
    std::map<Opcode, double> const atOneHalf{
        {kSqrt, 0.7071068}, {kReciprocal, 2},      {kExp, 1.648721},      {kLog, -0.6931472},
        {kSin, 0.4794255},  {kCos, 0.8775826},     {kTan, 0.5463025},     {kAsin, 0.5235988},
        {kAcos, 1.047198},  {kAtan, 0.4636476},    {kSinh, 0.5210953},    {kCosh, 1.127626},
        {kTanh, 0.4621172}, {kAsinh, 0.4812118},   {kAtanh, 0.5493061},   {kErf, 0.5204999},
        {kGelu, 0.3457312}, {kGeluTanh, 0.345714}, {kSoftplus, 0.974077}, {kSigmoid, 0.6224593},
        {kAcosh, NAN},      {kNegate, -0.5},       {kFloor, 0},           {kCeil, 1}};
    for (auto const& [opcode, expected] : atOneHalf) {
        SCOPED_TRACE(toText(opcode));
        expectEqual(computed(opcode, {floatsOf({}, {0.5})}), floatsOf({}, {expected}));
    }
}

TEST(Pointwise, FloatingEdges) {
    HostTensor const x = floatsOf({5}, {-2.5, 1.5, NAN, 1000, -INFINITY});
    expectEqual(computed(kRound, {x}), floatsOf({5}, {-2, 2, NAN, 1000, -INFINITY}));
    expectEqual(computed(kRelu, {x}), floatsOf({5}, {0, 1.5, NAN, 1000, 0}));
    expectEqual(computed(kSign, {x}), floatsOf({5}, {-1, 1, NAN, 1, -1}));
    expectEqual(computed(kSoftplus, {floatsOf({2}, {1000, -1000})}), floatsOf({2}, {1000, 0}));
    expectEqual(computed(kIsInf, {x}), integersOf(kBool, {5}, {0, 0, 0, 0, 1}));
    expectEqual(computed(kMin, {floatsOf({}, {1}), x}), floatsOf({5}, {-2.5, 1, NAN, 1, -INFINITY}));
    expectEqual(computed(kMax, {x, floatsOf({}, {1})}), floatsOf({5}, {1, 1.5, NAN, 1000, 1}));
    expectEqual(computed(kLessEqual, {x, floatsOf({}, {1.5})}), integersOf(kBool, {5}, {1, 1, 0, 0, 1}));
    expectEqual(computed(kModulo, {x, floatsOf({}, {-2})}), floatsOf({5}, {-0.5, -0.5, NAN, 0, NAN}));
}

TEST(Pointwise, IntegerEdges) {
    HostTensors const pairs{int64s({5}, {-7, 7, 7, INT64_MIN, (int64_t{1} << 60) + 1}), int64s({5}, {2, -2, 0, -1, 2})};
    expectEqual(computed(kDivide, pairs), int64s({5}, {-3, -3, 0, INT64_MIN, int64_t{1} << 59}));
    expectEqual(computed(kRemainder, pairs), int64s({5}, {-1, 1, 0, 0, 1}));
    expectEqual(computed(kModulo, pairs), int64s({5}, {1, -1, 0, 0, 1}));
    expectEqual(computed(kPower, {int64s({4}, {3, 2, -1, 0}), int64s({4}, {39, -1, -3, 0})}),
                int64s({4}, {4052555153018976267, 0, -1, 1}));
    HostTensors const bytes{integersOf(kInt8, {4}, {100, -128, -8, 3}), integersOf(kInt8, {4}, {100, 1, 8, -1})};
    expectEqual(computed(kAdd, bytes), integersOf(kInt8, {4}, {-56, -127, 0, 2}));
    expectEqual(computed(kShiftLeft, bytes), integersOf(kInt8, {4}, {0, 0, 0, 0}));
    expectEqual(computed(kShiftRight, bytes), integersOf(kInt8, {4}, {0, -64, -1, 0}));
    expectEqual(computed(kNot, {integersOf(kUInt8, {2}, {0, 5})}), integersOf(kUInt8, {2}, {255, 250}));
    expectEqual(computed(kNot, {integersOf(kBool, {2}, {0, 1})}), integersOf(kBool, {2}, {1, 0}));
}

TEST(Pointwise, Casts) {
    HostTensor const x = floatsOf({5}, {-2.9, 0.4, 300, -1e30, NAN});
    expectEqual(castTo(kInt8, x), integersOf(kInt8, {5}, {-2, 0, 127, -128, 0}));
    expectEqual(castTo(kInt64, x), int64s({5}, {-2, 0, 300, INT64_MIN, 0}));
    expectEqual(castTo(kBool, x), integersOf(kBool, {5}, {1, 1, 1, 1, 1}));
    expectEqual(castTo(kUInt8, int64s({2}, {257, -1})), integersOf(kUInt8, {2}, {1, 255}));
    expectEqual(castTo(kBool, int64s({2}, {256, 0})), integersOf(kBool, {2}, {1, 0}));
    // Just above a tie of float16, which a detour through float32 would turn into the tie.
    expectEqual(castTo(kFloat16, tensorOf(kFloat64, {}, {2049 + 1e-9})), tensorOf(kFloat16, {}, {2050}));
}

TEST(Pointwise, BroadcastsAcrossBlocks) {
    HostTensor const sums = computed(kAdd, {floatsOf({2, 1}, {0, 700}), ramp({700})});
    EXPECT_EQ(sums.shape, (Ints{2, 700}));
    EXPECT_EQ(sums.bytes, ramp({1400}).bytes);
    EXPECT_EQ(computed(kAdd, {ramp({3, 0}), ramp({1})}).shape, (Ints{3, 0}));
}

TEST(Pointwise, RefusesDamagedPrograms) {
    HostTensors const inputs{ramp({2}), ramp({2})};
    auto const damaged = [](size_t number, std::function<void(Instruction&)> const& change) {
        Program program = programOf(kAdd);
        change(program[number]);
        return ops::Pointwise{program};
    };
    expectRefusal("is empty", ops::Pointwise{}, inputs);
    expectRefusal("is unknown", damaged(2, [](Instruction& add) { add.opcode = static_cast<Opcode>(99); }), inputs);
    expectRefusal("operand is 2", damaged(2, [](Instruction& add) { add.operands[1] = 2; }), inputs);
    expectRefusal("type is 10", damaged(0, [](Instruction& x) { x.type = static_cast<Type>(10); }), inputs);
    expectRefusal("cannot give int32", damaged(2, [](Instruction& add) { add.type = kInt32; }), inputs);
    expectRefusal("not defined for float32", damaged(2, [](Instruction& add) { add.opcode = kXor; }), inputs);
    expectRefusal("reads input -1", damaged(0, [](Instruction& x) { x.integer = -1; }), inputs);
    expectRefusal("but that is int64", ops::Pointwise{programOf(kAdd)}, {ramp({2}), int64s({}, {1})});
    expectRefusal("do not broadcast", ops::Pointwise{programOf(kAdd)}, {ramp({2}), ramp({3})});
}

TEST(Quantization, RoundsToEvenAndSaturates) {
    expectEqual(outputOf(ops::Quantize{},
                         {floatsOf({5}, {1, 3, -5, 1000, -1000}), floatsOf({}, {2}), integersOf(kUInt8, {}, {129})}),
                integersOf(kUInt8, {5}, {129, 131, 127, 255, 0}));
    // The second quotient is 101.496 in float32, but 101.5 in float16.
    expectEqual(outputOf(ops::Quantize{}, {tensorOf(kFloat16, {2}, {1001, 1011}), tensorOf(kFloat16, {}, {9.9609375}),
                                           integersOf(kInt8, {}, {0})}),
                integersOf(kInt8, {2}, {100, 102}));
    expectEqual(outputOf(ops::Quantize{}, {floatsOf({2}, {0.75, 1e5}), floatsOf({}, {2}), tensorOf(kFloat8, {}, {0})}),
                tensorOf(kFloat8, {2}, {0.375, 448}));
    expectEqual(outputOf(ops::Dequantize{}, {integersOf(kInt8, {2, 2}, {-128, 127, 0, 1}), floatsOf({2, 1}, {0.5, 2}),
                                             integersOf(kInt8, {2, 1}, {127, 1})}),
                floatsOf({2, 2}, {-127.5, 0, -2, 0}));
    expectRefusal("does not broadcast to [2]", ops::Quantize{}, {ramp({2}), ramp({2, 1}), integersOf(kInt8, {}, {0})});
}

TEST(Reduce, Totals) {
    expectEqual(outputOf(Reduce{Reduction::kSum, {0, 2}}, {ramp({2, 3, 2})}), floatsOf({1, 3, 1}, {14, 22, 30}));
    expectEqual(outputOf(Reduce{Reduction::kMean, {1}}, {int64s({2, 2}, {1, 2, -1, -2})}), int64s({2, 1}, {1, -1}));
    expectEqual(outputOf(Reduce{Reduction::kProduct, {0}}, {pattern({2, 2})}), floatsOf({1, 2}, {10, 10}));
    expectEqual(outputOf(Reduce{Reduction::kMin, {1}}, {floatsOf({2, 2}, {NAN, 1, 3, 2})}), floatsOf({2, 1}, {NAN, 2}));
    expectEqual(outputOf(Reduce{Reduction::kSum, {0}}, {floatsOf({3}, {1e9, 1, -1e9})}), floatsOf({1}, {1}));
    expectRefusal("must rise", Reduce{Reduction::kSum, {1, 1}}, {ramp({2, 2})});
    expectRefusal("axis 2 is out of range", Reduce{Reduction::kSum, {2}}, {ramp({2, 2})});
    expectRefusal("'kind' is 9", Reduce{static_cast<Reduction>(9), {0}}, {ramp({2})});
}

TEST(Reduce, EmptySets) {
    expectEqual(outputOf(Reduce{Reduction::kMean, {0}}, {ramp({0})}), floatsOf({1}, {NAN}));
    expectEqual(outputOf(Reduce{Reduction::kMax, {0}}, {ramp({0})}), floatsOf({1}, {-INFINITY}));
    expectEqual(outputOf(Reduce{Reduction::kMin, {0}}, {integersOf(kInt8, {0}, {})}), integersOf(kInt8, {1}, {127}));
}

TEST(Reduce, Positions) {
    HostTensor const x = floatsOf({2, 4}, {3, 1, 3, 1, 0, NAN, 9, NAN});
    expectEqual(outputOf(Reduce{Reduction::kArgMax, {1}}, {x}), int64s({2, 1}, {0, 1}));
    expectEqual(outputOf(Reduce{Reduction::kArgMin, {1}, true}, {x}), int64s({2, 1}, {3, 3}));
}

TEST(Scan, Directions) {
    expectEqual(outputOf(ops::Scan{Reduction::kSum, 0}, {ramp({3, 2})}), floatsOf({3, 2}, {0, 1, 2, 4, 6, 9}));
    expectEqual(outputOf(ops::Scan{Reduction::kProduct, 0, true, true}, {int64s({3}, {2, 3, 4})}),
                int64s({3}, {12, 4, 1}));
}

TEST(Softmax, Values) {
    expectEqual(outputOf(ops::Softmax{0}, {pattern({3, 2})}),
                floatsOf({3, 2}, {0.002355633, 0.04741072, 0.04731416, 0.9522698, 0.9503302, 0.0003194509}));
    expectEqual(outputOf(ops::Softmax{1, true}, {pattern({3, 2})}),
                floatsOf({3, 2}, {-7.000911, -0.0009114665, -7.000911, -0.0009114665, -0.01814993, -4.01815}));
    expectEqual(outputOf(ops::Softmax{1}, {floatsOf({2, 2}, {-INFINITY, -INFINITY, 1e30, 1e30})}),
                floatsOf({2, 2}, {NAN, NAN, 0.5, 0.5}));
}

TEST(Normalize, Values) {
    expectEqual(outputOf(ops::Normalize{1, 0.5}, {pattern({2, 3})}),
                floatsOf({2, 3}, {-1.128665, 1.241532, -0.1128665, 1.197011, 0, -1.197011}));
    expectEqual(outputOf(ops::Normalize{1, 0.5, false}, {pattern({2, 3})}),
                floatsOf({2, 3}, {-1.47442, 0.5897678, -0.5897678, 1.433455, 0.2866911, -0.8600733}));
    HostTensors const fused = outputsOf(ops::Normalize{1, 0, true, programOf(kAdd), true, programOf(kMultiply)},
                                        {floatsOf({2, 1}, {10, 20}), floatsOf({2}, {1, 5}), floatsOf({2}, {2, 3})});
    expectEqual(fused.at(0), floatsOf({2, 2}, {-2, 3, -2, 3}));
    expectEqual(fused.at(1), floatsOf({2, 2}, {11, 15, 21, 25}));
}

TEST(MatMul, Values) {
    expectEqual(outputOf(ops::MatMul{}, {pattern({2, 1, 2, 3}), pattern({2, 3, 1})}),
                floatsOf({2, 2, 2, 1}, {33, -17, -17, 35, -12, -7, 32, 29}));
    expectEqual(outputOf(ops::MatMul{programOf(kAdd)}, {ramp({2, 0}), ramp({0, 2}), ramp({2})}),
                floatsOf({2, 2}, {0, 1, 0, 1}));
    expectRefusal("inner lengths differ", ops::MatMul{}, {ramp({2, 3}), ramp({2, 3})});
    expectRefusal("does not broadcast to [1, 2]", ops::MatMul{programOf(kAdd)},
                  {ramp({1, 2}), ramp({2, 2}), ramp({3, 2})});
}

TEST(MatMul, SpansSeveralBlocks) {
    constexpr int64_t kSide = 400;
    std::vector<double> columnSums;
    for (int64_t column = 0; column < kSide; ++column) {
        int64_t const sum = kSide * (kSide - 1) / 2 * kSide + column * kSide;
        columnSums.push_back(static_cast<double>(sum));
    }
    expectEqual(outputOf(ops::MatMul{}, {floatsOf({1, kSide}, std::vector<double>(kSide, 1)), ramp({kSide, kSide})}),
                floatsOf({1, kSide}, columnSums));
}

TEST(Attention, Values) {
    HostTensors inputs{pattern({1, 2, 4, 2}), pattern({1, 3, 2, 2}), pattern({1, 3, 2, 1})};
    expectEqual(outputOf(ops::Attention{0.1, true}, inputs),
                floatsOf({1, 2, 4, 1}, {-5, -5, 2, 2, -4.940479, -2.390325, 4.700749, 4.772425}));
    inputs.push_back(floatsOf({1, 1, 1, 3}, {-1.25, 0.5, -0.5}));
    expectEqual(
        outputOf(ops::Attention{0.1}, inputs),
        floatsOf({1, 2, 4, 1}, {-1.362333, -0.6067356, 1.010528, 4.581822, -1.094129, -1.988053, 2.836691, 4.816656}));
    expectRefusal("cannot be shared", ops::Attention{}, {ramp({1, 1, 3, 1}), ramp({1, 1, 2, 1}), ramp({1, 1, 2, 1})});
}

TEST(Attention, MaskedRows) {
    auto const masked = [](double mask, bool zeroesNan) {
        return outputOf(ops::Attention{1, false, zeroesNan}, {pattern({1, 1, 1, 1}), pattern({1, 2, 1, 1}),
                                                              ramp({1, 2, 1, 1}), floatsOf({1, 1, 1, 1}, {mask})});
    };
    expectEqual(masked(-INFINITY, false), floatsOf({1, 1, 1, 1}, {NAN}));
    expectEqual(masked(-INFINITY, true), floatsOf({1, 1, 1, 1}, {0}));
    expectEqual(masked(-3.4e38, false), floatsOf({1, 1, 1, 1}, {0.5}));
}

} // namespace
} // namespace kiln::test
