#include "kernels/cpu/head_rows.h"
#include "kernels/cpu/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/head_rows.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vectors.h"

#include <algorithm>

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

/// So many sums are made side by side, as each waits for its own last product.
constexpr int kChains = 4;

template <int kKeys>
HWY_INLINE void scoreTogether(float const* query, float const* keys, int64_t stride, int64_t features, float* scores) {
    Wide const tag;
    hn::Vec<Wide> sums[kKeys];
    KILN_UNROLL for (int key = 0; key < kKeys; ++key) { sums[key] = hn::Zero(tag); }
    int64_t feature = 0;
    for (; feature + kLanes <= features; feature += kLanes) {
        auto const part = hn::LoadU(tag, query + feature);
        KILN_UNROLL for (int key = 0; key < kKeys; ++key) {
            sums[key] = hn::MulAdd(part, hn::LoadU(tag, keys + key * stride + feature), sums[key]);
        }
    }
    KILN_UNROLL for (int key = 0; key < kKeys; ++key) {
        float sum = sumOfLanes(tag, sums[key]);
        for (int64_t rest = feature; rest < features; ++rest) {
            sum += query[rest] * keys[key * stride + rest];
        }
        scores[key] = sum;
    }
}

template <int kVectors, typename Tag>
HWY_INLINE void addVectors(Tag tag, float const* weights, float const* values, int64_t count, int64_t stride,
                           float* to) {
    hn::Vec<Tag> sums[kVectors];
    KILN_UNROLL for (int vector = 0; vector < kVectors; ++vector) {
        sums[vector] = hn::LoadU(tag, to + vector * kLanes);
    }
    for (int64_t key = 0; key < count; ++key, values += stride) {
        auto const weight = hn::Set(tag, weights[key]);
        KILN_UNROLL for (int vector = 0; vector < kVectors; ++vector) {
            sums[vector] = hn::MulAdd(weight, hn::LoadU(tag, values + vector * kLanes), sums[vector]);
        }
    }
    KILN_UNROLL for (int vector = 0; vector < kVectors; ++vector) {
        hn::StoreU(sums[vector], tag, to + vector * kLanes);
    }
}

} // namespace

void scoreRows(float const* query, HeadRows const& keys, float* scores) {
    int64_t key = 0;
    for (; key + kChains <= keys.count; key += kChains) {
        scoreTogether<kChains>(query, keys.data + key * keys.stride, keys.stride, keys.features, scores + key);
    }
    for (; key < keys.count; ++key) {
        scoreTogether<1>(query, keys.data + key * keys.stride, keys.stride, keys.features, scores + key);
    }
}

void addRows(float const* weights, HeadRows const& values, float* sums) {
    constexpr int kVectors = std::min<int>(64 / kLanes, 2 * kChains);
    int64_t first = 0;
    for (; first + kVectors * kLanes <= values.features; first += kVectors * kLanes) {
        addVectors<kVectors>(Wide(), weights, values.data + first, values.count, values.stride, sums + first);
    }
    forVectors(first, values.features, [&](auto tag, int64_t feature) HWY_ATTR {
        addVectors<1>(tag, weights, values.data + feature, values.count, values.stride, sums + feature);
    });
}

} // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {

HWY_EXPORT(scoreRows);
HWY_EXPORT(addRows);

void scoreKeys(float const* query, HeadRows const& keys, float* scores) {
    HWY_DYNAMIC_DISPATCH(scoreRows)(query, keys, scores);
}

void addWeightedValues(float const* weights, HeadRows const& values, float* sums) {
    HWY_DYNAMIC_DISPATCH(addRows)(weights, values, sums);
}

} // namespace kiln::cpu
#endif
