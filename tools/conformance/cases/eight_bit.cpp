// What 8-bit builds need besides their products: rounding in other kernels, and calibration's histogram.
#include "tools/conformance/scene.h"

#include <kiln/abi/magnitudes.h>
#include <kiln/ops/matmul.h>
#include <kiln/ops/movement.h>
#include <kiln/ops/pointwise.h>
#include <kiln/ops/quantized_attention.h>
#include <kiln/ops/reduction.h>

#include <numbers>

namespace kiln::test {
namespace {

using enum Opcode;
using enum Precisions;

struct Histogram {
    KILN_EMPTY_SCHEMA(kHistogramOp)
};

struct CompactHistogram {
    KILN_EMPTY_SCHEMA(kCompactHistogramOp)
};

/// Input 0 times `factor`, rounded to `type`.
Program rounding(Type type, double factor, Type from = Type::kFloat32) {
    ProgramBuilder builder;
    int32_t const real = builder.cast(builder.input(0, from), Type::kFloat32);
    int32_t const scaled = builder.apply(kMultiply, real, builder.constant(factor, Type::kFloat32));
    return builder.finish(builder.cast(isFloat(type) ? scaled : builder.apply(kRound, scaled), type));
}

/// Every quarter from -300 to 300, and then what saturates or is no number.
auto roundsQuarters(Type type, int64_t extra) {
    return [=](Scene& s) {
        std::vector<double> numbers{NAN, INFINITY, -INFINITY, 1e30, -1e30, 448, 465, 0.001};
        for (int64_t quarter = -1200; quarter < 1200 + extra; ++quarter) {
            numbers.push_back(static_cast<double>(quarter) / 4);
        }
        s.test(ops::Pointwise{rounding(type, 1)}, {s.given(floatsOf({std::ssize(numbers)}, numbers))});
    };
}

/// A compiler may join these to the conversion.
void clampsToUnsigned(Scene& s) {
    for (Opcode const clamp : {kRelu, kMax}) {
        for (bool const rounds : {true, false}) {
            ProgramBuilder b;
            int32_t const x = b.input(0, Type::kFloat32);
            int32_t const real = clamp == kRelu ? b.apply(kRelu, x) : b.apply(kMax, x, b.constant(0, Type::kFloat32));
            s.test(ops::Pointwise{b.finish(b.cast(rounds ? b.apply(kRound, real) : real, Type::kUInt8))},
                   {s.input(Type::kFloat32, {512}, {-300, 300})});
        }
    }
}

CaseTable const kRounding(ops::Pointwise::op(),
                          {
                              {"rounds_to_int8", roundsQuarters(Type::kInt8, 3), kFp32},
                              {"rounds_to_uint8", roundsQuarters(Type::kUInt8, 0), kFp32},
                              {"rounds_to_float8", roundsQuarters(Type::kFloat8, 1), kFp32},
                              {"clamps_to_uint8", clampsToUnsigned, kFp32},
                              {"rescales_bytes",
                               [](Scene& s) {
                                   s.test(ops::Pointwise{rounding(Type::kUInt8, 1.5, Type::kInt8)},
                                          {s.input(Type::kInt8, {7, 300}, {-128, 127}, Lying::kMisaligned)});
                                   s.test(ops::Pointwise{rounding(Type::kInt8, -0.75, Type::kUInt8)},
                                          {s.input(Type::kUInt8, {2048}, {0, 255})});
                               },
                               kFp32},
                          });

/// All keys have the same small whole values, so no error of the sums can change how the result rounds.
auto roundedAttention(Type type, int64_t valueSize) {
    return [=](Scene& s) {
        std::vector<double> numbers(3 * valueSize);
        for (size_t index = 0; index < numbers.size(); ++index) {
            numbers[index] = static_cast<double>(index % 15) - 7;
        }
        Value const row = s.given(floatsOf({3, valueSize}, numbers));
        Value const values = s.staged(ops::expand(s.graph(), row, {2, 70, 3, valueSize}));
        s.test(ops::Attention{.epilogue = rounding(type, 2)},
               {s.input({2, 70, 3, 64}), s.input({2, 70, 3, 64}), values});
    };
}

CaseTable const kAttention(ops::Attention::op(), {
                                                     {"rounded_to_float8", roundedAttention(Type::kFloat8, 64)},
                                                     {"odd_rounded_to_int8", roundedAttention(Type::kInt8, 13)},
                                                 });

/// [batch, tokens, heads, size] of whole numbers up to `largest`, as float8.
Value wholeFloat8(Scene& s, Shape const& shape, double largest) {
    return ops::cast(s.graph(), s.input(Type::kInt8, shape, {-largest, largest}), Type::kFloat8);
}

/// With whole scores, every weight is a power of two, so that it does not matter whether a kernel rounds it. The result
/// is float16, whose tolerance covers the short sums of tensor cores.
ops::QuantizedAttention inPowersOfTwo(bool causal = false) {
    ProgramBuilder builder;
    int32_t const halved =
        builder.apply(Opcode::kMultiply, builder.input(0, Type::kFloat32), builder.constant(0.5, Type::kFloat32));
    return {{.scale = std::numbers::ln2,
             .causal = causal,
             .epilogue = builder.finish(builder.cast(halved, Type::kFloat16))}};
}

auto float8Attention(Shape const& queries, Shape const& values, bool causal = false) {
    return [=](Scene& s) {
        s.test(inPowersOfTwo(causal),
               {wholeFloat8(s, queries, 1), wholeFloat8(s, {values[0], values[1], values[2], queries[3]}, 1),
                wholeFloat8(s, values, 8)});
    };
}

void packedFloat8Attention(Scene& s) {
    Dim const length = s.varying(1, 70, 260);
    Value const packed = wholeFloat8(s, {2, length, 6, 32}, 1);
    s.test(inPowersOfTwo(), {ops::slice(s.graph(), packed, 2, 0, 2), ops::slice(s.graph(), packed, 2, 2, 2),
                             ops::slice(s.graph(), packed, 2, 4, 2)});
}

void windowedFloat8Attention(Scene& s) {
    constexpr int64_t kLength = 420;
    std::vector<double> mask;
    for (int64_t index = 0; index < kLength * kLength; ++index) {
        mask.push_back(std::abs(index / kLength - index % kLength) > 40 ? -1e9 : 0);
    }
    Value const tokens = wholeFloat8(s, {2, kLength, 1, 16}, 1);
    s.test(inPowersOfTwo(),
           {tokens, wholeFloat8(s, tokens.shape(), 1), tokens, s.given(floatsOf({1, 1, kLength, kLength}, mask))});
}

/// In one sum of the tensor cores, the later terms would lose their last bits.
void evenFloat8Attention(Scene& s) {
    Shape const keys{1, 9000, 1, 16};
    Value const values = s.input(Type::kFloat32, keys, {1.24, 1.26});
    s.test(inPowersOfTwo(),
           {wholeFloat8(s, {1, 3, 1, 16}, 0), wholeFloat8(s, keys, 1), ops::cast(s.graph(), values, Type::kFloat8)});
}

CaseTable const
    kQuantizedAttention(ops::QuantizedAttention::op(),
                        {
                            {"heads_of_128", float8Attention({1, 200, 2, 128}, {1, 450, 1, 128})},
                            {"causal", float8Attention({2, 330, 2, 64}, {2, 330, 2, 64}, true), kFp32},
                            {"odd_heads", float8Attention({1, 19, 3, 80}, {1, 45, 3, 48}), kFp32},
                            {"wide_heads", float8Attention({1, 70, 1, 256}, {1, 140, 1, 256}), kFp32},
                            {"more_jobs_than_blocks", float8Attention({9, 200, 17, 16}, {9, 70, 1, 16}), kFp32},
                            {"dynamic_packed", packedFloat8Attention, kFp32},
                            {"window", windowedFloat8Attention, kFp32},
                            {"many_keys", float8Attention({1, 20, 1, 128}, {1, 2300, 1, 128}), kFp32},
                            {"many_equal_weights", evenFloat8Attention, kFp32},
                        });

CaseTable const kNormalize(ops::Normalize::op(),
                           {
                               {"twin",
                                [](Scene& s) {
                                    ops::Normalize const norm{
                                        1, 1e-5, true, chain({kAdd}), true, chain({kMultiply}), chain({kTanh})};
                                    s.test(norm, {s.input({37, 768}), s.input({37, 768}), s.weights({768})});
                                }},
                           });

auto histogram(std::function<Value(Scene&)> const& watched) {
    return [=](Scene& s) {
        Value const weight = s.input(Type::kInt64, {}, {1, 9});
        s.test(Histogram(), {watched(s), weight, s.input(Type::kInt64, {kHistogramBins + 1}, {0, 1e9})});
    };
}

CaseTable const kHistogram(
    Histogram::op(),
    {
        {"many", histogram([](Scene& s) { return s.input({3, 40, 61, 47}, Lying::kChannelsLast); }), kFp32},
        {"special", histogram([](Scene& s) { return s.given(floatsOf({6}, {0, -0.0, 1e-44, -3e38, INFINITY, 0})); }),
         kFp32},
        {"dynamic", histogram([](Scene& s) { return s.input(Type::kFloat16, {s.varying(0, 5, 90), 33}); }), kFp32},
    });

CaseTable const kCompactHistogram(CompactHistogram::op(),
                                  {{"rising",
                                    [](Scene& s) {
                                        // The state's peak is that of a number from 1/8 to 1/2, so its bins move.
                                        Value const state =
                                            s.input(Type::kInt64, {kCompactLength}, {0x3e000000, 0x3f000000});
                                        s.test(CompactHistogram(),
                                               {s.input({3, 40, 61}), s.input(Type::kInt64, {}, {1, 9}), state});
                                    },
                                    kFp32}});

} // namespace
} // namespace kiln::test
