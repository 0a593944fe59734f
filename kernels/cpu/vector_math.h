// Transcendental functions on vectors of floats, within a few units in the last place, with IEEE results for
// infinities and NaN. The polynomials are minimax fits. Highway includes this once for each target.
#if defined(KILN_CPU_VECTOR_MATH_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KILN_CPU_VECTOR_MATH_H
#undef KILN_CPU_VECTOR_MATH_H
#else
#define KILN_CPU_VECTOR_MATH_H
#endif

#include "kernels/cpu/vectors.h"

#include <numbers>

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {

/// The highest power's coefficient comes first.
template <typename Vector, typename... Floats>
HWY_INLINE Vector polynomial(Vector x, float highest, Floats... lower) {
    Vector sum = splat<Vector>(highest);
    ((sum = hn::MulAdd(sum, x, splat<Vector>(lower))), ...);
    return sum;
}

/// Adding this to a small float leaves it rounded in the lowest bits, with the exponent's bias.
constexpr float kRounder = 0x1.8p23F + 127;

template <typename Vector>
HWY_INLINE Vector powerOfTwo(Vector exponentPlusRounder) {
    hn::DFromV<Vector> const floats;
    hn::RebindToUnsigned<decltype(floats)> const words;
    return hn::BitCast(floats, hn::ShiftLeft<23>(hn::BitCast(words, exponentPlusRounder)));
}

/// exp(x - exponent * ln 2), for the exponent that is nearest to x / ln 2.
template <typename Vector>
HWY_INLINE Vector expOfRest(Vector x, Vector exponent) {
    // ln 2 in two parts, so that the first product is exact.
    Vector const rest = hn::MulAdd(exponent, splat<Vector>(-1.42860682e-6F),
                                   hn::MulAdd(exponent, splat<Vector>(-0.693145751953125F), x));
    return polynomial(rest, 0.00139515486F, 0.0083695231F, 0.0416661911F, 0.166665137F, 0.5F, 1.0F, 1.0F);
}

/// 2 to the power of a number from -0.5 to 0.5.
template <typename Vector>
HWY_INLINE Vector powerOfFraction(Vector fraction) {
    return polynomial(fraction, 0.000154730234F, 0.00133914627F, 0.00961801933F, 0.0555035992F, 0.240226507F,
                      0.693147181F, 1.0F);
}

/// For x up to 0, and 0 below -87.7. It takes fewer steps than expFlushed, for an error that grows with x as that of
/// rounding x does.
template <typename Vector>
HWY_INLINE Vector expOfDifference(Vector x) {
    Vector const toBinary = splat<Vector>(std::numbers::log2e_v<float>);
    x = atLeast(splat<Vector>(-88), x);
    Vector const rounded = hn::MulAdd(x, toBinary, splat<Vector>(kRounder));
    return powerOfFraction(hn::MulAdd(x, toBinary, splat<Vector>(kRounder) - rounded)) * powerOfTwo(rounded);
}

/// For x up to 88. Results below the normal range are 0, which keeps what follows off the slow denormal paths.
template <typename Vector>
HWY_INLINE Vector expFlushed(Vector x) {
    Vector const rounded = hn::MulAdd(x, splat<Vector>(std::numbers::log2e_v<float>), splat<Vector>(kRounder));
    Vector const result = expOfRest(x, rounded - splat<Vector>(kRounder)) * powerOfTwo(rounded);
    return hn::IfThenZeroElse(hn::Lt(x, splat<Vector>(-87)), result);
}

/// 1 + exp(x), which is infinite from 88.4 on.
template <typename Vector>
HWY_INLINE Vector onePlusExp(Vector x) {
    x = atMost(splat<Vector>(89), atLeast(splat<Vector>(-87), x));
    Vector const rounded = hn::MulAdd(x, splat<Vector>(std::numbers::log2e_v<float>), splat<Vector>(kRounder));
    return hn::MulAdd(expOfRest(x, rounded - splat<Vector>(kRounder)), powerOfTwo(rounded), splat<Vector>(1));
}

template <typename Vector>
HWY_INLINE Vector exp(Vector x) {
    Vector const rounder = splat<Vector>(kRounder);
    x = atMost(splat<Vector>(89), atLeast(splat<Vector>(-105), x));
    Vector const exponent = hn::MulAdd(x, splat<Vector>(std::numbers::log2e_v<float>), rounder) - rounder;
    // Scaling in two halves overflows and underflows where the true value does.
    Vector const half = hn::MulAdd(exponent, splat<Vector>(0.5F), rounder);
    return expOfRest(x, exponent) * powerOfTwo(half) * powerOfTwo(exponent - (half - rounder) + rounder);
}

/// log(1 + x), for x from -0.3 to 1, by the series of 2 atanh(x / (2 + x)).
template <typename Vector>
HWY_INLINE Vector logOfOnePlus(Vector x) {
    Vector const ratio = x / hn::MulAdd(x, splat<Vector>(0.5F), splat<Vector>(1));
    Vector const square = ratio * ratio * splat<Vector>(0.25F);
    return ratio * polynomial(square, 1.0F / 13, 1.0F / 11, 1.0F / 9, 1.0F / 7, 1.0F / 5, 1.0F / 3, 1.0F);
}

template <typename Vector>
HWY_INLINE Vector log(Vector x) {
    hn::DFromV<Vector> const floats;
    hn::RebindToSigned<decltype(floats)> const words;
    auto const isDenormal = hn::Lt(x, splat<Vector>(0x1p-126F));
    auto const bits = hn::BitCast(words, hn::IfThenElse(isDenormal, x * splat<Vector>(0x1p23F), hn::Abs(x)));
    constexpr int32_t kBitsOfSqrtHalf = 0x3f3504f3;
    auto const shift = hn::ShiftRight<23>(bits - hn::Set(words, kBitsOfSqrtHalf));
    Vector const mantissa = hn::BitCast(floats, bits - hn::ShiftLeft<23>(shift));
    Vector const exponent = hn::ConvertTo(floats, shift) - hn::IfThenElseZero(isDenormal, splat<Vector>(23));
    Vector const finite =
        hn::MulAdd(exponent, splat<Vector>(std::numbers::ln2_v<float>), logOfOnePlus(mantissa - splat<Vector>(1)));
    Vector const notPositive =
        hn::IfThenElse(hn::Eq(x, splat<Vector>(0)), splat<Vector>(-INFINITY), splat<Vector>(NAN));
    return hn::IfThenElse(hn::Gt(x, splat<Vector>(0)), hn::IfThenElse(hn::IsInf(x), x, finite), notPositive);
}

template <typename Vector>
HWY_INLINE Vector sigmoid(Vector x) {
    Vector const small = expFlushed(hn::Neg(hn::Abs(x)));
    return hn::IfThenElse(hn::Lt(x, splat<Vector>(0)), small, splat<Vector>(1)) / (small + splat<Vector>(1));
}

template <typename Vector>
HWY_INLINE Vector softplus(Vector x) {
    return atLeast(splat<Vector>(0), x) + logOfOnePlus(expFlushed(hn::Neg(hn::Abs(x))));
}

template <typename Vector>
HWY_INLINE Vector tanh(Vector x) {
    Vector const size = hn::Abs(x);
    Vector const nearZero =
        polynomial(x * x, -0.00595366023F, 0.0208495725F, -0.0538010262F, 0.133321479F, -0.333333075F, 1.0F) * size;
    Vector const decay = expFlushed(size * splat<Vector>(-2));
    Vector const beyond = (splat<Vector>(1) - decay) / (splat<Vector>(1) + decay);
    return hn::CopySign(hn::IfThenElse(hn::Lt(size, splat<Vector>(0.6F)), nearZero, beyond), x);
}

/// (1 - erf(size)) / 2, for a size that is not negative. It is 0 from 4.5 on, where the true value is 1e-10.
template <typename Vector>
HWY_INLINE Vector halfErfComplement(Vector size) {
    // The logarithm is to the base 2, which takes no product to split.
    Vector const logarithm =
        polynomial(size, 4.22849675e-06F, -7.4111543e-05F, 0.000512019686F, -0.00154195748F, -0.000789022477F,
                   0.028290923F, -0.148493701F, -0.918417195F, -1.62790814F, -1.0F);
    Vector const rounded = logarithm + splat<Vector>(kRounder);
    Vector const fraction = logarithm - (rounded - splat<Vector>(kRounder));
    return hn::IfThenZeroElse(hn::Gt(size, splat<Vector>(4.5F)), powerOfFraction(fraction) * powerOfTwo(rounded));
}

template <typename Vector>
HWY_INLINE Vector erf(Vector x) {
    Vector const size = hn::Abs(x);
    Vector const nearZero =
        polynomial(x * x, 0.00416707573F, -0.0263695791F, 0.112740658F, -0.376119673F, 1.12837911F) * size;
    Vector const beyond = hn::MulAdd(halfErfComplement(size), splat<Vector>(-2), splat<Vector>(1));
    return hn::CopySign(hn::IfThenElse(hn::Lt(size, splat<Vector>(0.75F)), nearZero, beyond), x);
}

template <typename Vector>
HWY_INLINE Vector gelu(Vector x) {
    Vector const tail = halfErfComplement(hn::Abs(x) * splat<Vector>(std::numbers::sqrt2_v<float> / 2));
    return x * hn::IfThenElse(hn::Lt(x, splat<Vector>(0)), tail, splat<Vector>(1) - tail);
}

template <typename Vector>
HWY_INLINE Vector geluTanh(Vector x) {
    constexpr float kSlope = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    return x * sigmoid(x * polynomial(x * x, kSlope * 0.044715F, kSlope));
}

} // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
