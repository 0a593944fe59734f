#include "tools/conformance/scene.h"

#include <kiln/ops/indexing.h>

namespace kiln::test {
namespace {

using enum Lying;
using enum Precisions;
using enum Type;
using enum ops::Combine;

/// Indices run from -`reach` to `reach`, which may be past both ends.
template <typename Schema>
auto gathered(Schema const& schema, Shape const& data, Shape const& indices, double reach, Lying lying = kLinear,
              Type type = kFloat32, Type indexType = kInt64) {
    return [=](Scene& s) {
        s.test(schema, {s.input(type, data, {-99, 99}, lying), s.input(indexType, indices, {-reach, reach})});
    };
}

CaseTable const
    kGather(ops::Gather::op(),
            {
                {"embedding",
                 [](Scene& s) {
                     s.test(ops::Gather{0}, {s.weights({100, 96}),
                                             s.input(kInt64, {s.varying(1, 2, 3), s.varying(0, 9, 40)}, {0, 99})});
                 },
                 kAll},
                {"out_of_range", gathered(ops::Gather{1}, {3, 7, 5}, {4, 6}, 9)},
                {"checked", gathered(ops::Gather{1, true}, {3, 7, 5}, {4, 6}, 6)},
                {"last_axis", gathered(ops::Gather{1}, {33, 20}, {50}, 19, kTransposed, kFloat32, kInt32)},
                {"scalar_index", gathered(ops::Gather{1}, {4, 9, 16}, {}, 8, kMisaligned)},
                {"bools", gathered(ops::Gather{0}, {9, 3}, {11}, 10, kLinear, kBool), kFp32},
                {"int64", gathered(ops::Gather{0}, {9}, {2, 11}, 10, kLinear, kInt64), kFp32},
                {"huge_indices", gathered(ops::Gather{0}, {9, 4}, {30}, 1e15), kFp32},
                {"dynamic_data", [](Scene& s) { gathered(ops::Gather{0}, {s.varying(0, 4, 9), 8}, {12}, 6)(s); }},
            });

CaseTable const
    kGatherElements(ops::GatherElements::op(),
                    {
                        {"rows", gathered(ops::GatherElements{1}, {5, 9}, {5, 31}, 11)},
                        {"checked", gathered(ops::GatherElements{1, true}, {5, 9}, {5, 31}, 8)},
                        {"smaller_indices",
                         gathered(ops::GatherElements{1}, {4, 6, 7}, {3, 2, 5}, 5, kTransposed, kInt32, kInt32), kFp32},
                        {"dynamic",
                         [](Scene& s) {
                             Dim const columns = s.varying(1, 5, 40);
                             gathered(ops::GatherElements{0}, {s.varying(0, 4, 6), columns}, {3, columns}, 5)(s);
                         }},
                    });

CaseTable const kGatherNd(
    ops::GatherNd::op(),
    {
        {"elements", gathered(ops::GatherNd{}, {5, 6}, {3, 9, 2}, 6, kLinear, kBool), kFp32},
        {"slices", gathered(ops::GatherNd{}, {4, 5, 16}, {13, 2}, 5, kPitched)},
        {"checked", gathered(ops::GatherNd{0, true}, {4, 5, 16}, {13, 2}, 3)},
        {"batched", gathered(ops::GatherNd{1}, {3, 6, 7}, {3, 4, 1}, 7, kLinear, kFloat32, kInt32)},
        {"dynamic",
         [](Scene& s) { gathered(ops::GatherNd{}, {s.varying(1, 3, 5), 4}, {s.varying(0, 6, 50), 2}, 4)(s); }},
    });

/// Positions repeat, so the order of the updates must not matter.
template <typename Schema>
auto combined(Schema const& schema, Shape const& indices, Shape const& updates, Type type = kFloat32) {
    return [=](Scene& s) {
        s.test(schema,
               {s.input(type, {6, 9}, {-2, 2}), s.input(kInt64, indices, {-7, 7}), s.input(type, updates, {-2, 2})});
    };
}

CaseTable const kScatterElements(
    ops::ScatterElements::op(),
    {
        {"replace",
         [](Scene& s) {
             s.test(ops::ScatterElements{1},
                    {s.input({3, 5}, kTransposed), s.given(integersOf(kInt32, {2, 3}, {4, -5, 7, 1, -6, 2})),
                     s.input({2, 3})});
         }},
        {"add", combined(ops::ScatterElements{0, kAdd}, {11, 9}, {11, 9})},
        {"multiply_int32", combined(ops::ScatterElements{1, kMultiply}, {5, 8}, {5, 8}, kInt32), kFp32},
        {"max", combined(ops::ScatterElements{0, kMax}, {20, 4}, {20, 4})},
        {"dynamic",
         [](Scene& s) {
             Shape const shape{s.varying(0, 4, 30), 9};
             combined(ops::ScatterElements{0, kMin}, shape, shape)(s);
         }},
    });

CaseTable const kScatterNd(ops::ScatterNd::op(),
                           {
                               {"replace",
                                [](Scene& s) {
                                    s.test(ops::ScatterNd{}, {s.staged(s.input({3, 4, 8})),
                                                              s.given(integersOf(kInt64, {3, 2}, {2, -1, 0, 4, -3, 1})),
                                                              s.input({3, 8})});
                                }},
                               {"add_rows", combined(ops::ScatterNd{kAdd}, {10, 1}, {10, 9})},
                               {"min_int64", combined(ops::ScatterNd{kMin}, {4, 20, 2}, {4, 20}, kInt64), kFp32},
                           });

template <typename Schema>
auto searched(Schema const& schema, Shape const& shape, Type type = kFloat32, Bounds bounds = {}) {
    return [=](Scene& s) { s.test(schema, {s.input(type, shape, bounds)}); };
}

CaseTable const
    kNonZero(ops::NonZero::op(),
             {
                 {"bools", searched(ops::NonZero{}, {7, 31, 23}, kBool), kFp32},
                 {"none", searched(ops::NonZero{}, {4, 5}, kInt32, {0, 0}), kFp32},
                 {"floats", [](Scene& s) { s.test(ops::NonZero{}, {s.given(floatsOf({5}, {0, -0.0, NAN, 2, 0}))}); }},
                 {"dynamic", [](Scene& s) { searched(ops::NonZero{}, {s.varying(0, 9, 70), 3}, kInt64)(s); }, kFp32},
             });

CaseTable const kTopK(ops::TopK::op(),
                      {
                          {"few_of_many", searched(ops::TopK{1, 5}, {3, 1000})},
                          {"many_of_many", searched(ops::TopK{1, 300}, {2, 8400})},
                          {"all_smallest_first", searched(ops::TopK{1, 37, false}, {2, 37, 5})},
                          {"ties", searched(ops::TopK{0, 50}, {200, 3}, kInt32, {-3, 3}), kFp32},
                          {"nan_and_zeros",
                           [](Scene& s) {
                               Value const row = s.given(floatsOf({7}, {1, -0.0, NAN, -INFINITY, 0, INFINITY, -0.0}));
                               s.test(ops::TopK{0, 7}, {row});
                               s.test(ops::TopK{0, 6, false}, {row});
                           },
                           kFp32},
                          {"dynamic",
                           [](Scene& s) {
                               Dim const length = s.varying(0, 20, 90);
                               searched(ops::TopK{1, minOf(length, 25)}, {2, length})(s);
                           }},
                      });

} // namespace
} // namespace kiln::test
