#include "tools/conformance/scene.h"

#include <kiln/ops/movement.h>
#include <kiln/ops/window.h>

namespace kiln::test {
namespace {

using enum Lying;
using enum Opcode;
using enum Precisions;
using ops::Conv;
using ops::Deconv;
using ops::Pool;

/// An empty list stands for 1s, or for no padding; `after` defaults to `before`.
struct Sliding {
    Ints strides;
    Ints before;
    Ints after;
    Ints dilations;
    int64_t groups = 1;
    /// Its first binary step takes a bias, and the others an operand of the result's shape.
    std::vector<Opcode> epilogue;
    Lying lying = kLinear;

    template <typename Schema>
    Schema applied(Schema schema, size_t axes) const {
        schema.strides = strides.empty() ? Ints(axes, 1) : strides;
        schema.dilations = dilations.empty() ? Ints(axes, 1) : dilations;
        schema.padsBefore = toShape(before.empty() ? Ints(axes, 0) : before);
        schema.padsAfter = after.empty() ? schema.padsBefore : toShape(after);
        return schema;
    }
};

template <typename Schema = Conv>
auto convolve(Shape const& image, Ints const& weights, Sliding const& sliding = {}) {
    return [=](Scene& s) {
        Schema schema = sliding.applied(Schema{}, image.size() - 2);
        schema.groups = sliding.groups;
        Values inputs{s.input(image, sliding.lying), s.weights(weights)};
        Shape const shape = s.graph().add(schema, inputs).shape();
        for (Opcode const step : sliding.epilogue) {
            if (operandCount(step) == 2 && inputs.size() == 2) {
                Ints bias(shape.size() - 1, 1);
                bias[0] = toInt(shape[1]);
                inputs.push_back(s.weights(bias));
            } else if (operandCount(step) == 2) {
                inputs.push_back(s.input(shape, sliding.lying));
            }
        }
        schema.epilogue = sliding.epilogue.empty() ? Program() : chain(sliding.epilogue);
        s.test(schema, inputs);
    };
}

auto withLiveWeights(Shape const& image, Shape const& weights, Lying lying) {
    return [=](Scene& s) {
        size_t const axes = image.size() - 2;
        s.test(Sliding{.before = Ints(axes, 1)}.applied(Conv{}, axes),
               {s.input(image, lying), s.input(weights, lying)});
    };
}

auto clipped(double low, double high) {
    return [=](Scene& s) {
        ProgramBuilder builder;
        int32_t const raised =
            builder.apply(kMax, builder.input(0, Type::kFloat32), builder.constant(low, Type::kFloat32));
        Program const clip = builder.finish(builder.apply(kMin, raised, builder.constant(high, Type::kFloat32)));
        s.test(Sliding{}.applied(Conv{.epilogue = clip}, 2), {s.input({1, 16, 6, 6}), s.weights({16, 16, 3, 3})});
    };
}

CaseTable const kConv(
    Conv::op(),
    {
        {"one_by_one", convolve({2, 64, 14, 14}, {136, 64, 1, 1}, {.epilogue = {kAdd, kRelu}, .lying = kChannelsLast})},
        {"one_by_one_strided", convolve({2, 32, 15, 15}, {64, 32, 1, 1}, {.strides = {2, 2}, .epilogue = {kAdd}})},
        {"one_by_one_residual",
         convolve({3, 128, 7, 7}, {64, 128, 1, 1}, {.epilogue = {kAdd, kAdd, kRelu}, .lying = kChannelsLast})},
        {"live_weights", withLiveWeights({2, 64, 9, 7}, {96, 64, 3, 3}, kChannelsLast), kAll},
        {"live_weights_by_taps", withLiveWeights({1, 16, 8, 8}, {24, 16, 3, 2}, kLinear)},
        {"live_weights_stem", withLiveWeights({2, 3, 21, 40}, {64, 3, 7, 7}, kChannelsLast), kAll},
        {"live_weights_wide_stem", withLiveWeights({1, 5, 9, 18}, {70, 5, 2, 3}, kLinear)},
        {"live_weights_signal", withLiveWeights({2, 1, 50}, {20, 1, 10}, kLinear)},
        {"live_weights_strided_stem", [](Scene& s) {
             s.test(Sliding{.strides = {2, 2}, .before = {3, 3}}.applied(Conv{}, 2), {s.input({1, 3, 30, 38}), s.input({64, 3, 7, 7})});
         }},
        {"live_weights_three_axes", withLiveWeights({1, 32, 4, 5, 6}, {16, 32, 2, 3, 2}, kChannelsLast)},
        {"live_weights_one_axis", withLiveWeights({3, 32, 21}, {16, 32, 5}, kLinear)},
        {"three_by_three",
         convolve({2, 64, 13, 11}, {72, 64, 3, 3}, {.before = {1, 1}, .epilogue = {kAdd, kRelu}, .lying = kChannelsLast}),
         kAll},
        {"three_by_three_residual",
         convolve({1, 32, 20, 20}, {32, 32, 3, 3}, {.before = {1, 1}, .epilogue = {kAdd, kAdd, kRelu}})},
        {"three_by_three_strided",
         convolve({2, 128, 14, 14}, {32, 128, 3, 3}, {.strides = {2, 2}, .before = {1, 1}, .lying = kChannelsLast})},
        {"stem", convolve({2, 3, 37, 40}, {64, 3, 7, 7}, {.strides = {2, 2}, .before = {3, 3}, .epilogue = {kAdd, kRelu}})},
        {"stem_without_strides", convolve({2, 4, 19, 21}, {24, 4, 3, 3}, {.before = {2, 1}, .dilations = {2, 1}, .lying = kChannelsLast})},
        {"stem_beside_infinity",
         [](Scene& s) {
             std::vector<double> image(64, 1);
             image[3] = INFINITY;
             s.test(Sliding{.strides = {2, 2}}.applied(Conv{}, 2), {s.given(floatsOf({1, 1, 8, 8}, image)), s.weights({8, 1, 3, 3})});
         }},
        {"patches", convolve({2, 3, 32, 48}, {40, 3, 16, 16}, {.strides = {16, 16}, .epilogue = {kAdd}})},
        {"odd_channels", convolve({1, 5, 9, 8}, {7, 5, 2, 3}, {.epilogue = {kAdd, kSigmoid, kMultiply}}), kAll},
        {"uneven_pads", convolve({1, 8, 10, 9}, {16, 8, 3, 3}, {.strides = {2, 1}, .before = {0, 2}, .after = {1, 0}})},
        {"pads_beyond_window", convolve({1, 8, 4, 4}, {8, 8, 1, 1}, {.before = {2, 1}, .epilogue = {kAdd}})},
        {"dilated", convolve({1, 16, 12, 12}, {24, 16, 3, 3}, {.before = {2, 3}, .dilations = {2, 3}})},
        {"grouped", convolve({2, 32, 8, 7}, {48, 8, 3, 3}, {.before = {1, 1}, .groups = 4, .epilogue = {kAdd, kGelu}})},
        {"depthwise", convolve({2, 24, 11, 13}, {24, 1, 3, 3},
                               {.before = {1, 1}, .groups = 24, .epilogue = {kAdd, kRelu}, .lying = kChannelsLast})},
        {"depthwise_seven_by_seven", convolve({2, 16, 9, 19}, {16, 1, 7, 7}, {.before = {3, 3}, .groups = 16, .epilogue = {kAdd, kAdd}})},
        {"depthwise_strided_dilated", convolve({1, 12, 13, 21}, {12, 1, 3, 3}, {.strides = {2, 2}, .before = {1, 2}, .dilations = {1, 2}, .groups = 12, .lying = kChannelsLast})},
        {"depthwise_strided_long_lines", convolve({1, 24, 5, 67}, {24, 1, 3, 3}, {.strides = {2, 2}, .before = {1, 1}, .groups = 24}), kFp32},
        {"depthwise_long_window", convolve({2, 8, 70}, {8, 1, 31}, {.before = {15}, .groups = 8})},
        {"depthwise_doubled", convolve({1, 5, 12, 12}, {10, 1, 5, 5}, {.strides = {2, 2}, .before = {2, 2}, .groups = 5})},
        {"one_axis", convolve({2, 16, 50}, {24, 16, 5}, {.strides = {3}, .before = {2}, .epilogue = {kAdd}})},
        {"three_axes", convolve({1, 8, 5, 6, 7}, {8, 8, 3, 2, 3}, {.strides = {1, 2, 1}, .before = {1, 0, 1}})},
        {"one_pixel", convolve({3, 40, 1, 1}, {16, 40, 1, 1}, {.epilogue = {kAdd, kSigmoid}})},
        {"misaligned", convolve({1, 8, 6, 8}, {8, 8, 3, 3}, {.lying = kMisaligned})},
        {"three_by_three_gated", convolve({2, 16, 23, 27}, {80, 16, 3, 3},
                                          {.before = {0, 2}, .after = {1, 0}, .epilogue = {kAdd, kSigmoid, kMultiply}})},
        {"three_by_three_deep", convolve({1, 400, 3, 5}, {144, 400, 3, 3}, {.before = {1, 1}, .epilogue = {kAdd, kRelu}})},
        {"depthwise_wide", convolve({1, 139, 9, 23}, {139, 1, 3, 5},
                                    {.strides = {1, 2}, .before = {2, 2}, .dilations = {2, 1}, .groups = 139, .epilogue = {kAdd, kAdd, kGelu}})},
        {"clipped", clipped(-0.5, 2)},
        {"clipped_crosswise", clipped(1, -1)},
        {"relu_of_nan_without_bias",
         [](Scene& s) {
             Conv schema = Sliding{}.applied(Conv{.epilogue = chain({kRelu})}, 2);
             s.test(schema, {s.given(floatsOf({1, 1, 2, 2}, {1, NAN, -INFINITY, -2})), s.weights({16, 1, 1, 1})});
         }},
        {"weights_as_input",
         [](Scene& s) { s.test(Sliding{}.applied(Conv{}, 2), {s.input({1, 8, 7, 7}), s.input({16, 8, 3, 3})}); }},
        {"into_more_channels",
         [](Scene& s) {
             Value const image = s.input({2, 16, 6, 7}, kChannelsLast);
             Value const part = s.graph().add(Sliding{.before = {1, 1}}.applied(Conv{}, 2), {image, s.weights({32, 16, 3, 3})});
             s.output(ops::concat(s.graph(), {image, part}, 1));
         }},
        {"dynamic_batch",
         [](Scene& s) {
             convolve({s.varying(1, 2, 5), 16, 9, 9}, {32, 16, 3, 3},
                      {.before = {1, 1}, .epilogue = {kAdd, kAdd, kRelu}, .lying = kChannelsLast})(s);
         }},
        {"dynamic_image",
         [](Scene& s) {
             convolve({1, 8, s.varying(1, 12, 19), s.varying(2, 7, 30)}, {16, 8, 3, 3},
                      {.strides = {2, 2}, .before = {1, 1}, .epilogue = {kAdd}})(s);
         }},
    });

/// One element of the image is `special`. The epilogue starts by adding an operand of the shape `addend`.
auto notFinite(double special, int64_t channels, int64_t filters, std::vector<Opcode> const& epilogue,
               Ints const& addend) {
    return [=](Scene& s) {
        std::vector<double> image(channels * 28 * 28, 1);
        image[27] = special;
        s.test(
            Sliding{}.applied(Conv{.epilogue = chain(epilogue)}, 2),
            {s.given(floatsOf({1, channels, 28, 28}, image)), s.weights({filters, channels, 1, 1}), s.weights(addend)});
    };
}

/// What a vendor's library needs help with.
CaseTable const kAwkwardConv(
    Conv::op(),
    {
        {"uneven_stem", convolve({1, 3, 16, 21}, {16, 3, 3, 3},
                                 {.strides = {2, 3}, .before = {0, 1}, .after = {1, 2}, .epilogue = {kAdd}})},
        {"uneven_depthwise",
         convolve({1, 6, 8, 8}, {6, 1, 3, 3}, {.strides = {2, 2}, .before = {0, 0}, .after = {1, 1}, .groups = 6})},
        {"waveform", convolve({2, 1, 203}, {16, 1, 10}, {.strides = {5}, .epilogue = {kRelu}})},
        {"relu_of_nan", notFinite(NAN, 16, 16, {kAdd, kRelu}, {16, 1, 1}), kAll},
        {"odd_relu_of_nan", notFinite(NAN, 3, 37, {kAdd, kRelu}, {37, 1, 1}), kAll},
        {"bias_of_infinity", notFinite(INFINITY, 8, 32, {kAdd}, {32, 1, 1}), kAll},
        {"residual_of_infinity", notFinite(INFINITY, 8, 32, {kAdd}, {1, 32, 28, 28})},
        {"tanh_of_infinity", notFinite(INFINITY, 8, 32, {kAdd, kTanh}, {32, 1, 1})},
    });

/// An infinity, a NaN and an infinite weight, each in a group of its own, beside groups that have none.
auto groupsApart(int64_t channels) {
    return [=](Scene& s) {
        constexpr int64_t kGroups = 6;
        constexpr int64_t kPixels = 30;
        std::vector<double> image(kGroups * channels * kPixels, 0.5);
        image[channels * kPixels + 7] = INFINITY;
        image[(5 * channels - 1) * kPixels + 22] = NAN;
        std::vector<double> filters(kGroups * channels * channels * 9, 0.25);
        filters[3 * channels * channels * 9 + 4] = -INFINITY;
        Conv conv = Sliding{.before = {1, 1}}.applied(Conv{}, 2);
        conv.groups = kGroups;
        s.test(conv, {s.given(floatsOf({1, kGroups * channels, 5, 6}, image)),
                      constantOf(s.graph(), floatsOf({kGroups * channels, channels, 3, 3}, filters))});
    };
}

CaseTable const kGroupedConv(
    Conv::op(),
    {
        {"groups_of_4",
         convolve({3, 40, 13, 19}, {40, 4, 3, 3},
                  {.before = {1, 1}, .groups = 10, .epilogue = {kAdd, kRelu}, .lying = kChannelsLast}),
         kAll},
        {"groups_of_8_strided",
         convolve({2, 64, 21, 18}, {64, 8, 3, 3},
                  {.strides = {2, 2}, .before = {1, 0}, .after = {1, 1}, .groups = 8, .epilogue = {kAdd, kAdd}})},
        {"groups_of_16_dilated",
         convolve({5, 48, 7, 7}, {48, 16, 3, 3},
                  {.before = {2, 1}, .dilations = {2, 1}, .groups = 3, .lying = kChannelsLast})},
        {"groups_of_24",
         convolve({2, 72, 9, 11}, {72, 24, 3, 3},
                  {.before = {1, 1}, .groups = 3, .epilogue = {kAdd, kAdd, kRelu}, .lying = kChannelsLast}),
         kAll},
        {"groups_of_56_to_70", convolve({2, 112, 6, 7}, {140, 56, 3, 3},
                                        {.strides = {2, 1}, .before = {1, 1}, .groups = 2, .epilogue = {kAdd}})},
        {"groups_of_one_tap",
         convolve({2, 120, 9, 5}, {48, 40, 1, 1}, {.groups = 3, .epilogue = {kAdd}, .lying = kChannelsLast})},
        {"groups_along_one_axis",
         convolve({2, 96, 83}, {96, 48, 40}, {.before = {20}, .after = {19}, .groups = 2, .epilogue = {kAdd, kGelu}})},
        {"groups_along_three_axes",
         convolve({2, 32, 4, 6, 5}, {32, 8, 3, 3, 3}, {.strides = {1, 2, 1}, .before = {1, 1, 1}, .groups = 4})},
        {"groups_dynamic",
         [](Scene& s) {
             convolve({s.varying(1, 2, 5), 32, s.varying(1, 9, 20), s.varying(2, 7, 18)}, {32, 16, 3, 3},
                      {.before = {1, 1}, .groups = 2, .epilogue = {kAdd}, .lying = kChannelsLast})(s);
         }},
        {"groups_of_4_apart", groupsApart(4)},
        {"groups_of_8_apart", groupsApart(8)},
        {"groups_of_24_apart", groupsApart(24)},
        {"three_axes_dilated", convolve({3, 40, 6, 7, 9}, {48, 40, 3, 2, 3},
                                        {.strides = {2, 1, 2},
                                         .before = {2, 0, 1},
                                         .after = {1, 1, 0},
                                         .dilations = {2, 3, 1},
                                         .epilogue = {kAdd, kRelu},
                                         .lying = kChannelsLast})},
    });

CaseTable const kDeconv(
    Deconv::op(),
    {
        {"doubling",
         convolve<Deconv>({2, 16, 7, 6}, {16, 24, 4, 4},
                          {.strides = {2, 2}, .before = {1, 1}, .epilogue = {kAdd, kRelu}}),
         kAll},
        {"extended", convolve<Deconv>({1, 5, 4, 5}, {5, 3, 3, 2},
                                      {.strides = {2, 3}, .before = {1, 0}, .after = {0, -2}, .epilogue = {kAdd}})},
        {"cropped",
         convolve<Deconv>({2, 8, 5, 6}, {8, 16, 3, 3}, {.strides = {2, 2}, .before = {0, 1}, .after = {1, 2}})},
        {"three_axes", convolve<Deconv>({1, 8, 3, 4, 3}, {8, 4, 2, 3, 2}, {.strides = {2, 1, 2}, .epilogue = {kAdd}}),
         kAll},
        {"grouped_weights_as_input",
         [](Scene& s) {
             Deconv deconv = Sliding{.strides = {2, 1}}.applied(Deconv{}, 2);
             deconv.groups = 2;
             s.test(deconv, {s.input({1, 6, 4, 5}), s.input({6, 4, 3, 2})});
         }},
        {"grouped_dilated",
         convolve<Deconv>({1, 8, 5, 5}, {8, 3, 3, 3}, {.dilations = {2, 1}, .groups = 2, .lying = kChannelsLast})},
        {"depthwise",
         convolve<Deconv>({1, 12, 5, 6}, {12, 1, 4, 4}, {.strides = {2, 2}, .before = {1, 1}, .groups = 12})},
        {"one_axis", convolve<Deconv>({2, 8, 11}, {8, 8, 5}, {.strides = {3}, .before = {1}})},
        {"dynamic",
         [](Scene& s) {
             convolve<Deconv>({s.varying(1, 2, 3), 8, s.varying(1, 4, 9), 5}, {8, 8, 2, 2}, {.strides = {2, 2}})(s);
         }},
        {"from_empty_image",
         [](Scene& s) {
             for (int64_t const window : {2, 3}) {
                 convolve<Deconv>({1, 8, s.varying(0, 4, 9), 5}, {8, 8, window, window}, {.strides = {2, 2}, .epilogue = {kAdd}})(s);
             }
         }},
    });

auto pooled(Shape const& image, Pool const& pool, Sliding const& sliding = {}, Type type = Type::kFloat32) {
    return [=](Scene& s) {
        // Mostly negative, so that padding taken for 0 wins a maximum and is seen.
        s.test(sliding.applied(pool, image.size() - 2), {s.input(type, image, {-9, 1}, sliding.lying)});
    };
}

constexpr ops::Pooling kAverage = ops::Pooling::kAverage;

CaseTable const kPool(
    Pool::op(),
    {
        {"max", pooled({2, 5, 13, 12}, {.window = {3, 3}}, {.strides = {2, 2}, .before = {1, 1}})},
        {"max_channels_last",
         pooled({2, 32, 14, 15}, {.window = {3, 3}}, {.strides = {2, 2}, .before = {1, 1}, .lying = kChannelsLast}), kAll},
        {"max_rounding_up", pooled({1, 8, 7, 8}, {.window = {2, 3}, .roundsUp = true}, {.strides = {2, 2}, .before = {1, 0}})},
        {"max_dilated", pooled({1, 3, 9, 9}, {.window = {2, 3}}, {.dilations = {3, 2}, .lying = kMisaligned})},
        {"max_indices", pooled({2, 3, 6, 7}, {.window = {2, 2}, .givesIndices = true}, {.before = {1, 0}})},
        {"max_int8", pooled({1, 4, 6, 6}, {.window = {2, 2}}, {.before = {1, 1}}, Type::kInt8), kFp32},
        {"max_three_axes", pooled({1, 2, 5, 6, 7}, {.window = {2, 3, 2}}, {.strides = {2, 1, 2}})},
        {"max_of_nan",
         [](Scene& s) {
             s.test(Sliding{}.applied(Pool{.window = {1, 2}}, 2), {s.given(floatsOf({1, 1, 1, 5}, {1, NAN, 3, 2, 4}))});
         }},
        {"average", pooled({2, 16, 9, 10}, {.kind = kAverage, .window = {3, 3}}, {.before = {1, 1}, .lying = kChannelsLast})},
        {"average_with_padding",
         pooled({1, 3, 8, 8}, {.kind = kAverage, .window = {3, 2}, .countsPadding = true}, {.before = {1, 0}, .after = {2, 1}})},
        {"average_overhanging", pooled({1, 8, 6, 8}, {.kind = kAverage, .window = {3, 3}, .roundsUp = true, .countsPadding = true},
                                       {.strides = {2, 2}, .before = {1, 1}})},
        {"average_one_axis", pooled({2, 3, 41}, {.kind = kAverage, .window = {5}}, {.strides = {3}})},
        {"dynamic",
         [](Scene& s) {
             pooled({s.varying(1, 2, 3), 8, s.varying(2, 9, 16), 7}, {.window = {2, 2}}, {.strides = {2, 2}})(s);
         }},
    });

} // namespace
} // namespace kiln::test
