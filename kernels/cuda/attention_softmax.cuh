// The softmax of a warp's 16 queries, kept up to date in registers as the keys go by.
#pragma once

#include "attention_tile.cuh"

/// A positive scale keeps the order of unmasked scores, so it can wait for the exponent and save a multiplication.
constexpr bool kScalesLate = !kHasMask && kScale > 0;
constexpr float kLog2OfE = 1.44269504F;
/// Takes a difference of scores to base 2. Scaled before the subtraction, a large finite mask would overflow.
constexpr float kToBaseTwo = kLog2OfE * (kScalesLate ? kScale : 1);

/// For each of a lane's two rows: the largest score so far, and sums of weights and weighted values relative to it.
struct RunningSoftmax {
    float peak[2] = {-infinity(), -infinity()};
    /// Of this lane's columns only.
    float total[2] = {};
    Fragment<kValueColumns> sums = {};

    /// While a row has seen nothing but minus infinity, its weights must come out as 0 and not as NaN.
    __device__ float weightOf(float score, int row) const {
        return quickExp2((score - (peak[row] == -infinity() ? 0 : peak[row])) * kToBaseTwo);
    }

    __device__ void raisePeak(int row, float candidate) {
        float const old = peak[row];
        peak[row] = fmaxf(old, candidate);
        float const decay = weightOf(old, row);
        total[row] *= decay;
        decaySums(row, decay);
    }

    __device__ void decaySums(int row, float decay) {
#pragma unroll
        for (auto& sum : sums) {
            sum[row * 2] *= decay;
            sum[row * 2 + 1] *= decay;
        }
    }

    template <int kKeys>
    __device__ static float highestOf(Fragment<kKeys> const& scores, int row) {
        float highest = -infinity();
#pragma unroll
        for (auto const& score : scores) {
            highest = fmaxf(highest, fmaxf(score[row * 2], score[row * 2 + 1]));
        }
        highest = fmaxf(highest, __shfl_xor_sync(kWholeWarp, highest, 1));
        return fmaxf(highest, __shfl_xor_sync(kWholeWarp, highest, 2));
    }

    /// Turns scores into weights, which the caller then adds to `sums`.
    template <int kKeys>
    __device__ void weigh(Fragment<kKeys>& scores) {
#pragma unroll
        for (int row = 0; row < 2; ++row) {
            raisePeak(row, highestOf<kKeys>(scores, row));
#pragma unroll
            for (auto& score : scores) {
                score[row * 2] = weightOf(score[row * 2], row);
                score[row * 2 + 1] = weightOf(score[row * 2 + 1], row);
                total[row] += score[row * 2] + score[row * 2 + 1];
            }
        }
    }

    /// In place of weigh(), for scores that `factor` has yet to scale. It gives each row's decay, which the caller
    /// applies to `sums` once they are at rest. That is mostly 1, as the peak only follows a score that is well above
    /// it.
    template <int kKeys>
    __device__ Pack<float, 2> weighLazily(Fragment<kKeys>& scores, float factor) {
        // In FP8 the weights are 2^8 times as large, and must stay below 448.
        constexpr float kLeeway = kIsFloat8 ? 0.5F : 5;
        // Up to here, a peak loses nothing by being scaled apart from its scores, which saves an instruction on each.
        constexpr float kModerate = 256;
        Pack<float, 2> decay;
        float base[2];
#pragma unroll
        for (int row = 0; row < 2; ++row) {
            float const old = peak[row];
            float const highest = __fmul_rn(highestOf<kKeys>(scores, row), factor);
            peak[row] = highest - old > kLeeway ? highest : old;
            base[row] = peak[row] == -infinity() ? 0 : peak[row];
            decay[row] = quickExp2((old - base[row]) * kLog2OfE);
            total[row] *= decay[row];
        }
        if (__any_sync(kWholeWarp, fmaxf(fabsf(base[0]), fabsf(base[1])) > kModerate)) {
#pragma unroll
            for (int index = 0; index < kKeys / 2; ++index) {
                float& score = scores[index / 4][index % 4];
                score = __fmul_rn(score, factor) - base[index / 2 % 2];
            }
            factor = 1;
            base[0] = base[1] = 0;
        }
#pragma unroll
        for (int index = 0; index < kKeys / 2; ++index) {
            float& score = scores[index / 4][index % 4];
            float const shift = base[index / 2 % 2] * -kLog2OfE;
            score = quickExp2(fmaf(score, factor * kLog2OfE, kIsFloat8 ? shift + 8 : shift));
            total[index / 2 % 2] += score;
        }
        return decay;
    }

    /// Leaves the state at `slot`, in float4s that lie `kThreads` apart.
    __device__ void save(float4* slot) const {
        slot[0] = {peak[0], peak[1], total[0], total[1]};
#pragma unroll
        for (int eight = 0; eight < kValueColumns / 8; ++eight) {
            slot[(eight + 1) * kThreads] = {sums[eight][0], sums[eight][1], sums[eight][2], sums[eight][3]};
        }
    }

    /// Adds what a lane with the same queries and other keys has saved.
    __device__ void merge(float4 const* slot) {
        float4 const other = slot[0];
        raisePeak(0, other.x);
        raisePeak(1, other.y);
        float const decay[2] = {weightOf(other.x, 0), weightOf(other.y, 1)};
        total[0] += other.z * decay[0];
        total[1] += other.w * decay[1];
#pragma unroll
        for (int eight = 0; eight < kValueColumns / 8; ++eight) {
            float4 const sum = slot[(eight + 1) * kThreads];
            sums[eight][0] += sum.x * decay[0];
            sums[eight][1] += sum.y * decay[0];
            sums[eight][2] += sum.z * decay[1];
            sums[eight][3] += sum.w * decay[1];
        }
    }

    /// Divides `sums` by the weights' total. A row whose total is 0 or NaN becomes NaN, or zero with `zeroesNan`.
    /// Only a fully masked row has a total of 0.
    __device__ void finish(bool zeroesNan) {
#pragma unroll
        for (int row = 0; row < 2; ++row) {
            float whole = total[row] + __shfl_xor_sync(kWholeWarp, total[row], 1);
            whole += __shfl_xor_sync(kWholeWarp, whole, 2);
            bool const isZero = zeroesNan ? !(whole > 0) : kZeroesMaskedRows && whole == 0;
            float const inverse = __fdividef(1, whole);
#pragma unroll
            for (auto& sum : sums) {
                sum[row * 2] = isZero ? 0 : sum[row * 2] * inverse;
                sum[row * 2 + 1] = isZero ? 0 : sum[row * 2 + 1] * inverse;
            }
        }
    }
};
