#include "kernels/cpu/attention_weights.h"
#include "kernels/cpu/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/attention_weights.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/parallel.h"
#include "kernels/cpu/row_sums.h"
#include "kernels/cpu/vector_math.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kRowsTogether = 8;

struct Row {
    float* scores;
    int64_t visible;
    /// What is not NaN among the scores decides it, since NaN spoils the sum anyway.
    float largest;
    double sum;
};

/// Also fills the last vector with minus infinity.
template <typename Term>
HWY_INLINE void scaleAndMask(AttentionShape const& shape, Row& row, Term const& termAt) {
    float* const scores = row.scores;
    float const scale = shape.scale;
    float const replacing = shape.replacingMask;
    auto const update = [=](auto tag, int64_t index) KILN_INLINE_LAMBDA {
        auto const term = termAt(tag, index);
        auto const kept = hn::IfThenZeroElse(hn::Le(term, hn::Set(tag, replacing)), hn::LoadU(tag, scores + index));
        auto const score = hn::MulAdd(kept, hn::Set(tag, scale), term);
        hn::StoreU(score, tag, scores + index);
        return score;
    };
    int64_t const whole = row.visible / kLanes * kLanes;
    auto lanes = hn::Set(Wide(), -INFINITY);
    for (int64_t index = 0; index < whole; index += kLanes) {
        lanes = atLeastEvenNan(lanes, update(Wide(), index));
    }
    row.largest = hn::GetLane(hn::MaxOfLanes(Wide(), lanes));
    for (int64_t index = whole; index < row.visible; ++index) {
        row.largest = std::max(row.largest, hn::GetLane(update(Single(), index)));
    }
    std::fill(scores + row.visible, scores + roundUp(row.visible, kLanes), -INFINITY);
}

HWY_INLINE void exponentiate(AttentionShape const& shape, Row& row) {
    float* const scores = row.scores;
    if (row.largest == -INFINITY && shape.zeroesMaskedRows &&
        std::all_of(scores, scores + row.visible, [](float score) { return score == -INFINITY; })) {
        row.visible = 0;
    }
    row.sum = sumOfRow(roundUp(row.visible, kLanes), [=, largest = row.largest](auto tag, int64_t index) HWY_ATTR {
        auto const power = expOfDifference(hn::LoadU(tag, scores + index) - hn::Set(tag, largest));
        hn::StoreU(power, tag, scores + index);
        return power;
    });
}

HWY_INLINE void divide(AttentionShape const& shape, Row const& row, int64_t keys) {
    int64_t const visible = shape.zeroesNan && std::isnan(row.sum) ? 0 : row.visible;
    auto const factor = hn::Set(Wide(), 1 / static_cast<float>(row.sum));
    for (int64_t index = 0; index < visible; index += kLanes) {
        hn::StoreU(hn::LoadU(Wide(), row.scores + index) * factor, Wide(), row.scores + index);
    }
    std::fill(row.scores + visible, row.scores + keys, 0.0F);
}

} // namespace

void weighRows(AttentionShape const& shape, ScoreRows const& block) {
    for (int64_t first = 0; first < block.queries; first += kRowsTogether) {
        Row rows[kRowsTogether];
        int64_t const count = std::min(kRowsTogether, block.queries - first);
        for (int64_t index = 0; index < count; ++index) {
            int64_t const query = first + index;
            Row& row = rows[index];
            row.scores = block.data + query * block.rowStride;
            row.visible = shape.causal ? std::min(block.keys, block.firstQuery + query + 1) : block.keys;
            float const* const mask = block.mask != nullptr ? block.mask + query * shape.mask.position : nullptr;
            if (mask != nullptr && shape.mask.feature != 0) {
                scaleAndMask(shape, row, [=](auto tag, int64_t key) HWY_ATTR { return hn::LoadU(tag, mask + key); });
            } else {
                float const term = mask != nullptr ? *mask : 0;
                scaleAndMask(shape, row, [=](auto tag, int64_t) HWY_ATTR { return hn::Set(tag, term); });
            }
        }
        for (int64_t index = 0; index < count; ++index) {
            exponentiate(shape, rows[index]);
        }
        for (int64_t index = 0; index < count; ++index) {
            divide(shape, rows[index], block.keys);
        }
    }
}

} // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {

HWY_EXPORT(weighRows);

void weighScores(AttentionShape const& shape, ScoreRows const& rows) { HWY_DYNAMIC_DISPATCH(weighRows)(shape, rows); }

} // namespace kiln::cpu
#endif
