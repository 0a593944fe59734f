// Norms and gates over all pixels of an image.
#include "tools/conformance/scene.h"

#include <kiln/ops/image_statistics.h>
#include <kiln/ops/reduction.h>

namespace kiln::test {
namespace {

using enum Lying;
using enum Opcode;
using enum Precisions;
using ops::Excite;
using ops::GroupNormalize;

/// With `first` and `second` as its first lengths, on as many axes as `image` has.
Ints onePixel(Shape const& image, int64_t first, int64_t second) {
    Ints shape{first, second};
    shape.resize(image.size(), 1);
    return shape;
}

/// Three images of 8 channels. The first has a NaN and the second an infinity, each in one channel.
Value spoiledImages(Scene& s) {
    std::vector<double> numbers(size_t{3} * 8 * 50);
    for (size_t index = 0; index < numbers.size(); ++index) {
        numbers[index] = static_cast<double>(index % 13) / 8;
    }
    numbers[2 * 50 + 49] = NAN;
    numbers[(8 + 7) * 50 + 3] = INFINITY;
    return s.given(floatsOf({3, 8, 50}, numbers));
}

auto groupNorm(Shape const& image, int64_t groups, Bounds bounds = {}, Lying lying = kChannelsLast) {
    return [=](Scene& s) {
        Ints const channels = onePixel(image, 1, toInt(image[1]));
        s.test(GroupNormalize{groups, 1e-5, chain({kMultiply, kAdd, kGelu})},
               {s.input(Type::kFloat32, image, bounds, lying), s.weights(channels), s.weights(channels)});
    };
}

CaseTable const kGroupNormalize(GroupNormalize::op(),
                                {
                                    {"groups_of_ten", groupNorm({2, 80, 17, 19}, 8), kAll},
                                    {"far_from_zero", groupNorm({1, 12, 15013}, 2, {20, 22}), kFp32},
                                    {"odd_and_row_major", groupNorm({3, 9, 2, 3, 5}, 3, {-3000, 3000}, kMisaligned)},
                                    {"nan_and_infinity",
                                     [](Scene& s) { s.test(GroupNormalize{4, 1e-5}, {spoiledImages(s)}); }, kFp32},
                                    {"dynamic_with_residual",
                                     [](Scene& s) {
                                         Shape const image{s.varying(0, 2, 3), 32, s.varying(1, 40, 300), 3};
                                         s.test(GroupNormalize{8, 1e-3, chain({kAdd, kRelu})},
                                                {s.input(image, kChannelsLast), s.input(image, kChannelsLast)});
                                     }},
                                });

CaseTable const
    kNormalize(ops::Normalize::op(),
               {
                   {"instance_with_residual_and_twin",
                    [](Scene& s) {
                        Shape const image{2, 24, 700};
                        s.test(ops::Normalize{2, 1e-5, true, chain({kAdd}), true, chain({kMultiply}), chain({kTanh})},
                               {s.input(image, kChannelsLast), s.input(image, kChannelsLast), s.weights({24, 1})});
                    }},
                   {"whole_image",
                    [](Scene& s) { s.test(ops::Normalize{1, 1e-5}, {s.input({3, 20, 6, 7}, kChannelsLast)}); }, kFp32},
               });

/// x * gate, and with `addsResidual` a third input on top.
Program scaling(bool addsResidual) { return addsResidual ? chain({kMultiply, kAdd}) : chain({kMultiply}); }

void testExcitation(Scene& s, Value x, int64_t hidden, bool addsResidual) {
    Shape const image = x.shape();
    int64_t const channels = toInt(image[1]);
    auto const weights = [&](int64_t outputs, int64_t inputs) {
        double const reach = 2 / std::sqrt(inputs);
        return s.weights(onePixel(image, outputs, inputs), Type::kFloat32, {-reach, reach});
    };
    Values inputs{x, weights(hidden, channels), weights(channels, hidden), s.weights(onePixel(image, 1, hidden)),
                  s.weights(onePixel(image, 1, channels))};
    if (addsResidual) {
        inputs.push_back(s.input(image, kChannelsLast));
    }
    s.test(Excite{chain({kAdd, kRelu}), chain({kAdd, kSigmoid}), scaling(addsResidual)}, inputs);
}

auto excitation(Shape const& image, int64_t hidden, Lying lying = kChannelsLast) {
    return [=](Scene& s) { testExcitation(s, s.input(Type::kFloat32, image, {-1, 3}, lying), hidden, false); };
}

CaseTable const kExcite(Excite::op(), {
                                          {"many_channels", excitation({3, 672, 7, 7}, 28), kAll},
                                          {"many_weights", excitation({40, 480, 2, 3}, 240)},
                                          {"many_pixels", excitation({2, 16, 9001}, 4), kFp32},
                                          {"odd_and_row_major", excitation({2, 15, 2, 3, 5}, 5, kMisaligned), kFp32},
                                          {"nan_and_infinity",
                                           [](Scene& s) { testExcitation(s, spoiledImages(s), 1, false); }, kFp32},
                                          {"dynamic_with_residual",
                                           [](Scene& s) {
                                               Shape const image{s.varying(0, 2, 3), 48, s.varying(1, 40, 300), 3};
                                               testExcitation(s, s.input(image, kChannelsLast), 6, true);
                                           }},
                                      });

} // namespace
} // namespace kiln::test
