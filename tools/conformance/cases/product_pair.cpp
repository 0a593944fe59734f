#include "tools/conformance/scene.h"

#include <kiln/ops/pointwise.h>
#include <kiln/ops/product_pair.h>

namespace kiln::test {
namespace {

using enum Lying;
using enum Opcode;
using enum Precisions;
using enum Type;
using ops::ProductPair;

/// The end of a bottleneck with its residual, and the start of the next.
auto bottleneck(Shape const& image, int64_t wide, int64_t narrow, Lying lying = kChannelsLast, Ints const& steps = {}) {
    return [=](Scene& s) {
        Shape sums = image;
        sums[1] = wide;
        s.test(ProductPair{true, chain({kAdd, kAdd, kRelu}), chain({kAdd, kRelu}), true, steps},
               {s.input(image, lying), s.weights({wide, toInt(image[1]), 1, 1}), s.weights({wide, 1, 1}),
                s.input(sums, lying), s.weights({narrow, wide, 1, 1}), s.weights({narrow, 1, 1})});
    };
}

auto mlp(Shape const& rows, int64_t wide) {
    return [=](Scene& s) {
        int64_t const narrow = toInt(rows.back());
        s.test(ProductPair{false, chain({kAdd, kGelu}), chain({kAdd, kAdd})},
               {s.input(rows), s.weights({narrow, wide}), s.weights({wide}), s.weights({wide, narrow}),
                s.weights({narrow}), s.input(rows)});
    };
}

/// The columns that fill up the last chunk would be infinite.
void reciprocal(Scene& s) {
    s.test(ProductPair{.epilogue = chain({kReciprocal})},
           {s.input(kFloat32, {70, 16}, {1, 2}), s.weights({16, 72}, kFloat32, {0.1, 0.2}), s.weights({72, 21})});
}

void notFinite(Scene& s) {
    std::vector<double> rows(size_t{20} * 16, 1);
    rows[17] = NAN;
    rows[100] = INFINITY;
    s.test(ProductPair{}, {s.given(floatsOf({20, 16}, rows)), s.weights({16, 40}, kFloat32, {0.5, 1}),
                           s.weights({40, 8}, kFloat32, {0.5, 1})});
}

/// Both results are bytes. Scales are powers of two, so every step is exact.
auto requantized(Type type, int64_t narrow, int64_t wide) {
    return [=](Scene& s) {
        auto const scaled = [](ProgramBuilder& b) {
            return b.apply(kMultiply, b.input(0, kFloat32), b.constant(1.0 / 1024, kFloat32));
        };
        auto const rounded = [](ProgramBuilder& b, int32_t real, Type to) {
            return b.finish(b.cast(b.apply(kRound, b.apply(kRelu, real)), to));
        };
        ProgramBuilder first;
        int32_t const sums = scaled(first);
        int32_t const joined = first.apply(kAdd, sums, first.cast(first.input(1, kInt8), kFloat32));
        ProgramBuilder second;
        constexpr Bounds kBytes{-128, 127};
        s.test(ProductPair{true, rounded(first, joined, kUInt8), rounded(second, scaled(second), type), true},
               {s.input(type, {3, narrow, 13, 11}, {0, 127}, kChannelsLast),
                s.weights({wide, narrow, 1, 1}, kInt8, kBytes),
                s.input(kInt8, {3, wide, 13, 11}, kBytes, kChannelsLast),
                s.weights({narrow, wide, 1, 1}, kInt8, kBytes)});
    };
}

/// The sums are small whole numbers, which FP8's tensor cores get exactly.
void inFloat8(Scene& s) {
    auto const wholeNumbers = [](Ints const& shape) {
        std::vector<double> numbers(shape[0] * shape[1]);
        for (size_t index = 0; index < numbers.size(); ++index) {
            numbers[index] = static_cast<double>(index * index % 13 % 3) - 1;
        }
        return floatsOf(shape, numbers);
    };
    auto const toFloat8 = [] {
        ProgramBuilder b;
        return b.finish(b.cast(b.input(0, kFloat32), kFloat8));
    };
    auto const weights = [&](Ints const& shape) {
        return s.graph().evaluate(ops::cast(s.graph(), constantOf(s.graph(), wholeNumbers(shape)), kFloat8));
    };
    s.test(ProductPair{.epilogue = toFloat8()},
           {ops::cast(s.graph(), s.given(wholeNumbers({70, 16})), kFloat8), weights({16, 80}), weights({80, 24})});
}

CaseTable const kProductPair(
    ProductPair::op(),
    {
        {"bottleneck", bottleneck({3, 64, 13, 11}, 256, 64), kAll},
        {"bottleneck_deep", bottleneck({2, 256, 9, 11}, 600, 250, kLinear)},
        {"thinned", [](Scene& s) { bottleneck({3, 16, 13, s.varying(1, 11, 12)}, 72, 24, kChannelsLast, {2, 3})(s); }},
        {"mlp", mlp({2, 135, 96}, 384)},
        {"mlp_dynamic", [](Scene& s) { mlp({s.varying(0, 3, 5), 67, 24}, 56)(s); }},
        {"reciprocal", reciprocal},
        {"not_finite", notFinite},
        {"int8", requantized(kInt8, 48, 208), kFp32},
        {"uint8_deep", requantized(kUInt8, 256, 1024), kFp32},
        {"float8", inFloat8, kFp32},
    });

} // namespace
} // namespace kiln::test
