#include "kernels/cpu/rows.h"
#include "kernels/cpu/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/rows.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/row_sums.h"
#include "kernels/cpu/vector_math.h"

#include <algorithm>

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

/// The sums of term(offset) down a vector of columns, with Kahan's compensation between stretches.
template <typename Tag, typename Term>
HWY_INLINE hn::Vec<Tag> sumOfColumns(Tag tag, Columns shape, Term const& term) {
    auto total = hn::Zero(tag);
    auto lost = total;
    for (int64_t row = 0; row < shape.length;) {
        auto sum = lost;
        for (int64_t const end = std::min(shape.length, row + kStretch); row < end; ++row) {
            sum = sum + term(row * shape.stride);
        }
        auto const next = total + sum;
        lost = hn::IfThenElseZero(hn::IsFinite(next), sum - (next - total));
        total = next;
    }
    return total;
}

/// A single vector would wait for each of its additions.
constexpr int kSideBySide = 4;

void sumShortColumns(float const* input, Columns shape, float divisor, float* output) {
    hn::Vec<Wide> sums[kSideBySide];
    KILN_UNROLL for (auto& sum : sums) { sum = hn::Zero(Wide()); }
    for (int64_t row = 0; row < shape.length; ++row, input += shape.stride) {
        KILN_UNROLL for (int vector = 0; vector < kSideBySide; ++vector) {
            sums[vector] = sums[vector] + hn::LoadU(Wide(), input + vector * kLanes);
        }
    }
    KILN_UNROLL for (int vector = 0; vector < kSideBySide; ++vector) {
        hn::StoreU(sums[vector] / hn::Set(Wide(), divisor), Wide(), output + vector * kLanes);
    }
}

/// The maximum of sign * value down a vector of columns.
template <typename Tag>
HWY_INLINE hn::Vec<Tag> maxOfColumns(Tag tag, float const* input, int64_t length, int64_t stride, float sign) {
    auto largest = hn::Set(tag, -INFINITY);
    for (int64_t row = 0; row < length; ++row) {
        largest = maxOrNan(hn::LoadU(tag, input + row * stride) * hn::Set(tag, sign), largest);
    }
    return largest;
}

float maxOfRow(float const* input, int64_t length, float sign) {
    int64_t const vectors = length / kLanes;
    auto const lanes = maxOfColumns(Wide(), input, vectors, kLanes, sign);
    float const largest = hn::AllFalse(Wide(), hn::IsNaN(lanes)) ? hn::GetLane(hn::MaxOfLanes(Wide(), lanes)) : NAN;
    auto const tail = maxOfColumns(Single(), input + vectors * kLanes, length % kLanes, 1, sign);
    return hn::GetLane(maxOrNan(tail, hn::Set(Single(), largest)));
}

/// output = (input - first - second) * factor. Subtracting in two steps keeps the bits of a small `second`.
void shiftAndScale(float const* input, float* output, int64_t length, float first, float second, float factor) {
    forVectors(0, length, [&](auto tag, int64_t index) HWY_ATTR {
        auto const shifted = hn::LoadU(tag, input + index) - hn::Set(tag, first) - hn::Set(tag, second);
        hn::StoreU(shifted * hn::Set(tag, factor), tag, output + index);
    });
}

double sumOfShifted(float const* input, int64_t length, float shift) {
    return sumOfRow(length, [=](auto tag, int64_t index)
                                HWY_ATTR { return hn::LoadU(tag, input + index) - hn::Set(tag, shift); });
}

} // namespace

void softmaxOfRow(float const* input, float* output, int64_t length, bool logarithm) {
    float const largest = maxOfRow(input, length, 1);
    double const sum = sumOfRow(length, [=](auto tag, int64_t index) HWY_ATTR {
        auto const power = expFlushed(hn::LoadU(tag, input + index) - hn::Set(tag, largest));
        if (!logarithm) {
            hn::StoreU(power, tag, output + index);
        }
        return power;
    });
    if (logarithm) {
        shiftAndScale(input, output, length, largest, static_cast<float>(std::log(sum)), 1);
    } else {
        shiftAndScale(output, output, length, 0, 0, static_cast<float>(1 / sum));
    }
}

void softmaxOfColumns(float const* input, float* output, Columns shape, bool logarithm) {
    forVectors(0, shape.columns, [=](auto tag, int64_t column) HWY_ATTR {
        auto const largest = maxOfColumns(tag, input + column, shape.length, shape.stride, 1);
        auto const sum = sumOfColumns(tag, shape, [=](int64_t offset) HWY_ATTR {
            auto const shifted = hn::LoadU(tag, input + column + offset) - largest;
            auto const power = expFlushed(shifted);
            hn::StoreU(logarithm ? shifted : power, tag, output + column + offset);
            return power;
        });
        auto const factor = logarithm ? hn::Set(tag, 1) : hn::Set(tag, 1) / sum;
        auto const term = logarithm ? hn::Neg(log(sum)) : hn::Zero(tag);
        for (int64_t row = 0; row < shape.length; ++row) {
            float* const place = output + column + row * shape.stride;
            hn::StoreU(hn::MulAdd(hn::LoadU(tag, place), factor, term), tag, place);
        }
    });
}

void normalize(float const* input, float* output, int64_t length, double epsilon, bool centered) {
    auto const count = static_cast<double>(length);
    // The mean of what a first mean leaves is its error, which matters when the spread is small beside it.
    auto const mean = static_cast<float>(centered ? sumOfShifted(input, length, 0) / count : 0);
    auto const error = static_cast<float>(centered ? sumOfShifted(input, length, mean) / count : 0);
    double const squares = sumOfRow(length, [=](auto tag, int64_t index) HWY_ATTR {
        auto const deviation = hn::LoadU(tag, input + index) - hn::Set(tag, mean) - hn::Set(tag, error);
        return deviation * deviation;
    });
    shiftAndScale(input, output, length, mean, error, static_cast<float>(1 / std::sqrt(squares / count + epsilon)));
}

void fold(Fold kind, float divisor, float const* input, float* output, Columns shape) {
    bool const sums = kind == Fold::kSum;
    float const sign = kind == Fold::kMin ? -1 : 1;
    if (shape.stride == 1) {
        *output = sums ? static_cast<float>(sumOfShifted(input, shape.length, 0) / divisor)
                       : sign * maxOfRow(input, shape.length, sign);
        return;
    }
    int64_t first = 0;
    for (; sums && shape.length <= kStretch && first + kSideBySide * kLanes <= shape.columns;
         first += kSideBySide * kLanes) {
        sumShortColumns(input + first, shape, divisor, output + first);
    }
    forVectors(first, shape.columns, [=](auto tag, int64_t column) HWY_ATTR {
        auto const load = [=](int64_t offset) HWY_ATTR { return hn::LoadU(tag, input + column + offset); };
        hn::StoreU(sums ? sumOfColumns(tag, shape, load) / hn::Set(tag, divisor)
                        : maxOfColumns(tag, input + column, shape.length, shape.stride, sign) * hn::Set(tag, sign),
                   tag, output + column);
    });
}

} // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {

HWY_EXPORT(softmaxOfRow);
HWY_EXPORT(softmaxOfColumns);
HWY_EXPORT(normalize);
HWY_EXPORT(fold);

void softmaxRow(float const* input, float* output, int64_t length, bool logarithm) {
    HWY_DYNAMIC_DISPATCH(softmaxOfRow)(input, output, length, logarithm);
}

void softmaxColumns(float const* input, float* output, Columns shape, bool logarithm) {
    HWY_DYNAMIC_DISPATCH(softmaxOfColumns)(input, output, shape, logarithm);
}

void normalizeRow(float const* input, float* output, int64_t length, double epsilon, bool centered) {
    HWY_DYNAMIC_DISPATCH(normalize)(input, output, length, epsilon, centered);
}

void foldColumns(Fold kind, int64_t divisor, float const* input, float* output, Columns shape) {
    HWY_DYNAMIC_DISPATCH(fold)(kind, static_cast<float>(divisor), input, output, shape);
}

} // namespace kiln::cpu
#endif
