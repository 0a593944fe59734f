// FP32 products on tensor cores. Each factor is its nearest TF32 number and a rest, so that
//
//     x * w = tf32(x) * tf32(w) + (rest(x) * w + tf32(x) * rest(w)).
//
// The bracket, the correction, is 2^-11 of the whole, and BF16 factors are exact enough for it. Its two terms are
// neighbours along the depth of a BF16 product, so a pair of factors takes the place of one FP32 number, in registers
// as in the packed weights (backends/cuda/weight_packing.cpp). Both types have the range of FP32.
//
// Tensor cores cut their sums off instead of rounding them, which adds up to a bias. So they only sum a few terms, and
// an FP32 addition takes those to the total. The correction comes last, or its own overflow would decide the sign.
#pragma once

#include "tensor_core.cuh"

/// The bits of the nearest TF32 number. One that would round to infinity is cut off instead.
__device__ inline unsigned roundToTf32(unsigned bits) {
    return (fabsf(__uint_as_float(bits)) < 0x1.ffep127F ? bits + 0x1000 : bits) & 0xffffe000U;
}

enum class Side { kLeft, kRight };

/// Leaves the TF32 numbers in `operand`, and gives their factors for the correction.
template <Side kSide = Side::kLeft>
__device__ inline void splitOperand(Operand16& operand, Operand16& correction) {
#pragma unroll
    for (int index = 0; index < 4; ++index) {
        float const whole = __uint_as_float(operand[index]);
        operand[index] = roundToTf32(operand[index]);
        float const rounded = __uint_as_float(operand[index]);
        float const rest = whole - rounded;
        unsigned pair;
        asm("cvt.rn.satfinite.bf16x2.f32 %0, %1, %2;"
            : "=r"(pair)
            : "f"(kSide == Side::kLeft ? rounded : rest), "f"(kSide == Side::kLeft ? rest : rounded));
        // An infinity needs no correction, which would make it NaN.
        correction[index] = fabsf(whole) == infinity() ? 0 : pair;
    }
}

/// As multiplyAdd(), with two registers of each right operand.
template <typename Sum>
__device__ void addCorrected(Sum (&sum)[4], Operand16 const& left, Operand16 const& leftCorrections,
                             unsigned const* right, unsigned const* rightCorrections) {
    float part[4] = {};
    multiplyAdd<Float32>(part, left, right[0], right[1]);
    multiplyAdd<BFloat16>(part, leftCorrections, rightCorrections[0], rightCorrections[1]);
#pragma unroll
    for (int index = 0; index < 4; ++index) {
        sum[index] += part[index];
    }
}
