#include "tools/conformance/scene.h"

#include <kiln/ops/sampling.h>

namespace kiln::test {
namespace {

using enum Precisions;
using enum Type;
using enum ops::Border;
using enum ops::Interpolation;
using enum ops::Mapping;
using ops::GridSample;
using ops::Resize;

auto resized(Shape const& shape, Resize const& resize, Lying lying = Lying::kLinear, Type type = kFloat32) {
    return [=](Scene& s) { s.test(resize, {s.input(type, shape, {0, 99}, lying)}); };
}

CaseTable const kResize(
    Resize::op(),
    {
        {"nearest_doubling",
         resized({2, 16, 5, 7}, {{2, 16, 10, 14}, {1, 1, 2, 2}, kNearest, kAsymmetric, ops::Rounding::kFloor},
                 Lying::kChannelsLast)},
        {"nearest_ties", resized({1, 2, 20, 14}, {{1, 2, 6, 7}})},
        {"nearest_ties_up", resized({1, 2, 20, 14}, {.sizes = {1, 2, 6, 7}, .rounding = ops::Rounding::kHalfUp})},
        {"nearest_fractional",
         resized({2, 7, 9}, {{2, 11, 5}, {1, 1.7F, 0.6F}, kNearest, kHalfPixelForNearest, ops::Rounding::kCeil},
                 Lying::kLinear, kUInt8),
         kFp32},
        {"linear", resized({2, 3, 6, 5}, {{2, 3, 13, 16}, {}, kLinear}), kAll},
        {"linear_corners", resized({1, 8, 7, 9}, {{1, 8, 15, 4}, {}, kLinear, kAlignCorners}, Lying::kChannelsLast)},
        {"linear_many_channels", resized({1, 23, 9, 11}, {{1, 23, 130, 141}, {}, kLinear}, Lying::kChannelsLast)},
        {"linear_from_one_pixel", resized({2, 16, 1, 1}, {{2, 16, 5, 6}, {}, kLinear})},
        {"linear_fractional", resized({1, 2, 5, 7}, {{1, 2, 7, 4}, {1, 1, 1.5, 0.6F}, kLinear, kHalfPixelSymmetric})},
        {"linear_to_one", resized({1, 2, 5, 6}, {{1, 2, 1, 9}, {}, kLinear, kPytorchHalfPixel}, Lying::kMisaligned)},
        {"linear_three_axes", resized({1, 2, 3, 4, 5}, {{1, 2, 6, 7, 3}, {}, kLinear})},
        {"linear_antialiased", resized({1, 2, 17, 20}, {.sizes = {1, 2, 5, 6}, .interpolation = kLinear, .antialias = true})},
        {"cubic", resized({1, 3, 6, 7}, {{1, 3, 11, 15}, {}, kCubic})},
        {"cubic_inside",
         resized({1, 2, 9, 6},
                 {.sizes = {1, 2, 5, 13}, .interpolation = kCubic, .cubicCoefficient = -0.5, .excludesOutside = true})},
        {"cropped", resized({2, 6, 6}, {.sizes = {2, 5, 4},
                                        .interpolation = kLinear,
                                        .mapping = kCropAndResize,
                                        .region = {0, 0.25, -0.25, 1, 1.5, 0.75},
                                        .outsideValue = 10})},
        {"dynamic",
         [](Scene& s) {
             Dim const batch = s.varying(1, 2, 3);
             Dim const height = s.varying(1, 5, 12);
             resized({batch, 4, height, 6}, {{batch, 4, height * 2 + 1, 12}, {}, kLinear})(s);
         }},
    });

auto sampled(GridSample const& sampling, Shape const& image, Shape const& grid) {
    return [=](Scene& s) { s.test(sampling, {s.input(image), s.input(kFloat32, grid, {-1.6, 1.6})}); };
}

CaseTable const kGridSample(
    GridSample::op(),
    {
        {"linear", sampled({}, {2, 5, 7, 9}, {2, 6, 11, 2})},
        {"nearest_clamped", sampled({kNearest, kClamp}, {1, 3, 8, 8}, {1, 9, 9, 2})},
        {"cubic_reflected", sampled({kCubic, kReflect}, {1, 2, 6, 5}, {1, 7, 8, 2})},
        {"volume_reflected", sampled({kLinear, kReflect, true}, {1, 2, 4, 1, 6}, {1, 3, 4, 5, 3})},
        {"dynamic", [](Scene& s) { sampled({}, {1, 4, s.varying(1, 5, 9), 6}, {1, s.varying(0, 4, 20), 3, 2})(s); }},
    });

auto aligned(ops::RoiAlign const& align) {
    return [=](Scene& s) {
        s.test(align, {s.input({2, 6, 12, 10}),
                       s.given(floatsOf({4, 4}, {0, 0, 9, 11, 2.5, 1.25, 3, 7.5, -4, 6, 5.5, 19, 3, 3, 3, 3})),
                       s.given(integersOf(kInt64, {4}, {1, 0, 1, 0}))});
    };
}

CaseTable const kRoiAlign(ops::RoiAlign::op(), {
                                                   {"adaptive", aligned({3, 4})},
                                                   {"max", aligned({2, 2, 2, 0.5, true, false})},
                                               });

auto suppressed(bool centered, Dim boxes, int64_t limit, double minScore) {
    return [=](Scene& s) {
        s.test(ops::Nms{centered}, {s.input(kFloat32, {2, boxes, 4}, {1, 20}), s.input({2, 3, boxes}),
                                    s.given(integersOf(kInt64, {}, {limit})), s.given(floatsOf({}, {0.3})),
                                    s.given(floatsOf({}, {minScore}))});
    };
}

CaseTable const kNms(ops::Nms::op(),
                     {
                         {"corners", suppressed(false, 300, INT64_MAX, -0.5), kFp32},
                         {"centers", suppressed(true, 70, 5, -INFINITY), kFp32},
                         {"dynamic", [](Scene& s) { suppressed(false, s.varying(0, 9, 80), 20, 0)(s); }},
                     });

} // namespace
} // namespace kiln::test
