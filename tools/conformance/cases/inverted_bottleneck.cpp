#include "tools/conformance/scene.h"

#include <kiln/ops/inverted_bottleneck.h>

namespace kiln::test {
namespace {

using enum Lying;
using enum Opcode;
using enum Precisions;
using enum Type;
using ops::InvertedBottleneck;

struct Block {
    int64_t wide;
    int64_t window;
    int64_t stride;
    /// Of the projection, if there is one.
    int64_t columns = 0;
    Shape padsBefore{window / 2, window / 2};
    Shape padsAfter{window / 2, window / 2};

    InvertedBottleneck with(Program widening, Program epilogue, Program projection) const {
        return {{{stride, stride}, {1, 1}, padsBefore, padsAfter, wide, std::move(epilogue)},
                std::move(widening),
                columns > 0,
                columns > 0 ? std::move(projection) : Program()};
    }
};

/// The first activation is not 0 at 0, so padding that went through it would show.
auto inFloat(Shape const& image, Block const& block, Lying lying = kChannelsLast) {
    return [=](Scene& s) {
        Values inputs{s.input(image, lying), s.weights({block.wide, toInt(image[1]), 1, 1}),
                      s.weights({block.wide, 1, 1}), s.weights({block.wide, 1, block.window, block.window}),
                      s.weights({block.wide, 1, 1})};
        bool const hasResidual = block.stride == 1 && image[1] == block.columns;
        if (block.columns > 0) {
            inputs.push_back(s.weights({block.columns, block.wide, 1, 1}));
            inputs.push_back(hasResidual ? inputs[0] : s.weights({block.columns, 1, 1}));
        }
        s.test(block.with(chain({kAdd, kSigmoid}), chain({kAdd, kRelu}), chain({kAdd})), inputs);
    };
}

void dynamic(Scene& s) {
    inFloat({s.varying(0, 2, 3), 8, s.varying(1, 6, 11), s.varying(1, 9, 37)}, {24, 3, 2, 10})(s);
}

void operandsOfEachPixel(Scene& s) {
    s.test(Block{20, 3, 1}.with(chain({kAdd}), chain({kMultiply}), {}),
           {s.input({3, 6, 5, 7}), s.weights({20, 6, 1, 1}), s.input({3, 20, 5, 7}), s.weights({20, 1, 3, 3}),
            s.input({3, 1, 1, 7})});
}

/// The padding, and the channels that fill up the last warp, would be infinite.
void reciprocal(Scene& s) {
    s.test(Block{24, 3, 1, 8}.with(chain({kReciprocal}), chain({kReciprocal}), {}),
           {s.input(kFloat32, {1, 8, 4, 5}, {1, 2}), s.weights({24, 8, 1, 1}, kFloat32, {0.1, 0.2}),
            s.weights({24, 1, 3, 3}, kFloat32, {0.1, 0.2}), s.weights({8, 24, 1, 1})});
}

/// Neither reaches the next image, which shares its warps.
void notFinite(Scene& s) {
    std::vector<double> images(size_t{3} * 8 * 7 * 8, 1);
    images[7] = NAN;
    images[size_t{8} * 7 * 8 + 40] = INFINITY;
    s.test(Block{16, 3, 1, 8}.with({}, {}, {}),
           {s.given(floatsOf({3, 8, 7, 8}, images)), s.weights({16, 8, 1, 1}, kFloat32, {0.5, 1}),
            s.weights({16, 1, 3, 3}, kFloat32, {0.5, 1}), s.weights({8, 16, 1, 1}, kFloat32, {0.5, 1})});
}

/// Scales are powers of two, so every step is exact.
Program scaled(double scale, Type type) {
    ProgramBuilder b;
    int32_t const product = b.apply(kMultiply, b.input(0, kFloat32), b.constant(scale, kFloat32));
    int32_t const real = b.apply(kAdd, product, b.constant(3, kFloat32));
    return b.finish(type == kFloat32 ? real : b.cast(b.apply(kRound, real), type));
}

/// `types` are those of the input and of each convolution's result. A float one is multiplied in float.
auto quantized(Shape const& image, Block const& block, std::array<Type, 4> types) {
    return [=](Scene& s) {
        auto const weights = [&](Ints const& shape, Type type) {
            return type == kFloat32 ? s.weights(shape) : s.weights(shape, kInt8, {-128, 127});
        };
        Values inputs{s.input(types[0], image, {types[0] == kUInt8 ? 0.0 : -128.0, types[0] == kUInt8 ? 255.0 : 127.0},
                              kChannelsLast),
                      weights({block.wide, toInt(image[1]), 1, 1}, types[0]),
                      weights({block.wide, 1, block.window, block.window}, types[1])};
        if (block.columns > 0) {
            inputs.push_back(weights({block.columns, block.wide, 1, 1}, types[2]));
        }
        s.test(block.with(scaled(1.0 / 512, types[1]), scaled(1.0 / 256, types[2]), scaled(1.0 / 512, types[3])),
               inputs);
    };
}

CaseTable const kInvertedBottleneck(
    InvertedBottleneck::op(),
    {
        {"residual", inFloat({2, 24, 9, 35}, {72, 3, 1, 24}), kAll},
        {"strided", inFloat({3, 16, 14, 14}, {104, 5, 2}, kLinear)},
        {"small_images", inFloat({5, 80, 7, 7}, {40, 5, 1})},
        {"tall_bands", inFloat({70, 8, 13, 6}, {128, 3, 1})},
        {"uneven_pads", inFloat({1, 10, 6, 40}, {18, 5, 2, 6, {1, 1}, {7, 2}})},
        {"dynamic", dynamic},
        {"operands_of_each_pixel", operandsOfEachPixel},
        {"reciprocal", reciprocal},
        {"not_finite", notFinite},
        {"int8", quantized({2, 24, 9, 35}, {48, 5, 1, 20}, {kInt8, kInt8, kInt8, kInt8}), kFp32},
        {"int8_strided", quantized({3, 48, 9, 14}, {40, 5, 2}, {kInt8, kInt8, kFloat32}), kFp32},
        {"int8_small_images", quantized({5, 20, 7, 7}, {32, 5, 1}, {kInt8, kUInt8, kInt8}), kFp32},
        {"uint8", quantized({2, 16, 8, 37}, {96, 3, 2, 24}, {kUInt8, kUInt8, kUInt8, kFloat32}), kFp32},
        {"int8_then_float", quantized({2, 72, 6, 13}, {32, 3, 1}, {kInt8, kFloat32, kFloat32}), kFp32},
    });

} // namespace
} // namespace kiln::test
