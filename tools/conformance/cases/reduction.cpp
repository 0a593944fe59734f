#include "tools/conformance/scene.h"

#include <kiln/ops/embedding.h>

namespace kiln::test {
namespace {

using enum Lying;
using enum Precisions;
using enum Type;
using enum ops::Reduction;
using ops::Normalize;
using ops::Reduce;
using ops::Scan;
using ops::Softmax;

template <typename Schema>
auto over(Shape const& shape, Schema const& schema, Lying lying = kLinear, Type type = kFloat32,
          Bounds bounds = {-1, 2}) {
    return [=](Scene& s) { s.test(schema, {s.input(type, shape, bounds, lying)}); };
}

HostTensor awkwardRows() {
    return floatsOf({4, 4},
                    {1, NAN, 3, NAN, -INFINITY, -INFINITY, -INFINITY, -INFINITY, 2, 5, 5, 2, -INFINITY, 0, -90, 90});
}

CaseTable const
    kReduce(Reduce::op(),
            {
                {"sum_of_rows", over({37, 1001}, Reduce{kSum, {1}}), kAll},
                {"sum_of_columns", over({700, 45}, Reduce{kSum, {0}})},
                {"mean_of_all", over({3, 50021}, Reduce{kMean, {0, 1}})},
                {"min_of_all", over({3, 50021}, Reduce{kMin, {0, 1}}), kFp32},
                {"max_of_all", over({2, 9, 31, 37}, Reduce{kMax, {0, 1, 2, 3}}, kChannelsLast), kFp32},
                {"mean_of_long_columns", over({9001, 24}, Reduce{kMean, {0}})},
                {"min_of_long_rows", over({2, 40001}, Reduce{kMin, {1}}, kLinear, kInt8, {3, 127}), kFp32},
                {"dynamic_long_sum",
                 [](Scene& s) { over({s.varying(1, 2, 3), s.varying(0, 30000, 40000)}, Reduce{kSum, {1}})(s); }},
                {"mean_beyond_fp16", over({2, 4096}, Reduce{kMean, {1}}, kLinear, kFloat32, {50, 60})},
                {"mean_of_planes", over({2, 19, 7, 7}, Reduce{kMean, {2, 3}})},
                {"mean_channels_last", over({3, 136, 7, 7}, Reduce{kMean, {2, 3}}, kChannelsLast)},
                {"max_apart", over({4, 5, 6, 7}, Reduce{kMax, {0, 2}}, kMisaligned)},
                {"min_of_short_rows", over({300, 3}, Reduce{kMin, {1}}, kReversed)},
                {"product", over({6, 9}, Reduce{kProduct, {1}})},
                {"no_axes", over({5, 3}, Reduce{kSum, {}}), kFp32},
                {"sum_int32", over({5, 77}, Reduce{kSum, {1}}, kLinear, kInt32, {-2e9, 2e9}), kFp32},
                {"mean_int64", over({9, 4}, Reduce{kMean, {0}}, kLinear, kInt64, {-1e15, 1e15}), kFp32},
                {"max_int8", over({5, 6}, Reduce{kMax, {1}}, kLinear, kInt8, {-128, -1}), kFp32},
                {"min_bool", over({20, 2}, Reduce{kMin, {1}}, kLinear, kBool), kFp32},
                {"sum_float64", over({3, 200}, Reduce{kSum, {1}}, kLinear, kFloat64), kFp32},
                {"arg_max", over({7, 1000}, Reduce{kArgMax, {1}})},
                {"arg_min_of_ties", over({3, 300, 5}, Reduce{kArgMin, {1}}, kLinear, kInt32, {0, 9}), kFp32},
                {"arg_max_last_of_ties", over({4, 2100}, Reduce{kArgMax, {1}, true}, kLinear, kInt32, {0, 9}), kFp32},
                {"nan_and_infinity",
                 [](Scene& s) {
                     for (ops::Reduction const kind : {kMin, kMax, kArgMin, kArgMax}) {
                         s.test(Reduce{kind, {1}}, {s.given(awkwardRows())});
                     }
                 },
                 kFp32},
                {"dynamic_sum",
                 [](Scene& s) { over({s.varying(1, 4, 9), s.varying(0, 70, 2100)}, Reduce{kSum, {1}})(s); }},
                {"dynamic_mean", [](Scene& s) { over({2, s.varying(0, 9, 130), 24}, Reduce{kMean, {1}})(s); }},
                {"dynamic_max", [](Scene& s) { over({3, s.varying(0, 5, 40)}, Reduce{kMax, {1}})(s); }},
            });

CaseTable const kScan(Scan::op(),
                      {
                          {"rows", over({3, 2500}, Scan{kSum, 1})},
                          {"columns_backwards", over({2, 37, 9}, Scan{kSum, 1, false, true}, kTransposed)},
                          {"exclusive_product", over({4, 7}, Scan{kProduct, 1, true})},
                          {"int64", over({2, 300}, Scan{kSum, 1, true, true}, kLinear, kInt64, {-1e15, 1e15}), kFp32},
                          {"dynamic", [](Scene& s) { over({2, s.varying(0, 33, 600)}, Scan{kSum, 1})(s); }},
                      });

CaseTable const
    kSoftmax(Softmax::op(),
             {
                 {"rows", over({37, 197}, Softmax{1}, kLinear, kFloat32, {-4, 4}), kAll},
                 {"aligned_rows", over({2, 9, 128}, Softmax{2}, kPitched)},
                 {"long_rows", over({2, 30011}, Softmax{1, true}, kLinear, kFloat32, {-9, 9})},
                 {"short_rows", over({301, 2}, Softmax{1}, kMisaligned)},
                 {"large_scores", over({5, 40}, Softmax{1}, kLinear, kFloat32, {1000, 1008})},
                 {"channels", over({2, 21, 6, 5}, Softmax{1})},
                 {"channels_last_logarithm", over({2, 8, 6, 5}, Softmax{1, true}, kChannelsLast)},
                 {"float16", over({4, 50}, Softmax{1}, kLinear, kFloat16), kFp32},
                 {"nan_and_infinity", [](Scene& s) { s.test(Softmax{1}, {s.given(awkwardRows())}); }},
                 {"dynamic", [](Scene& s) { over({s.varying(0, 3, 5), s.varying(1, 50, 1100)}, Softmax{1})(s); }},
             });

Program gainAndBias() { return chain({Opcode::kMultiply, Opcode::kAdd}); }

auto layerNorm(Shape const& shape, Bounds bounds = {}, Lying lying = kLinear) {
    return [=](Scene& s) {
        Ints const row{toInt(shape.back())};
        s.test(Normalize{.firstAxis = std::ssize(shape) - 1, .epsilon = 1e-5, .epilogue = gainAndBias()},
               {s.input(kFloat32, shape, bounds, lying), s.weights(row), s.weights(row)});
    };
}

auto residualNorm(Shape const& shape, bool alsoGivesInput) {
    return [=](Scene& s) {
        Ints const row{toInt(shape.back())};
        s.test(Normalize{std::ssize(shape) - 1, 1e-12, true, chain({Opcode::kAdd, Opcode::kAdd}), alsoGivesInput,
                         gainAndBias()},
               {s.staged(s.input(shape)), s.weights(row), s.input(shape), s.weights(row), s.weights(row)});
    };
}

CaseTable const kNormalize(
    Normalize::op(),
    {
        {"layer", layerNorm({2, 19, 768}), kAll},
        {"odd_rows", layerNorm({35, 77}, {}, kMisaligned)},
        {"long_rows", layerNorm({2, 20011})},
        {"transposed", layerNorm({2, 30, 24}, {}, kTransposed)},
        {"far_from_zero", layerNorm({6, 384}, {20, 22})},
        {"variance_beyond_fp16", layerNorm({3, 64}, {-3000, 3000})},
        {"residual", residualNorm({3, 11, 384}, false)},
        {"residual_kept", residualNorm({50, 100}, true)},
        {"plain_float16", over({5, 48}, Normalize{1, 1e-5}, kLinear, kFloat16, {-900, 900}), kFp32},
        {"root_mean_square",
         [](Scene& s) {
             s.test(
                 Normalize{.firstAxis = 1, .epsilon = 0.1, .centered = false, .epilogue = chain({Opcode::kMultiply})},
                 {s.input(kFloat32, {9, 1024}, {0, 1}), s.weights({1024})});
         }},
        {"instance",
         [](Scene& s) {
             s.test(Normalize{.firstAxis = 2, .epsilon = 1e-5, .epilogue = gainAndBias()},
                    {s.input({2, 8, 13, 9}, kChannelsLast), s.weights({8, 1, 1}), s.weights({8, 1, 1})});
         }},
        {"groups",
         [](Scene& s) {
             s.test(Normalize{.firstAxis = 2, .epsilon = 1e-5, .epilogue = gainAndBias()},
                    {s.input({2, 3, 4, 50}), s.weights({3, 4, 1}), s.weights({3, 4, 1})});
         }},
        {"dynamic_rows", [](Scene& s) { residualNorm({s.varying(1, 2, 3), s.varying(0, 7, 33), 96}, true)(s); }},
        {"dynamic_length", [](Scene& s) { over({2, 3, s.varying(1, 40, 1300)}, Normalize{2, 1e-3})(s); }},
    });

CaseTable const kGatherNormalize(
    ops::GatherNormalize::op(),
    {
        {"words_types_and_positions",
         [](Scene& s) {
             Dim const batch = s.varying(1, 2, 3);
             Dim const tokens = s.varying(0, 9, 40);
             s.test(ops::GatherNormalize{{2, 1e-12, true, chain({Opcode::kAdd, Opcode::kAdd}), true, gainAndBias()},
                                         {0, 2},
                                         true},
                    {s.weights({100, 96}), s.input({tokens, 96}), s.weights({2, 96}),
                     s.input(kInt64, {batch, tokens}, {0, 99}), s.input(kInt32, {tokens}, {0, 1}), s.weights({96}),
                     s.weights({96})});
         },
         kAll},
        {"out_of_range",
         [](Scene& s) {
             s.test(ops::GatherNormalize{{1, 1e-5}, {0}},
                    {s.input({s.varying(0, 4, 9), 3, 7}, kMisaligned), s.input(kInt64, {30}, {-12, 12})});
         }},
        {"one_index_for_a_broadcast_row",
         [](Scene& s) {
             s.test(ops::GatherNormalize{{1, 1e-5, true, chain({Opcode::kMultiply})}, {1}},
                    {s.input({5, 4, 24}), s.weights({6, 1, 24}), s.input(kInt32, {}, {-6, 5})});
         }},
    });

} // namespace
} // namespace kiln::test
