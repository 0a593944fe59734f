#include "kernels/cpu/paged_attention.h"
#include "kernels/cpu/parallel.h"
#include "kernels/cpu/rows.h"
#include "kernels/cpu/simd_targets.h"

#include <atomic>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/paged_attention.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vectors.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

HWY_INLINE float dot(float const* left, float const* right, int64_t count) {
    Wide const tag;
    auto sums = hn::Zero(tag);
    int64_t index = 0;
    for (; index + kLanes <= count; index += kLanes) {
        sums = hn::MulAdd(hn::LoadU(tag, left + index), hn::LoadU(tag, right + index), sums);
    }
    float sum = sumOfLanes(tag, sums);
    for (; index < count; ++index) {
        sum += left[index] * right[index];
    }
    return sum;
}

HWY_INLINE void addWeighted(float const* weights, float const* values, int64_t count, int64_t features, float* sums) {
    forVectors(0, features, [&](auto tag, int64_t feature) HWY_ATTR {
        auto sum = hn::Zero(tag);
        for (int64_t key = 0; key < count; ++key) {
            sum = hn::MulAdd(hn::Set(tag, weights[key]), hn::LoadU(tag, values + key * features + feature), sum);
        }
        hn::StoreU(sum + hn::LoadU(tag, sums + feature), tag, sums + feature);
    });
}

} // namespace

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
    // Calls body(head, its scores, rows, count) for what is seen of each page.
    auto const forPages = [&](int64_t part, auto const& body) HWY_ATTR {
        for (int64_t key = seen.first, count = 0; key < end; key += count) {
            count = std::min(length - key % length, end - key);
            int64_t const slab = (int64_t{pages[key / length]} * 2 + part) * shape.groups + group;
            for (int64_t head = 0; head < heads; ++head) {
                body(head, scores + head * seen.size() + key - seen.first,
                     tensors.cache + (slab * length + key % length) * features, count);
            }
        }
    };
    forPages(0, [&](int64_t head, float* own, float const* keys, int64_t count) HWY_ATTR {
        float const* const query =
            tensors.queries + token * shape.tokenStride + (group * heads + head) * shape.headStride;
        for (int64_t key = 0; key < count; ++key) {
            own[key] = shape.scale * dot(query, keys + key * features, features);
        }
    });
    for (int64_t head = 0; head < heads; ++head) {
        cpu::softmaxRow(scores + head * seen.size(), scores + head * seen.size(), seen.size(), false);
    }
    forPages(1, [&](int64_t head, float const* own, float const* values, int64_t count)
                    HWY_ATTR { addWeighted(own, values, count, features, output + head * features); });
    return true;
}

} // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {

HWY_EXPORT(attendWithGroup);

bool attendToPages(PagedShape const& shape, PagedTensors const& tensors, float* scratch, int threads) {
    std::atomic<bool> isInRange = true;
    parallelTasks(threads, shape.tokens * shape.groups, [&](int64_t task, int worker) {
        if (!HWY_DYNAMIC_DISPATCH(attendWithGroup)(shape, tensors, task % shape.tokens, task / shape.tokens,
                                                   scratch + worker * shape.scratchSize())) {
            isInRange = false;
        }
    });
    return isInRange;
}

} // namespace kiln::cpu
#endif
