#include "tools/conformance/scene.h"

#include <kiln/ops/quantized.h>

namespace kiln::test {
namespace {

using enum Opcode;
using enum Precisions;
using enum Type;
using ops::QuantizedConv;
using ops::QuantizedMatMul;

Bounds boundsOf(Type type) {
    return type == kInt8 ? Bounds{-128, 127} : type == kUInt8 ? Bounds{0, 255} : Bounds{-2, 2};
}

Values operands(Scene& s, Type type, Shape const& left, Ints const& right, Lying lying = Lying::kLinear) {
    Type const weights = type == kUInt8 ? kInt8 : type;
    return {s.input(type, left, boundsOf(type), lying), s.weights(right, weights, boundsOf(weights))};
}

/// relu(sum * scale + bias + residual / 2), in the type of the input. Scales are powers of two, so every step is exact.
template <typename Schema>
void testRequantized(Scene& s, Schema schema, Values inputs, Ints const& channelShape, Lying lying) {
    Shape const shape = s.graph().add(schema, inputs).shape();
    Type const type = inputs[0].type();
    std::vector<double> scales;
    std::vector<double> biases;
    for (int channel = 0; channel < channelShape[0]; ++channel) {
        scales.push_back(std::ldexp(1, -9 - channel % 3));
        biases.push_back(channel % 37 * 0.25);
    }
    inputs.insert(inputs.end(), {s.given(floatsOf(channelShape, scales)), s.given(floatsOf(channelShape, biases)),
                                 s.input(type, shape, boundsOf(type), lying)});
    ProgramBuilder b;
    int32_t const scaled = b.apply(kMultiply, b.input(0, kFloat32), b.input(1, kFloat32));
    int32_t const residual = b.apply(kMultiply, b.cast(b.input(3, type), kFloat32), b.constant(0.5, kFloat32));
    int32_t const sum = b.apply(kAdd, b.apply(kAdd, scaled, b.input(2, kFloat32)), residual);
    schema.epilogue = b.finish(b.cast(b.apply(kRound, b.apply(kRelu, sum)), type));
    s.test(schema, inputs);
}

auto requantizedProduct(Type type, int64_t rows, int64_t depth, int64_t columns) {
    return [=](Scene& s) {
        testRequantized(s, QuantizedMatMul{}, operands(s, type, {rows, depth}, {depth, columns}), {columns},
                        Lying::kLinear);
    };
}

auto sums(Type type, int64_t rows, int64_t depth, int64_t columns) {
    return [=](Scene& s) { s.test(QuantizedMatMul{}, operands(s, type, {rows, depth}, {depth, columns})); };
}

/// Tensor cores sum FP8 products with about the precision of FP16, so the result is given in that.
auto float8Sums(int64_t rows, int64_t depth, int64_t columns) {
    return [=](Scene& s) {
        ProgramBuilder b;
        s.test(QuantizedMatMul{{b.finish(b.cast(b.input(0, kFloat32), kFloat16))}},
               operands(s, kFloat8, {rows, depth}, {depth, columns}));
    };
}

/// As in a calibrated tensor, few bytes are outside 0 to 127.
void productOfFewTopBits(Scene& s) {
    s.test(QuantizedMatMul{}, {s.input(kInt8, {3, 10, 77}, {-3, 127}), s.weights({77, 40}, kInt8, boundsOf(kInt8))});
}

CaseTable const kMatMul(QuantizedMatMul::op(), {
                                                   {"int8_sums", sums(kInt8, 70, 272, 40), kFp32},
                                                   {"uint8_odd", sums(kUInt8, 9, 37, 21), kFp32},
                                                   {"few_top_bits", productOfFewTopBits, kFp32},
                                                   {"requantized", requantizedProduct(kInt8, 150, 64, 144), kFp32},
                                                   {"float8", float8Sums(70, 208, 72), kFp32},
                                                   {"float8_deep", float8Sums(20, 3072, 32), kFp32},
                                               });

auto requantizedConv(Shape const& image, Ints const& weights, int64_t stride, int64_t pad, Type type = kInt8) {
    return [=](Scene& s) {
        QuantizedConv const conv{{{stride, stride}, {1, 1}, {pad, pad}, {pad, pad}}};
        testRequantized(s, conv, operands(s, type, image, weights, Lying::kChannelsLast), {weights[0], 1, 1},
                        Lying::kChannelsLast);
    };
}

void convOfFewTopBits(Scene& s) {
    s.test(QuantizedConv{{{2, 1}, {1, 2}, {1, 2}, {0, 1}}},
           {s.input(kUInt8, {2, 20, 9, 11}, {0, 130}, Lying::kChannelsLast),
            s.weights({24, 20, 3, 2}, kInt8, boundsOf(kInt8))});
}

CaseTable const kConv(QuantizedConv::op(),
                      {
                          {"one_by_one", requantizedConv({2, 128, 7, 9}, {64, 128, 1, 1}, 1, 0), kFp32},
                          {"three_by_three", requantizedConv({2, 64, 9, 11}, {80, 64, 3, 3}, 1, 1), kFp32},
                          {"unsigned", requantizedConv({2, 64, 9, 11}, {64, 64, 3, 3}, 1, 1, kUInt8), kFp32},
                          {"few_top_bits", convOfFewTopBits, kFp32},
                          {"strided_narrow", requantizedConv({1, 16, 15, 12}, {24, 16, 3, 3}, 2, 1), kFp32},
                      });

} // namespace
} // namespace kiln::test
