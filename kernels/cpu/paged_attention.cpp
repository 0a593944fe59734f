#include "kernels/cpu/paged_attention.h"

#include "kernels/cpu/head_rows.h"
#include "kernels/cpu/rows.h"
#include "kernels/cpu/scratch.h"

#include <atomic>
#include <cmath>

namespace kiln::cpu {
namespace {

bool attendWithGroup(PagedShape const& shape, PagedTensors const& tensors, int64_t token, int64_t group,
                     float* scores) {
    int64_t const heads = shape.heads / shape.groups;
    int64_t const features = shape.features;
    int64_t const length = shape.pageTokens;
    float* const output = tensors.output + (token * shape.groups + group) * heads * features;
    std::fill_n(output, heads * features, 0.0F);
    int64_t const end = int64_t{tensors.positions[token]} + 1;
    int64_t const sequence = tensors.sequences[token];
    if (end <= 0 || end > shape.sequencePages * length || sequence < 0 || sequence >= shape.sequences) {
        return end <= 0;
    }
    Range const seen{shape.window == 0 ? 0 : std::max<int64_t>(end - shape.window, 0), end};
    int32_t const* const pages = tensors.pages + sequence * shape.sequencePages;
    if (std::any_of(pages + seen.first / length, pages + divideUp(end, length),
                    [&](int32_t page) { return page < 0 || page >= shape.cachePages; })) {
        return false;
    }
    int64_t const slabFloats = length * features;
    int64_t const share = divideUp(slabFloats, heads);
    // Calls body(head, its scores, rows) for what is seen of each page.
    auto const forPages = [&](int64_t part, auto const& body) {
        for (int64_t key = seen.first, count = 0; key < end; key += count) {
            count = std::min(length - key % length, end - key);
            auto const slabOf = [&](int64_t position) {
                return tensors.cache +
                       ((int64_t{pages[position / length]} * 2 + part) * shape.groups + group) * slabFloats;
            };
            HeadRows const rows{slabOf(key) + key % length * features, count, features, features};
            // Pages lie anywhere, so the processor cannot foresee the next.
            float const* const upcoming = slabOf(std::min(key + count, end - 1));
            for (int64_t head = 0; head < heads; ++head) {
                for (int64_t index = head * share; index < (head + 1) * share; index += kLineFloats) {
                    __builtin_prefetch(upcoming + index);
                }
                body(head, scores + head * seen.size() + key - seen.first, rows);
            }
        }
    };
    forPages(0, [&](int64_t head, float* own, HeadRows const& keys) {
        scoreKeys(tensors.queries + token * shape.tokenStride + (group * heads + head) * shape.headStride, keys, own);
    });
    std::transform(scores, scores + heads * seen.size(), scores, [&](float score) { return score * shape.scale; });
    for (int64_t head = 0; head < heads; ++head) {
        softmaxRow(scores + head * seen.size(), scores + head * seen.size(), seen.size(), false);
    }
    forPages(1, [&](int64_t head, float const* own, HeadRows const& values) {
        addWeightedValues(own, values, output + head * features);
    });
    return true;
}

} // namespace

bool attendToPages(PagedShape const& shape, PagedTensors const& tensors, float* scratch, int threads) {
    std::atomic<bool> isInRange = true;
    parallelTasks(threads, shape.tokens * shape.groups, [&](int64_t task, int worker) {
        if (!attendWithGroup(shape, tensors, task % shape.tokens, task / shape.tokens,
                             scratch + worker * shape.scratchSize())) {
            isInRange = false;
        }
    });
    return isInRange;
}

} // namespace kiln::cpu
