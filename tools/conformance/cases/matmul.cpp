#include "tools/conformance/runner.h"
#include "tools/conformance/scene.h"

#include <kiln/ops/movement.h>
#include <kiln/ops/repeated_mask.h>

#include <cfloat>

namespace kiln::test {
namespace {

using enum Lying;
using enum Opcode;
using enum Precisions;
using ops::Attention;
using ops::MatMul;

/// Weights, a bias, and an operand of the result's shape for each further binary step.
auto linear(int64_t rows, int64_t depth, int64_t columns, std::vector<Opcode> const& afterBias = {}) {
    return [=](Scene& s) {
        std::vector<Opcode> steps{kAdd};
        Values inputs{s.input({rows, depth}), s.weights({depth, columns}), s.weights({columns})};
        for (Opcode const step : afterBias) {
            steps.push_back(step);
            if (operandCount(step) == 2) {
                inputs.push_back(s.input({rows, columns}));
            }
        }
        s.test(MatMul{chain(steps)}, inputs);
    };
}

auto product(Shape const& left, Shape const& right, Lying leftLying = kLinear, Lying rightLying = kLinear) {
    return [=](Scene& s) { s.test(MatMul{}, {s.input(left, leftLying), s.input(right, rightLying)}); };
}

auto reluOfNan(int64_t rows, int64_t depth, int64_t columns) {
    return [=](Scene& s) {
        std::vector<double> left(rows * depth, 1);
        left[17] = NAN;
        s.test(MatMul{chain({kAdd, kRelu})},
               {s.given(floatsOf({rows, depth}, left)), s.weights({depth, columns}), s.weights({columns})});
    };
}

auto beside(double number, double weight) {
    return [=](Scene& s) {
        std::vector<double> left(size_t{16} * 32, 0.3);
        left[37] = number;
        std::vector<double> right(size_t{32} * 8, -0.7);
        right[90] = weight;
        s.test(MatMul{}, {s.given(floatsOf({16, 32}, left)), constantOf(s.graph(), floatsOf({32, 8}, right))});
    };
}

auto bounded(int64_t depth, Bounds inputs, Bounds weights) {
    return [=](Scene& s) {
        s.test(MatMul{}, {s.input(Type::kFloat32, {8, depth}, inputs), s.weights({depth, 8}, Type::kFloat32, weights)});
    };
}

auto typedProduct(Type type, Bounds bounds = {}) {
    return [=](Scene& s) { s.test(MatMul{}, {s.input(type, {2, 9, 24}, bounds), s.input(type, {24, 16}, bounds)}); };
}

CaseTable const kMatMul(
    MatMul::op(),
    {
        {"aligned", product({128, 64}, {64, 128})},
        {"odd", product({37, 51}, {51, 29}), kAll},
        {"one_row", linear(1, 520, 1000)},
        {"one_column", product({70, 33}, {33, 1})},
        {"depth_of_one", product({19, 1}, {1, 23})},
        {"deep", linear(24, 3080, 72, {kRelu})},
        {"bias", linear(130, 200, 264), kAll},
        {"bias_gelu", linear(197, 136, 328, {kGelu})},
        {"bias_gelu_tanh", linear(40, 64, 48, {kGeluTanh})},
        {"bias_residual_relu", linear(300, 72, 136, {kAdd, kRelu})},
        {"bias_residual", linear(64, 256, 64, {kAdd})},
        {"odd_gate", linear(21, 35, 43, {kSigmoid, kMultiply})},
        {"transposed_left", product({72, 40}, {40, 56}, kTransposed)},
        {"transposed_right", product({3, 40, 64}, {3, 64, 56}, kLinear, kTransposed)},
        {"pitched", product({2, 50, 32}, {2, 32, 24}, kPitched, kPitched)},
        {"misaligned", product({16, 32}, {32, 16}, kMisaligned, kMisaligned)},
        {"reversed", product({9, 16}, {16, 8}, kReversed)},
        {"batches_broadcast", product({2, 1, 17, 24}, {3, 24, 8})},
        {"heads_in_place",
         [](Scene& s) {
             auto const heads = [&](Ints const& order) {
                 return ops::transpose(s.graph(), s.input({3, 12, 2, 8}), order);
             };
             s.test(MatMul{}, {heads({0, 2, 1, 3}), heads({0, 2, 3, 1})});
         }},
        {"single_rows", product({6, 1, 24}, {24, 16}, kPitched)},
        {"sums_beyond_float16",
         [](Scene& s) {
             constexpr Bounds kLarge{50, 100};
             s.test(MatMul{chain({kSqrt})},
                    {s.input(Type::kFloat32, {8, 64}, kLarge), s.weights({64, 8}, Type::kFloat32, kLarge)});
         }},
        {"relu_of_nan", reluOfNan(16, 16, 16), kAll},
        {"odd_relu_of_nan", reluOfNan(3136, 33, 37), kAll},
        {"infinite_input", beside(INFINITY, 1), kAll},
        {"infinite_weight", beside(1, -INFINITY), kAll},
        {"largest_input", beside(FLT_MAX, 1), kFp32},
        {"largest_weight", beside(1, -FLT_MAX), kFp32},
        // The rests of both factors beyond TF32 are negative.
        {"overflowing_product", bounded(8, {0x1.fffp99, 0x1.fff8p99}, {0x1.fffp99, 0x1.fff8p99}), kFp32},
        {"tiny_inputs", bounded(40, {-1e-30, 1e-30}, {-1e20, 1e20}), kFp32},
        // Tensor cores cut their sums off, which would add up to 1e-4 here.
        {"deep_of_one_sign", bounded(16384, {0.5, 1}, {0.5, 1}), kFp32},
        {"left_broadcast", product({16, 24}, {5, 24, 40})},
        {"no_depth", linear(5, 0, 8), kFp32},
        {"float16", typedProduct(Type::kFloat16), kFp32},
        {"float64", typedProduct(Type::kFloat64), kFp32},
        {"int32", typedProduct(Type::kInt32, {-200, 200}), kFp32},
        {"transposed_weights",
         [](Scene& s) {
             s.test(MatMul{}, {s.input({33, 48}), ops::transpose(s.graph(), s.weights({80, 48}), {1, 0})});
         }},
        {"live_weights", product({70, 200}, {200, 96}, kLinear, kTransposed), kAll},
        {"live_weights_in_pairs", product({2, 9, 520}, {520, 1000}, kLinear, kTransposed)},
        {"live_weights_pitched",
         [](Scene& s) {
             Value const weights = ops::transpose(s.graph(), s.input({48, 24}, kPitched), {1, 0});
             s.test(MatMul{chain({kAdd, kGelu})}, {s.input({s.varying(1, 37, 90), 24}), weights, s.input({48})});
         }},
        {"batches", product({3, 70, 136}, {3, 136, 104}), kAll},
        {"batches_of_transposed_left", product({2, 136, 75}, {2, 75, 72}, kTransposed), kAll},
        {"batches_both_transposed", product({2, 72, 24}, {2, 24, 44}, kTransposed, kTransposed)},
        {"batches_of_odd_columns", product({5, 27, 16}, {5, 16, 27}, kLinear, kTransposed)},
        {"deep_batches", product({2, 16, 1040}, {2, 1040, 64})},
        {"batches_of_three_axes", product({2, 1, 3, 9, 16}, {1, 4, 1, 16, 8})},
        {"batches_in_groups", product({2, 3, 30, 32}, {2, 1, 32, 40})},
        {"batches_beside_infinity",
         [](Scene& s) {
             std::vector<double> left(size_t{3} * 8 * 24, 0.5);
             left[size_t{8} * 24] = INFINITY;
             s.test(MatMul{}, {s.given(floatsOf({3, 8, 24}, left)), s.given(floatsOf({3, 24, 8}, left))});
         }},
        {"weights_for_each_item",
         [](Scene& s) {
             s.test(MatMul{chain({kAdd, kAdd, kRelu})}, {s.input({4, s.varying(1, 37, 90), 48}), s.weights({4, 48, 56}),
                                                         s.weights({4, 1, 56}), s.input({56})});
         }},
        {"dynamic_scores",
         [](Scene& s) {
             Dim const batch = s.varying(1, 2, 3);
             Dim const length = s.varying(1, 37, 150);
             auto const heads = [&](Ints const& order) {
                 return ops::transpose(s.graph(), s.input({batch, length, 2, 32}), order);
             };
             s.test(MatMul{chain({kAdd})}, {heads({0, 2, 1, 3}), heads({0, 2, 3, 1}), s.input({batch, 1, 1, length})});
         }},
        {"dynamic_gram",
         [](Scene& s) {
             Value const tokens = s.input({2, s.varying(1, 70, 200), 40});
             s.test(MatMul{}, {ops::transpose(s.graph(), tokens, {0, 2, 1}), tokens});
         }},
        {"row_bias",
         [](Scene& s) {
             s.test(MatMul{chain({kAdd})}, {s.weights({32, 24}), s.input({2, 24, 32}), s.weights({32, 1})});
         }},
        {"compared",
         [](Scene& s) {
             s.test(MatMul{chain({kLess})},
                    {s.input({12, 8}), s.weights({8, 16}), s.graph().scalar(0.3, Type::kFloat32)});
         },
         kFp32},
        {"into_wider_rows",
         [](Scene& s) {
             Value const part =
                 s.graph().add(MatMul{chain({kAdd})}, {s.input({21, 32}), s.weights({32, 24}), s.weights({24})});
             s.output(ops::concat(s.graph(), {s.input({21, 16}), part}, 1));
         }},
        {"dynamic_tokens",
         [](Scene& s) {
             Dim const batch = s.varying(1, 2, 3);
             Dim const length = s.varying(1, 37, 90);
             s.test(MatMul{chain({kAdd, kAdd})}, {s.input({batch, length, 96}), s.weights({96, 72}), s.weights({72}),
                                                  s.staged(s.input({batch, length, 72}))});
         }},
        {"dynamic_depth",
         [](Scene& s) {
             Dim const depth = s.varying(0, 16, 75);
             s.test(MatMul{}, {s.input({2, 20, depth}), s.input({2, depth, 32})});
         }},
        {"dynamic_broadcast",
         [](Scene& s) {
             Dim const batch = s.varying(1, 3, 3);
             s.test(MatMul{chain({kAdd})}, {s.input({3, 8, 16}), s.input({batch, 16, 8}), s.input({batch, 1, 8})});
         }},
    });

struct Heads {
    Dim batch;
    Dim queries;
    Dim keys;
    int64_t heads;
    int64_t groups;
    int64_t size;
    int64_t valueSize = size;
};

Values projections(Scene& s, Heads const& h, Lying lying = kLinear) {
    constexpr Bounds kWide{-2, 2};
    return {s.input(Type::kFloat32, {h.batch, h.queries, h.heads, h.size}, kWide, lying),
            s.input(Type::kFloat32, {h.batch, h.keys, h.groups, h.size}, kWide, lying),
            s.input({h.batch, h.keys, h.groups, h.valueSize}, lying)};
}

auto attend(Heads const& heads, bool causal = false, Lying lying = kLinear) {
    return [=](Scene& s) { s.test(Attention{1 / std::sqrt(heads.size), causal}, projections(s, heads, lying)); };
}

/// The first item sees every key, the second its last third, and the third none.
auto padded(double hidden, bool zeroesNan, bool zeroesMaskedRows = false) {
    return [=](Scene& s) {
        constexpr int64_t kKeys = 150;
        std::vector<double> mask(3 * kKeys, hidden);
        std::fill_n(mask.begin(), kKeys, 0);
        std::fill_n(mask.begin() + 2 * kKeys - kKeys / 3, kKeys / 3, 0);
        Values inputs = projections(s, {3, 20, kKeys, 2, 2, 64});
        inputs.push_back(s.given(floatsOf({3, 1, 1, kKeys}, mask)));
        s.test(Attention{0.125, false, zeroesNan, {}, zeroesMaskedRows}, inputs);
    };
}

/// A causal window of 150 keys. The second item starts with padding, whose queries see no key but hidden ones.
auto windowed(double hidden, int64_t length, bool causal) {
    return [=](Scene& s) {
        std::vector<double> mask;
        for (int64_t index = 0; index < 2 * length * length; ++index) {
            int64_t const query = index / length % length;
            int64_t const key = index % length;
            bool const isPadding = index >= length * length && key < 200;
            mask.push_back((key > query && !causal) || key + 150 <= query || isPadding ? hidden : 0);
        }
        Values inputs = projections(s, {2, length, length, 2, 1, 16});
        inputs.push_back(s.given(floatsOf({2, 1, length, length}, mask)));
        s.test(Attention{0.25, causal}, inputs);
    };
}

/// Each row's peak keeps rising, up to scores that a float cannot scale apart from it.
void risingScores(Scene& s) {
    constexpr int64_t kKeys = 600;
    std::vector<double> keys;
    for (int64_t index = 0; index < kKeys * 8; ++index) {
        int64_t const height = index / 8 / 20;
        keys.push_back(static_cast<double>(height));
    }
    std::vector<double> queries;
    for (int64_t index = 0; index < int64_t{48} * 8; ++index) {
        queries.push_back(std::ldexp(index / 8 % 2 == 0 ? 1 : -1, static_cast<int>(index / 16) - 9));
    }
    s.test(Attention{0.3}, {s.given(floatsOf({1, 48, 1, 8}, queries)), s.given(floatsOf({1, kKeys, 1, 8}, keys)),
                            s.input({1, kKeys, 1, 8})});
}

/// The hidden keys hold NaN, and the second item sees no key.
void hiddenGarbage(Scene& s) {
    constexpr int64_t kKeys = 70;
    constexpr int64_t kSeen = 20;
    std::vector<double> mask(2 * kKeys, -INFINITY);
    std::fill_n(mask.begin(), kSeen, 0);
    std::vector<double> keys(2 * kKeys * 16, NAN);
    for (int64_t index = 0; index < kSeen * 16; ++index) {
        keys[index] = static_cast<double>(index % 7) / 4;
    }
    s.test(Attention{.scale = 0.25, .zeroesMaskedRows = true, .maskReplaces = true},
           {s.input({2, 9, 1, 16}), s.given(floatsOf({2, kKeys, 1, 16}, keys)), s.input({2, kKeys, 1, 16}),
            s.given(floatsOf({2, 1, 1, kKeys}, mask))});
}

CaseTable const
    kAttention(Attention::op(),
               {
                   {"heads_of_64", attend({2, 128, 128, 3, 3, 64}), kAll},
                   {"odd_lengths", attend({1, 197, 197, 2, 2, 64})},
                   {"one_query", attend({2, 1, 300, 2, 2, 128})},
                   {"odd_heads", attend({2, 19, 45, 3, 3, 26, 10})},
                   {"grouped_causal", attend({1, 150, 150, 4, 2, 32}, true)},
                   {"causal_with_more_keys", attend({1, 40, 100, 1, 1, 80}, true)},
                   {"misaligned", attend({1, 33, 33, 2, 2, 16}, false, kMisaligned)},
                   {"long_causal", attend({1, 530, 530, 1, 1, 64}, true)},
                   {"wide_heads", attend({1, 70, 140, 1, 1, 256, 200})},
                   {"wider_values", attend({1, 70, 81, 2, 1, 40, 96}, false, kPitched)},
                   {"negative_scale", [](Scene& s) { s.test(Attention{-0.5}, projections(s, {1, 20, 90, 1, 1, 16})); }},
                   {"narrow_causal_mask",
                    [](Scene& s) {
                        Values inputs = projections(s, {2, 70, 70, 2, 2, 64});
                        inputs.push_back(s.input(Type::kBFloat16, {2, 1, 70, 70}, {-4, 4}, kMisaligned));
                        s.test(Attention{0.1, true}, inputs);
                    }},
                   {"lowest_mask", padded(-3.4028234663852886e38, false)},
                   {"infinite_mask", padded(-INFINITY, false)},
                   {"infinite_mask_zeroed", padded(-INFINITY, true)},
                   {"masked_rows_zeroed", padded(-INFINITY, false, true)},
                   {"lowest_window", windowed(-3.4028234663852886e38, 600, false)},
                   {"infinite_window", windowed(-INFINITY, 451, true)},
                   {"window_for_all_items",
                    [](Scene& s) {
                        std::vector<double> mask;
                        for (int64_t index = 0; index < int64_t{400} * 400; ++index) {
                            mask.push_back(std::abs(index / 400 - index % 400) > 40 ? -1e9 : 0);
                        }
                        Values inputs = projections(s, {3, 400, 400, 1, 1, 16});
                        inputs.push_back(s.given(floatsOf({1, 1, 400, 400}, mask)));
                        s.test(Attention{0.25}, inputs);
                    }},
                   {"rising_scores", risingScores},
                   {"more_jobs_than_blocks", attend({9, 200, 70, 17, 1, 8}, true)},
                   {"heads_of_128", attend({1, 200, 400, 2, 1, 128})},
                   {"hidden_garbage", hiddenGarbage},
                   {"bias_for_each_head",
                    [](Scene& s) {
                        Values inputs = projections(s, {2, 49, 49, 3, 3, 32});
                        inputs.push_back(s.weights({1, 3, 49, 49}));
                        s.test(Attention{0.2}, inputs);
                    }},
                   {"dynamic_packed",
                    [](Scene& s) {
                        Dim const batch = s.varying(1, 2, 3);
                        Dim const length = s.varying(1, 70, 131);
                        Value const packed = s.input({batch, length, 3 * 64});
                        Values inputs;
                        for (int64_t const start : {0, 64, 128}) {
                            inputs.push_back(ops::reshape(s.graph(), ops::slice(s.graph(), packed, 2, start, 64),
                                                          {batch, length, 2, 32}));
                        }
                        inputs.push_back(s.input({batch, 1, 1, length}));
                        s.test(Attention{0.5}, inputs);
                    }},
                   {"dynamic_keys", [](Scene& s) { attend({1, 5, s.varying(0, 9, 70), 2, 1, 16})(s); }},
               });

CaseTable const kRepeatedMask(ops::RepeatedMaskAttention::op(),
                              {{"windows", [](Scene& s) {
                                    Dim const images = s.varying(1, 2, 3);
                                    Values inputs(3);
                                    for (Value& input : inputs) {
                                        input = ops::reshape(s.graph(), s.input({images, 4, 49, 96}),
                                                             {images * 4, 49, 3, 32});
                                    }
                                    inputs.push_back(s.weights({4, 3, 49, 49}, Type::kFloat32, {-4, 4}));
                                    s.test(ops::RepeatedMaskAttention{{0.2}}, inputs);
                                }}});

} // namespace
} // namespace kiln::test
