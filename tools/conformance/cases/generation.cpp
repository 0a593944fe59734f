#include "tools/conformance/scene.h"

#include <kiln/ops/generation.h>

namespace kiln::test {
namespace {

using enum Lying;
using enum Precisions;
using enum Type;

Value listOf(Scene& s, Ints const& numbers, Type type = kInt32) {
    return s.given(integersOf(type, {std::ssize(numbers)}, numbers));
}

void turn(Scene& s, Dim tokens, int64_t heads, int64_t features, Lying lying) {
    Shape const angles{tokens, features / 2};
    s.test(ops::Rotary{}, {s.input({tokens, heads, features}, lying), s.input(angles), s.input(angles)});
}

CaseTable const kRotary(ops::Rotary::op(),
                        {
                            {"packed", [](Scene& s) { turn(s, 5, 6, 64, kPitched); }, kAll},
                            {"odd_half", [](Scene& s) { turn(s, 3, 2, 10, kReversed); }},
                            {"dynamic", [](Scene& s) { turn(s, s.varying(0, 1, 40), 3, 16, kLinear); }},
                        });

/// A staged cache is written in place.
auto written(Shape const& cache, Ints const& slots, Lying lying, bool isStaged) {
    return [=](Scene& s) {
        Shape const heads{std::ssize(slots), cache[2], cache[4]};
        Value const before = isStaged ? s.staged(s.input(cache)) : s.input(cache);
        Value const after =
            s.graph().add(ops::CacheWrite{}, {before, s.input(heads, lying), s.input(heads), listOf(s, slots)});
        s.output(isStaged ? s.staged(after) : after);
    };
}

CaseTable const kCacheWrite(ops::CacheWrite::op(),
                            {
                                {"in_place", written({4, 2, 3, 16, 64}, {15, 16, -1, 63, 0}, kPitched, true), kAll},
                                {"one_token_pages", written({40, 2, 1, 1, 32}, {39, -1, 0, 7}, kPitched, true), kAll},
                                {"copied", written({3, 2, 2, 5, 6}, {14, 4, 5}, kMisaligned, false)},
                            });

struct Stretch {
    int64_t sequence;
    int64_t firstPosition;
    int64_t count;
};

/// Three sequences have `width` pages each, in no order.
auto attended(ops::PagedAttention const& attention, int64_t heads, Shape const& page, int64_t width,
              std::vector<Stretch> const& runs) {
    return [=](Scene& s) {
        Ints sequences;
        Ints positions;
        for (Stretch const& run : runs) {
            for (int64_t token = 0; token < run.count; ++token) {
                sequences.push_back(run.sequence);
                positions.push_back(run.firstPosition + token);
            }
        }
        s.test(attention,
               {s.input({std::ssize(positions), heads, page[2]}, kPitched), s.input({11, 2, page[0], page[1], page[2]}),
                s.input(kInt32, {3, width}, {0, 10}), listOf(s, sequences), listOf(s, positions)});
    };
}

/// What lies past a sequence's last token, and before its window, is NaN.
void attendAmidGarbage(Scene& s) {
    constexpr int64_t kFeatures = 64;
    HostTensor cache = randomTensor(kBFloat16, {2, 2, 1, 16, kFeatures}, 3);
    std::vector<double> numbers = cache.reals();
    for (int64_t index = 0; index < cache.count(); ++index) {
        int64_t const position = index / (32 * kFeatures) * 16 + index / kFeatures % 16;
        numbers[index] = position < 9 || position > 20 ? NAN : numbers[index];
    }
    s.test(ops::PagedAttention{0.2, 10},
           {s.input({5, 2, kFeatures}), s.staged(s.given(floatsOf(cache.shape, numbers))),
            s.given(integersOf(kInt32, {1, 3}, {0, 1, -1})), listOf(s, Ints(5, 0)), listOf(s, {18, 19, 20, 20, 18})});
}

CaseTable const kPagedAttention(
    ops::PagedAttention::op(),
    {
        {"decoding", attended({0.3}, 8, {2, 16, 128}, 40, {{2, 639, 1}, {0, 0, 1}, {1, 16, 1}, {0, -1, 1}}), kAll},
        {"prompts", attended({0.4}, 9, {3, 16, 64}, 5, {{1, 70, 1}, {0, 0, 37}, {2, 29, 23}}), kAll},
        {"window", attended({0.1, 21}, 4, {1, 16, 256}, 9, {{0, 130, 14}, {1, 15, 9}})},
        {"ungrouped", attended({0.5}, 2, {2, 16, 64}, 3, {{1, 3, 40}})},
        {"many_heads", attended({0.2}, 24, {2, 16, 128}, 30, {{0, 477, 3}, {1, 200, 1}, {2, 150, 11}}), kAll},
        {"long_runs", attended({0.3, 150}, 1, {1, 16, 128}, 30, {{0, 200, 130}, {1, 5, 1}, {2, 0, 150}})},
        {"odd_sizes", attended({0.5, 7}, 6, {2, 5, 10}, 8, {{0, 2, 12}, {2, 39, 1}, {1, -1, 1}})},
        {"garbage", attendAmidGarbage},
        {"dynamic",
         [](Scene& s) {
             Dim const tokens = s.varying(0, 1, 300);
             s.test(ops::PagedAttention{0.25}, {s.input({tokens, 4, 64}), s.input({s.varying(3, 4, 6), 2, 2, 16, 64}),
                                                s.input(kInt32, {2, s.varying(4, 5, 9)}, {0, 2}),
                                                s.input(kInt32, {tokens}, {0, 1}), s.input(kInt32, {tokens}, {0, 63})});
         }},
    });

auto drawn(int64_t vocabulary, Bounds temperatures, Bounds topK, Bounds topP) {
    return [=](Scene& s) {
        constexpr int64_t kRows = 24;
        auto const settings = [&](Bounds bounds) {
            return s.given(randomTensor(kFloat32, {kRows}, vocabulary, bounds.low, bounds.high));
        };
        s.test(ops::Sample{},
               {s.input(kFloat32, {kRows, vocabulary}, {-4, 4}), settings(temperatures), s.input(kInt32, {kRows}, topK),
                settings(topP), s.input(kInt64, {kRows}, {-1e15, 1e15})});
    };
}

CaseTable const kSample(ops::Sample::op(),
                        {
                            {"greedy", drawn(9000, {0, 0}, {0, 5}, {0, 1})},
                            {"temperature", drawn(5003, {0.1, 2}, {0, 0}, {1, 1})},
                            {"top_k", drawn(3000, {1, 3}, {1, 40}, {1, 1})},
                            {"top_p", drawn(2100, {0.5, 3}, {0, 0}, {0, 1})},
                            {"large_vocabulary", drawn(33001, {0, 2}, {0, 60}, {0.2, 1.1}), kFp32},
                            {"both", drawn(70, {0.5, 3}, {0, 90}, {0.2, 1.1})},
                            {"not_finite",
                             [](Scene& s) {
                                 HostTensor const logits = floatsOf({4, 3}, {NAN, -1, NAN, 0, INFINITY, INFINITY, NAN,
                                                                             -INFINITY, NAN, -INFINITY, -0.0, 0});
                                 s.test(ops::Sample{},
                                        {s.given(logits), s.given(floatsOf({4}, {1, 1, 1, 0})), listOf(s, {2, 0, 1, 0}),
                                         s.given(floatsOf({4}, {0.5, 1, 1, 1})), listOf(s, {1, 2, 3, 4}, kInt64)});
                             },
                             kFp32},
                        });

} // namespace
} // namespace kiln::test
