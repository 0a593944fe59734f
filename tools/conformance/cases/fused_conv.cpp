#include "tools/conformance/scene.h"

#include <kiln/ops/fused_conv.h>
#include <kiln/ops/movement.h>

namespace kiln::test {
namespace {

using enum Lying;
using enum Opcode;
using enum Precisions;
using ops::FusedConv;

/// With a bias and a ReLU.
FusedConv sliding(int64_t stride, int64_t pad) {
    return {{{stride, stride}, {1, 1}, {pad, pad}, {pad, pad}, 1, chain({kAdd, kRelu})}};
}

FusedConv pooled(FusedConv conv, Ints window, Shape pads, bool roundsUp = false) {
    conv.poolWindow = std::move(window);
    conv.poolStrides = {2, 2};
    conv.poolPadsBefore = conv.poolPadsAfter = std::move(pads);
    conv.poolRoundsUp = roundsUp;
    return conv;
}

Values withFilters(Scene& s, Value image, int64_t filters, int64_t window) {
    return {image, s.weights({filters, toInt(image.dim(1)), window, window}), s.weights({filters, 1, 1})};
}

/// A batch norm and `activation` before a window of one pixel.
auto normalized(Shape const& image, int64_t filters, Opcode activation = kRelu, Lying lying = kChannelsLast) {
    return [=](Scene& s) {
        FusedConv conv = sliding(1, 0);
        conv.prologue = chain({kMultiply, kAdd, activation});
        Values inputs = withFilters(s, s.input(image, lying), filters, 1);
        inputs.insert(inputs.end(), {s.weights({toInt(image[1]), 1, 1}), s.weights({toInt(image[1]), 1, 1})});
        s.test(conv, inputs);
    };
}

/// Each image has gates of its own, and the result a residual.
void gated(Scene& s) {
    Dim const batch = s.varying(1, 5, 7);
    Dim const height = s.varying(1, 7, 9);
    FusedConv conv = sliding(1, 0);
    conv.epilogue = chain({kAdd, kAdd});
    conv.prologue = chain({kMultiply});
    Values inputs = withFilters(s, s.input({batch, 144, height, 7}, kChannelsLast), 40, 1);
    inputs.insert(inputs.end(), {s.input({batch, 40, height, 7}, kChannelsLast), s.input({batch, 144, 1, 1})});
    s.test(conv, inputs);
}

/// The prologue would turn the zeros past the last channel into infinities.
void reciprocal(Scene& s) {
    FusedConv conv = sliding(1, 0);
    conv.prologue = chain({kReciprocal});
    s.test(conv, withFilters(s, s.input(Type::kFloat32, {2, 120, 5, 7}, {1, 2}, kChannelsLast), 32, 1));
}

/// Bytes with their channels last become floats, less a mean that the padding must not get.
auto fromBytes(FusedConv const& plain, int64_t window) {
    return [=](Scene& s) {
        ProgramBuilder b;
        int32_t const real = b.cast(b.input(0, Type::kUInt8), Type::kFloat32);
        int32_t const scaled = b.apply(kMultiply, real, b.constant(1.0 / 128, Type::kFloat32));
        FusedConv conv = plain;
        conv.prologue = b.finish(b.apply(kSubtract, scaled, b.input(1, Type::kFloat32)));
        Values inputs = withFilters(s, s.input(Type::kUInt8, {2, 3, 37, 45}, {0, 255}, kChannelsLast), 32, window);
        inputs.push_back(s.weights({3, 1, 1}, Type::kFloat32, {0.5, 1.5}));
        s.test(conv, inputs);
    };
}

auto stem(FusedConv const& conv, Shape const& image, int64_t filters, int64_t window) {
    return [=](Scene& s) { s.test(conv, withFilters(s, s.input(image), filters, window)); };
}

/// All other sums are negative, so that padding taken for 0 would win.
void poolsSpecials(Scene& s) {
    std::vector<double> image(size_t{20} * 22, -1);
    image[45] = INFINITY;
    image[150] = NAN;
    image[400] = -INFINITY;
    FusedConv conv = pooled(sliding(2, 1), {3, 3}, {1, 1});
    conv.epilogue = {};
    s.test(conv, {s.given(floatsOf({1, 1, 20, 22}, image)), s.weights({16, 1, 3, 3}, Type::kFloat32, {0.5, 1})});
}

CaseTable const
    kFusedConv(FusedConv::op(),
               {
                   {"normalized", normalized({3, 224, 9, 11}, 128), kAll},
                   {"normalized_deep", normalized({1, 1056, 5, 5}, 40)},
                   {"normalized_shallow", normalized({2, 16, 13, 11}, 72, kSigmoid, kLinear)},
                   {"gated", gated},
                   {"reciprocal", reciprocal},
                   {"from_bytes", fromBytes(sliding(2, 2), 5)},
                   {"pooled_from_bytes", fromBytes(pooled(sliding(2, 3), {3, 3}, {1, 1}), 7)},
                   {"pooled", stem(pooled(sliding(2, 3), {3, 3}, {1, 1}), {2, 3, 70, 150}, 64, 7), kAll},
                   {"pooled_by_two", stem(pooled(sliding(1, 1), {2, 2}, {0, 0}), {2, 1, 19, 71}, 20, 3)},
                   {"pooled_rounding_up", stem(pooled(sliding(2, 0), {3, 2}, {0, 1}, true), {1, 5, 41, 37}, 96, 3)},
                   {"pooled_specials", poolsSpecials},
                   {"pooled_dynamic",
                    [](Scene& s) {
                        stem(pooled(sliding(2, 2), {2, 3}, {1, 0}, true),
                             {s.varying(1, 2, 3), 3, s.varying(3, 20, 35), s.varying(5, 30, 131)}, 16, 5)(s);
                    }},
               });

} // namespace
} // namespace kiln::test
