#include "tools/conformance/scene.h"

#include <kiln/ops/checked.h>
#include <kiln/ops/movement.h>

namespace kiln::test {
namespace {

using enum Lying;
using enum Opcode;
using enum Precisions;
using enum Type;
using ops::Pointwise;

HostTensor edgeValues(Type type) {
    if (isFloat(type)) {
        return tensorOf(
            type, {19},
            {0, 1, -1, 0.5, -0.5, 1.5, 2.5, -2.5, 0.3, -0.7, 2, -3, 0.001, 9, -20, 100, INFINITY, -INFINITY, NAN});
    }
    int64_t const top = int64_t{1} << (8 * sizeOf(type) - 2);
    return integersOf(type, {16}, {0, 1, -1, 2, -2, 3, 7, -7, 8, 31, 32, 64, -100, top + 1, top - 1 + top, -top - top});
}

/// Applies each opcode to every pair of edge values. One node does all: its first axis selects the opcode.
auto onEdges(Type type, std::vector<Opcode> const& opcodes) {
    return [=](Scene& s) {
        ProgramBuilder builder;
        int32_t const x = builder.input(0, type);
        int32_t const y = builder.input(1, type);
        int32_t result = x;
        Ints numbers;
        for (Opcode const opcode : opcodes) {
            numbers.push_back(std::ssize(numbers));
            int32_t const isChosen =
                builder.apply(kEqual, builder.input(2, kInt32), builder.integer(numbers.back(), kInt32));
            int32_t const value = builder.cast(builder.apply(opcode, x, operandCount(opcode) == 2 ? y : 0), type);
            result = builder.apply(kSelect, isChosen, value, result);
        }
        HostTensor const row = edgeValues(type);
        HostTensor const column{type, {row.count(), 1}, row.bytes};
        s.test(Pointwise{builder.finish(result)},
               {s.given(column), s.given(row), s.given(integersOf(kInt32, {std::ssize(numbers), 1, 1}, numbers))});
    };
}

auto integerEdges(Type type) {
    return [=](Scene& s) {
        onEdges(type, {kNegate, kAbs, kSign, kNot, kRelu, kAdd, kSubtract, kMultiply, kMin, kMax, kEqual, kLess})(s);
        onEdges(type, {kDivide, kRemainder, kModulo, kPower, kAnd, kOr, kXor, kShiftLeft, kShiftRight, kLessEqual})(s);
    };
}

auto casts(HostTensor const& from, std::vector<Type> const& types) {
    return [=](Scene& s) {
        Value const input = s.given(from);
        for (Type const type : types) {
            s.output(ops::cast(s.graph(), input, type));
        }
    };
}

auto binary(Shape const& left, Shape const& right, Lying leftLying = kLinear, Lying rightLying = kLinear) {
    return [=](Scene& s) {
        s.test(Pointwise{chain({kSubtract, kTanh})}, {s.input(left, leftLying), s.input(right, rightLying)});
    };
}

CaseTable const kPointwise(
    Pointwise::op(),
    {
        {"rounding", onEdges(kFloat32, {kNegate, kAbs, kSign, kFloor, kCeil, kRound, kIsNan, kIsInf, kRelu}), kFp32},
        {"roots_and_logs", onEdges(kFloat32, {kSqrt, kReciprocal, kExp, kLog, kErf, kSigmoid, kSoftplus}), kFp32},
        {"trigonometry", onEdges(kFloat32, {kSin, kCos, kTan, kAsin, kAcos, kAtan}), kFp32},
        {"hyperbolic", onEdges(kFloat32, {kSinh, kCosh, kTanh, kAsinh, kAcosh, kAtanh}), kFp32},
        {"arithmetic", onEdges(kFloat32, {kAdd, kSubtract, kMultiply, kDivide, kRemainder, kModulo, kPower}), kFp32},
        {"order", onEdges(kFloat32, {kMin, kMax, kEqual, kLess, kLessEqual}), kFp32},
        {"float16", onEdges(kFloat16, {kAdd, kDivide, kMax, kLess, kSqrt, kRound, kIsNan}), kFp32},
        {"bfloat16", onEdges(kBFloat16, {kMultiply, kMin, kEqual, kTanh}), kFp32},
        {"float64", onEdges(kFloat64, {kAdd, kDivide, kModulo, kMax, kExp, kErf, kSigmoid, kRound}), kFp32},
        {"int8", integerEdges(kInt8), kFp32},
        {"uint8", integerEdges(kUInt8), kFp32},
        {"int32", integerEdges(kInt32), kFp32},
        {"int64", integerEdges(kInt64), kFp32},
        {"bool", onEdges(kBool, {kNot, kAnd, kOr, kXor, kMin, kMax, kEqual, kLess}), kFp32},
        {"casts_of_floats",
         casts(floatsOf({12}, {0, -0.9, 2.7, -2.7, 200, -200, 7e4, 3e9, -1e19, INFINITY, NAN, 1e-6}),
               {kInt8, kUInt8, kInt32, kInt64, kBool, kFloat16, kBFloat16, kFloat8, kFloat64}),
         kFp32},
        {"casts_of_integers", casts(edgeValues(kInt64), {kInt8, kInt32, kBool, kFloat32}), kFp32},
        {"cast_rounds",
         [](Scene& s) {
             ProgramBuilder builder;
             int32_t const x = builder.input(0, kFloat32);
             int32_t const lost = builder.apply(kSubtract, x, builder.cast(builder.cast(x, kFloat16), kFloat32));
             s.test(Pointwise{builder.finish(lost)}, {s.input({300})});
         },
         kFp32},
        {"activations",
         [](Scene& s) {
             Value const x = s.input(kFloat32, {1031}, {-12, 12});
             for (Opcode const opcode : {kGelu, kGeluTanh, kSigmoid, kTanh, kErf, kSoftplus}) {
                 s.test(Pointwise{chain({opcode})}, {x});
             }
         }},
        {"constant",
         [](Scene& s) {
             ProgramBuilder builder;
             s.test(Pointwise{builder.finish(builder.constant(2.5, kFloat32))}, {s.input({3, 5})});
         },
         kFp32},
        {"scalars", binary({}, {})},
        {"long", binary({3, 33331}, {3, 33331}), kAll},
        {"row_and_column", binary({67, 1}, {40})},
        {"bias_channels_last", binary({2, 24, 5, 7}, {24, 1, 1}, kChannelsLast)},
        {"mixed_layouts", binary({2, 16, 9, 4}, {2, 16, 9, 4}, kLinear, kChannelsLast)},
        {"transposed", binary({45, 70}, {45, 70}, kTransposed, kPitched)},
        {"misaligned", binary({5, 64}, {5, 64}, kMisaligned, kReversed)},
        {"many_axes", binary({2, 1, 3, 1, 2, 1, 5}, {3, 1, 2, 1, 4, 1})},
        {"in_place",
         [](Scene& s) {
             Value const x = s.staged(s.input({7, 129}));
             s.output(s.staged(s.graph().add(Pointwise{chain({kMultiply})}, {x, s.weights({129})})));
         }},
        {"in_place_beside_its_transpose",
         [](Scene& s) {
             Value const x = s.staged(s.input({48, 48}));
             s.output(s.staged(ops::compute(s.graph(), kSubtract, {x, ops::transpose(s.graph(), x, {1, 0})})));
         }},
        {"dynamic", [](Scene& s) { binary({s.varying(0, 3, 9), s.varying(1, 16, 37)}, {1})(s); }},
        {"dynamic_broadcast", [](Scene& s) { binary({s.varying(1, 6, 6), 8}, {6, s.varying(1, 8, 8)})(s); }},
    });

CaseTable const kCheckedPointwise(
    ops::CheckedPointwise::op(),
    {{"division",
      [](Scene& s) {
          ProgramBuilder builder;
          Program const isPositive =
              builder.finish(builder.apply(kLess, builder.integer(0, kInt32), builder.input(1, kInt32)));
          s.test(ops::CheckedPointwise{chain({kDivide}, kInt32), isPositive, "a divisor is not positive", true},
                 {s.input(kInt32, {s.varying(0, 5, 70), 9}, {-99, 99}, kTransposed), s.input(kInt32, {9}, {1, 7})});
      },
      kFp32}});

auto quantized(Type type, Ints const& scaleShape, Bounds zeroPoints) {
    return [=](Scene& s) {
        s.test(ops::Quantize{}, {s.input(kFloat32, {2, 6, 5, 7}, {-8, 8}), s.weights(scaleShape, kFloat32, {0.02, 0.1}),
                                 s.weights(scaleShape, type, zeroPoints)});
    };
}

CaseTable const kQuantize(ops::Quantize::op(),
                          {
                              {"int8", quantized(kInt8, {}, {0, 0}), kFp32},
                              {"uint8_by_channel", quantized(kUInt8, {6, 1, 1}, {100, 150}), kFp32},
                              {"float8", quantized(kFloat8, {}, {0, 0}), kFp32},
                          });

auto dequantized(Type type, Ints const& scaleShape, Bounds bounds) {
    return [=](Scene& s) {
        s.test(ops::Dequantize{}, {s.input(type, {2, 6, 5, 7}, bounds), s.weights(scaleShape, kFloat32, {0.02, 0.1}),
                                   s.weights(scaleShape, type, bounds)});
    };
}

CaseTable const kDequantize(ops::Dequantize::op(), {
                                                       {"int8", dequantized(kInt8, {}, {-128, 127})},
                                                       {"uint8_by_channel", dequantized(kUInt8, {6, 1, 1}, {0, 255})},
                                                       {"int32", dequantized(kInt32, {7}, {-1e5, 1e5}), kFp32},
                                                   });

} // namespace
} // namespace kiln::test
