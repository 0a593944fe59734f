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

/// Pairs of these products would saturate 16 bits.
void productOfExtremes(Scene& s) {
    s.test(QuantizedMatMul{},
           {s.input(kUInt8, {3, s.varying(0, 10, 60), 77}, {254, 255}), s.weights({77, 40}, kInt8, {-128, -127})});
}

/// With these weights, some pairs of products would saturate 16 bits, and others leave room for more.
auto nearSaturation(Type type, Bounds inputs, int64_t depth) {
    return [=](Scene& s) {
        s.test(QuantizedMatMul{}, {s.input(type, {14, depth}, inputs), s.weights({depth, 43}, kInt8, {-68, 68})});
    };
}

/// The exact sums less a zero point's share, as ONNX's MatMulInteger gives them. With `scales`, times a number that
/// the run brings.
auto integerProduct(bool scales) {
    return [=](Scene& s) {
        Values inputs = operands(s, kUInt8, {19, 1100}, {1100, 300});
        inputs.insert(inputs.end(),
                      {s.input(kUInt8, {}, {100, 150}), s.weights({300}, kInt32, {-9999, 9999}), s.input({})});
        ProgramBuilder b;
        int32_t const share = b.apply(kMultiply, b.cast(b.input(1, kUInt8), kInt32), b.input(2, kInt32));
        int32_t const exact = b.apply(kSubtract, b.cast(b.input(0, kFloat32), kInt32), share);
        s.test(QuantizedMatMul{{b.finish(scales ? b.apply(kMultiply, b.cast(exact, kFloat32), b.input(3, kFloat32))
                                                : exact)}},
               inputs);
    };
}

/// Its epilogue has an operand for each row, and ends in bytes.
void productWithRowOperand(Scene& s) {
    Values inputs = operands(s, kInt8, {2, 13, 48}, {48, 75});
    inputs.push_back(s.input(kInt32, {13, 1}, {-50, 50}));
    ProgramBuilder b;
    int32_t const scaled = b.apply(kMultiply, b.input(0, kFloat32), b.constant(1.0 / 512, kFloat32));
    int32_t const moved = b.apply(kAdd, b.apply(kAbs, scaled), b.cast(b.input(1, kInt32), kFloat32));
    s.test(QuantizedMatMul{{b.finish(b.cast(moved, kUInt8))}}, inputs);
}

CaseTable const kMatMul(QuantizedMatMul::op(),
                        {
                            {"int8_sums", sums(kInt8, 70, 272, 40), kFp32},
                            {"uint8_odd", sums(kUInt8, 9, 37, 21), kFp32},
                            {"extremes", productOfExtremes, kFp32},
                            {"near_saturation", nearSaturation(kUInt8, {254, 255}, 1101), kFp32},
                            {"signed_near_saturation", nearSaturation(kInt8, {-128, 127}, 144), kFp32},
                            {"integers", integerProduct(false), kFp32},
                            {"scaled_by_the_run", integerProduct(true), kFp32},
                            {"row_operand", productWithRowOperand, kFp32},
                            {"requantized", requantizedProduct(kInt8, 150, 64, 144), kFp32},
                            {"float8", float8Sums(70, 208, 72), kFp32},
                            {"float8_deep", float8Sums(20, 3072, 32), kFp32},
                        });

auto requantizedConv(Shape const& image, Ints const& weights, int64_t stride, int64_t pad, Type type = kInt8) {
    return [=](Scene& s) {
        QuantizedConv const conv{{{stride, stride}, {1, 1}, {pad, pad}, {pad, pad}, toInt(image[1]) / weights[1]}};
        testRequantized(s, conv, operands(s, type, image, weights, Lying::kChannelsLast), {weights[0], 1, 1},
                        Lying::kChannelsLast);
    };
}

void dilatedConv(Scene& s) {
    s.test(QuantizedConv{{{2, 1}, {1, 2}, {1, 2}, {0, 1}}},
           {s.input(kUInt8, {2, 20, 9, 11}, {0, 255}, Lying::kChannelsLast),
            s.weights({24, 20, 3, 2}, kInt8, boundsOf(kInt8))});
}

/// The exact sums, over a window of any rank, for a batch and a last axis that change.
auto depthwiseSums(Type type, Ints const& window, int64_t stride, int64_t dilation, Lying lying) {
    return [=](Scene& s) {
        constexpr int64_t kChannels = 48;
        size_t const axes = window.size();
        Shape image{s.varying(0, 2, 3), kChannels};
        image.resize(axes + 1, 8);
        image.push_back(s.varying(8, 13, 21));
        Ints weights{kChannels, 1};
        weights.insert(weights.end(), window.begin(), window.end());
        QuantizedConv const conv{{Ints(axes, stride), Ints(axes, dilation), Shape(axes, 2), Shape(axes, 1), kChannels}};
        s.test(conv, operands(s, type, image, weights, lying));
    };
}

CaseTable const kConv(QuantizedConv::op(),
                      {
                          {"one_by_one", requantizedConv({2, 128, 7, 9}, {64, 128, 1, 1}, 1, 0), kFp32},
                          {"three_by_three", requantizedConv({2, 64, 9, 11}, {80, 64, 3, 3}, 1, 1), kFp32},
                          {"unsigned", requantizedConv({2, 64, 9, 11}, {64, 64, 3, 3}, 1, 1, kUInt8), kFp32},
                          {"dilated", dilatedConv, kFp32},
                          {"three_channels", requantizedConv({1, 3, 21, 18}, {20, 3, 3, 3}, 2, 1, kUInt8), kFp32},
                          {"grouped", requantizedConv({2, 24, 6, 7}, {30, 8, 3, 3}, 1, 1), kFp32},
                          {"groups_of_48", requantizedConv({2, 96, 6, 7}, {80, 48, 3, 3}, 1, 1), kFp32},
                          {"depthwise", requantizedConv({2, 43, 9, 14}, {43, 1, 3, 3}, 1, 1), kFp32},
                          {"depthwise_strided", requantizedConv({1, 96, 30, 17}, {96, 1, 5, 5}, 2, 2, kUInt8), kFp32},
                          {"depthwise_in_words", requantizedConv({2, 40, 9, 14}, {40, 1, 3, 3}, 1, 1), kFp32},
                          {"depthwise_wide", depthwiseSums(kInt8, {7, 7}, 1, 1, Lying::kChannelsLast), kFp32},
                          {"depthwise_signal", depthwiseSums(kInt8, {4}, 1, 2, Lying::kLinear), kFp32},
                          {"depthwise_volume", depthwiseSums(kUInt8, {5, 2, 3}, 2, 1, Lying::kChannelsLast), kFp32},
                          {"strided_narrow", requantizedConv({1, 16, 15, 12}, {24, 16, 3, 3}, 2, 1), kFp32},
                      });

} // namespace
} // namespace kiln::test
