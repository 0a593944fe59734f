// The window and sampling families.
#include "tests/ops/single_node.h"

#include <kiln/ops/sampling.h>
#include <kiln/ops/window.h>

namespace kiln::test {
namespace {

using enum ops::Interpolation;
using enum ops::Mapping;
using ops::Pooling;
using ops::Resize;

TEST(Conv, Values) {
    expectEqual(outputOf(ops::Conv{{2, 1}, {1, 2}, {1, 0}, {0, 1}, 2}, {pattern({1, 4, 4, 4}), pattern({2, 2, 2, 2})}),
                floatsOf({1, 2, 2, 3}, {-12, 37, 4, 16, -3, -19, 0, 0, 18, -35, 24, 32}));
    expectEqual(outputOf(ops::Conv{{1}, {1}, {0}, {0}, 1, programOf(Opcode::kAdd)},
                         {ramp({2, 1, 2}), floatsOf({2, 1, 1}, {1, -1}), floatsOf({2, 1}, {10, 20})}),
                floatsOf({2, 2, 2}, {10, 11, 20, 19, 12, 13, 18, 17}));
}

TEST(Conv, Refusals) {
    HostTensors const inputs{ramp({1, 2, 3}), ramp({2, 2, 2})};
    expectRefusal("a stride is 0", ops::Conv{{0}, {1}, {0}, {0}}, inputs);
    expectRefusal("'dilations' has 2 entries", ops::Conv{{1}, {1, 1}, {0}, {0}}, inputs);
    expectRefusal("does not fit in the padded input", ops::Conv{{1}, {3}, {0}, {0}}, inputs);
    expectRefusal("does not have the channels", ops::Conv{{1}, {1}, {0}, {0}, 2}, inputs);
    expectRefusal("takes 2 inputs", ops::Conv{{1}, {1}, {0}, {0}}, {inputs[0], inputs[1], ramp({1})});
}

TEST(Deconv, Values) {
    expectEqual(
        outputOf(ops::Deconv{{{2, 2}, {1, 1}, {1, 1}, {1, 0}, 2}}, {pattern({1, 2, 2, 2}), pattern({2, 1, 2, 3})}),
        floatsOf({1, 2, 2, 4}, {-5, 25, 2, -6, -4, -21, 10, -10, -1, -14, 3, 15, 0, -16, 0, 0}));
    expectEqual(outputOf(ops::Deconv{{{2}, {3}, {0}, {0}}}, {pattern({1, 2, 3}), pattern({2, 2, 2})}),
                floatsOf({1, 2, 8}, {30, 0, -9, -25, 7, 1, 0, 5, 30, 0, 0, -25, -8, 10, 0, -10}));
    expectEqual(outputOf(ops::Deconv{{{1}, {1}, {-1}, {-2}}}, {pattern({1, 1, 2}), floatsOf({1, 1, 1}, {1})}),
                floatsOf({1, 1, 5}, {0, -5, 2, 0, 0}));
}

TEST(Pool, Maxima) {
    HostTensors const found = outputsOf(
        ops::Pool{Pooling::kMax, {2, 2}, {2, 2}, {1, 1}, {1, 0}, {1, 0}, true, false, true}, {pattern({1, 2, 3, 4})});
    expectEqual(found.at(0), floatsOf({1, 2, 2, 2}, {2, 5, 3, 4, 2, 5, 4, 2}));
    expectEqual(found.at(1), int64s({1, 2, 2, 2}, {1, 3, 9, 6, 12, 14, 17, 23}));
    expectEqual(outputOf(ops::Pool{Pooling::kMax, {2}, {1}, {1}, {1}, {0}}, {floatsOf({1, 1, 3}, {-4, NAN, 1})}),
                floatsOf({1, 1, 3}, {-4, NAN, NAN}));
}

TEST(Pool, AveragesNeverCountTheOverhang) {
    expectEqual(outputOf(ops::Pool{Pooling::kAverage, {3}, {2}, {1}, {1}, {1}, true, true}, {pattern({1, 1, 6})}),
                floatsOf({1, 1, 4}, {-1, 1.666667, 1, -1.5}));
    expectEqual(outputOf(ops::Pool{Pooling::kAverage, {3}, {2}, {1}, {1}, {1}, true, false}, {pattern({1, 1, 6})}),
                floatsOf({1, 1, 4}, {-1.5, 1.666667, 1, -3}));
}

TEST(Resize, Nearest) {
    auto const resized = [](int64_t length, Resize const& resize) {
        return outputOf(resize, {ramp({length})}).integers();
    };
    // Positions 1 and 4 fall exactly between two elements.
    EXPECT_EQ(resized(20, {{6}}), (Ints{1, 4, 8, 11, 14, 18}));
    EXPECT_EQ(resized(20, {.sizes = {6}, .rounding = ops::Rounding::kHalfUp}), (Ints{1, 5, 8, 11, 15, 18}));
    EXPECT_EQ(resized(3, {{4}, {1.6}, kNearest, kAsymmetric, ops::Rounding::kFloor}), (Ints{0, 0, 1, 1}));
    EXPECT_EQ(resized(4, {{2}, {}, kNearest, kHalfPixelForNearest, ops::Rounding::kFloor}), (Ints{1, 3}));
    expectEqual(outputOf(Resize{{2}}, {int64s({1}, {INT64_MAX - 1})}), int64s({2}, {INT64_MAX - 1, INT64_MAX - 1}));
}

TEST(Resize, Interpolated) {
    HostTensor const image = pattern({2, 4});
    expectEqual(outputOf(Resize{{3, 3}, {}, kLinear}, {image}),
                floatsOf({3, 3}, {-3.833333, 0, 3.833333, -1.75, 0.25, 2.25, 0.3333333, 0.5, 0.6666667}));
    expectEqual(outputOf(Resize{{3, 3}, {}, kLinear, kAlignCorners}, {image}),
                floatsOf({3, 3}, {-5, 0, 5, -2, 0.25, 2.5, 1, 0.5, 0}));
    expectEqual(outputOf(Resize{{2, 6}, {1, 1.6}, kLinear}, {image}),
                floatsOf({2, 6}, {-5, -1.9375, 1.75, -0.75, 0.1875, 4.5625, 1, -0.75, -2.5625, 1.8125, 2.75, 0.25}));
    expectEqual(outputOf(Resize{{2, 6}, {}, kCubic}, {image}),
                floatsOf({2, 6}, {-5.607639, -1.125, 1.912037, -1.912037, 1.125, 5.607639, 1.347222, -1.65625,
                                  -2.273148, 3.273148, 2.65625, -0.3472222}));
    expectEqual(outputOf(Resize{.sizes = {2, 3}, .interpolation = kLinear, .excludesOutside = true, .antialias = true},
                         {pattern({2, 8})}),
                floatsOf({2, 3}, {-0.7368421, 1.166667, 0.9473684, -0.6052632, -1.238095, 1.947368}));
    expectEqual(outputOf(Resize{.sizes = {3},
                                .interpolation = kLinear,
                                .mapping = kCropAndResize,
                                .region = {0.125, 1.125},
                                .outsideValue = 9},
                         {ramp({5})}),
                floatsOf({3}, {0.5, 2.5, 9}));
    expectRefusal("cannot be resized", Resize{{2}}, {ramp({0})});
    expectRefusal("must be finite", Resize{{2}, {NAN}}, {ramp({1})});
    expectRefusal("'region' has 0 entries", Resize{.sizes = {2}, .mapping = kCropAndResize}, {ramp({1})});
}

TEST(GridSample, Borders) {
    using enum ops::Border;
    HostTensors const inputs{pattern({1, 1, 3, 4}),
                             tensorOf(Type::kFloat64, {1, 1, 3, 2}, {-1.2, 0.1, 0.3, -0.4, 0.9, 1.5})};
    auto const row = [](std::vector<double> const& elements) { return floatsOf({1, 1, 1, 3}, elements); };
    expectEqual(outputOf(ops::GridSample{}, inputs), row({0.025, 0.66, 0}));
    expectEqual(outputOf(ops::GridSample{kNearest, kClamp, true}, inputs), row({1, 4, -5}));
    expectEqual(outputOf(ops::GridSample{kCubic, kReflect}, inputs), row({1.084793, 0.976419, -4.733877}));
    expectEqual(outputOf(ops::GridSample{kLinear, kReflect, true}, inputs), row({-0.37, 1.47, -1.9}));
}

TEST(RoiAlign, Values) {
    HostTensors const inputs{pattern({2, 1, 4, 4}), floatsOf({1, 4}, {1, 0, 7, 5}), int64s({1}, {1})};
    expectEqual(outputOf(ops::RoiAlign{1, 2, 0, 0.5}, inputs), floatsOf({1, 1, 1, 2}, {1.149305, -1.413195}));
    expectEqual(outputOf(ops::RoiAlign{1, 2, 2, 0.5, true, false}, inputs), floatsOf({1, 1, 1, 2}, {3.828125, 1.25}));
}

TEST(Nms, KeepsTheBestOfOverlappingBoxes) {
    // Boxes 0 and 1 overlap by exactly a half; box 2, with its corners swapped, is box 0.
    auto const selected = [](int64_t limit, double overlap, double score) {
        return outputOf(ops::Nms{}, {floatsOf({1, 4, 4}, {0, 0, 2, 2, 0, 0, 2, 1, 2, 2, 0, 0, 5, 5, 6, 6}),
                                     floatsOf({1, 1, 4}, {0.5, 0.75, 0.25, 1}), int64s({}, {limit}),
                                     floatsOf({}, {overlap}), floatsOf({}, {score})});
    };
    expectEqual(selected(9, 0.5, 0), int64s({3, 3}, {0, 0, 3, 0, 0, 1, 0, 0, 0}));
    expectEqual(selected(9, 0.4, 0), int64s({2, 3}, {0, 0, 3, 0, 0, 1}));
    expectEqual(selected(1, 0.5, 0), int64s({1, 3}, {0, 0, 3}));
    expectEqual(selected(9, 0.5, 1), int64s({0, 3}, {}));
}

} // namespace
} // namespace kiln::test
