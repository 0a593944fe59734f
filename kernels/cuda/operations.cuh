// The opcodes of pointwise programs, as kiln/abi/program.h defines them. T is a Wide type.
#pragma once

#include "prelude.cuh"

/// For integer arithmetic that wraps.
template <typename T>
__device__ auto wrapping(T value) {
    if constexpr (kIsReal<T>) {
        return value;
    } else if constexpr (sizeof(T) == 8) {
        return UInt64(value);
    } else {
        return unsigned(value);
    }
}

template <typename T>
__device__ bool isNegative(T value) {
    if constexpr (kSame<T, UInt8> || kSame<T, bool>) {
        return false;
    } else {
        return value < 0;
    }
}

#define KILN_UNARY(name, result)                                                                                       \
    template <typename T>                                                                                              \
    __device__ T name(T x) {                                                                                           \
        return T(result);                                                                                              \
    }
#define KILN_BINARY(name, result)                                                                                      \
    template <typename T>                                                                                              \
    __device__ T name(T x, T y) {                                                                                      \
        return T(result);                                                                                              \
    }

template <typename T>
__device__ auto asReal(T value) {
    if constexpr (kIsReal<T>) {
        return value;
    } else {
        return double(value);
    }
}

KILN_UNARY(opNegate, -wrapping(x))
KILN_UNARY(opAbs, kIsReal<T> ? T(fabs(asReal(x))) : isNegative(x) ? opNegate(x) : x)
KILN_UNARY(opSign, x > T(0) ? T(1) : isNegative(x) ? T(-1) : x)
KILN_UNARY(opNot, (kSame<T, bool> ? T(!x) : T(~wrapping(x))))
KILN_UNARY(opFloor, kIsReal<T> ? T(floor(asReal(x))) : x)
KILN_UNARY(opCeil, kIsReal<T> ? T(ceil(asReal(x))) : x)
KILN_UNARY(opRound, kIsReal<T> ? T(rint(asReal(x))) : x)
KILN_UNARY(opSqrt, sqrt(asReal(x)))
KILN_UNARY(opReciprocal, 1 / asReal(x))
KILN_UNARY(opExp, exp(asReal(x)))
KILN_UNARY(opLog, log(asReal(x)))
KILN_UNARY(opSin, sin(asReal(x)))
KILN_UNARY(opCos, cos(asReal(x)))
KILN_UNARY(opTan, tan(asReal(x)))
KILN_UNARY(opAsin, asin(asReal(x)))
KILN_UNARY(opAcos, acos(asReal(x)))
KILN_UNARY(opAtan, atan(asReal(x)))
KILN_UNARY(opSinh, sinh(asReal(x)))
KILN_UNARY(opCosh, cosh(asReal(x)))
KILN_UNARY(opTanh, tanh(asReal(x)))
KILN_UNARY(opAsinh, asinh(asReal(x)))
KILN_UNARY(opAcosh, acosh(asReal(x)))
KILN_UNARY(opAtanh, atanh(asReal(x)))
KILN_UNARY(opErf, erf(asReal(x)))
KILN_UNARY(opSigmoid, 1 / (1 + exp(-asReal(x))))
KILN_UNARY(opSoftplus, (x > 0 ? x : T(0)) + log1p(exp(-fabs(x))))
KILN_UNARY(opGelu, T(0.5) * x * erfc(x * T(-0.70710678118654752)))

/// Twice the argument of GELU's tanh: (1 + tanh(u)) / 2 is sigmoid(2 u).
KILN_UNARY(geluTanhArgument, (T(1.5957691216057308) + T(0.071354816272600250) * x * x) * x)
KILN_UNARY(opGeluTanh, opSigmoid(geluTanhArgument(x)) * x)

KILN_BINARY(opAdd, wrapping(x) + wrapping(y))
KILN_BINARY(opSubtract, wrapping(x) - wrapping(y))
KILN_BINARY(opMultiply, wrapping(x) * wrapping(y))
KILN_BINARY(opMin, x < y || x != x ? x : y)
KILN_BINARY(opMax, x > y || x != x ? x : y)
KILN_BINARY(opAnd, (x & y))
KILN_BINARY(opOr, x | y)
KILN_BINARY(opXor, x ^ y)
KILN_BINARY(opShiftLeft, UInt64(y) < 8 * sizeof(T) ? wrapping(x) << y : 0)
KILN_BINARY(opShiftRight, UInt64(y) < 8 * sizeof(T) ? x >> y : isNegative(x) ? -1 : 0)

__device__ inline float opMin(float x, float y) {
    asm("min.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
    return x;
}
__device__ inline float opMax(float x, float y) {
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
    return x;
}
KILN_UNARY(opRelu, opMax(x, T(0)))

template <typename T>
__device__ T opDivide(T x, T y) {
    if constexpr (kIsReal<T>) {
        return x / y;
    } else {
        return y == 0 ? T(0) : isNegative(y) && y == T(-1) ? opNegate(x) : T(x / y);
    }
}

template <typename T>
__device__ T opRemainder(T x, T y) {
    if constexpr (kIsReal<T>) {
        return fmod(x, y);
    } else {
        return y == 0 || (isNegative(y) && y == T(-1)) ? T(0) : T(x % y);
    }
}

template <typename T>
__device__ T opModulo(T x, T y) {
    T const remainder = opRemainder(x, y);
    return remainder != 0 && isNegative(remainder) != isNegative(y) ? T(remainder + y) : remainder;
}

template <typename T>
__device__ T opPower(T x, T y) {
    if constexpr (kIsReal<T>) {
        // The exponent is nearly always a constant, which leaves one of these.
        return y == 2 ? x * x : y == 3 ? x * x * x : pow(x, y);
    } else {
        if (isNegative(y) && x != 1 && x != T(-1)) {
            return 0;
        }
        T power = 1;
        for (auto bits = wrapping(y); bits != 0; bits >>= 1, x = opMultiply(x, x)) {
            power = (bits & 1) != 0 ? opMultiply(power, x) : power;
        }
        return power;
    }
}

template <typename T>
__device__ bool opIsNan(T x) {
    return x != x;
}
template <typename T>
__device__ bool opIsInf(T x) {
    return fabs(asReal(x)) == infinity();
}
template <typename T>
__device__ bool opEqual(T x, T y) {
    return x == y;
}
template <typename T>
__device__ bool opLess(T x, T y) {
    return x < y;
}
template <typename T>
__device__ bool opLessEqual(T x, T y) {
    return x <= y;
}
template <typename T>
__device__ T opSelect(bool condition, T yes, T no) {
    return condition ? yes : no;
}

// For results that are stored in 16 bits: these cost a third as much, and err by less than that rounding.

__device__ inline float quickExp2(float x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

__device__ inline float quickSigmoid(float x) { return __fdividef(1, 1 + quickExp2(x * -1.44269504F)); }
__device__ inline float quickGeluTanh(float x) { return x * quickSigmoid(geluTanhArgument(x)); }

/// relu(x) - |x| Q(|x|), with a polynomial fitted to the logarithm of the normal distribution's tail Q.
__device__ inline float quickGelu(float x) {
    constexpr float kLog2Tail[] = {2.8414822e-05F, -0.00070233391F, 0.0077604243F, -0.05275934F,
                                   -0.459342F,     -1.1510192F,     -1.0000053F};
    float const distance = fminf(fabsf(x), 6);
    float exponent = kLog2Tail[0];
#pragma unroll
    for (int term = 1; term < 7; ++term) {
        exponent = fmaf(exponent, distance, kLog2Tail[term]);
    }
    return fmaf(-distance, quickExp2(exponent), opRelu(x));
}

/// x * sigmoid(x) with one special function in place of two. It errs by up to |x| / 4096, which only 8 bits hide.
__device__ inline float coarseSilu(float x) {
    float const half = 0.5F * x;
    float tangent;
    asm("tanh.approx.f32 %0, %1;" : "=f"(tangent) : "f"(half));
    return fmaf(half, tangent, half);
}
