// What every kernel starts from: element types, packs of them, and the order between kernels.
// It needs no header of the CUDA toolkit, which the user's machine may lack.
#pragma once

using Int8 = signed char;
using UInt8 = unsigned char;
using Int32 = int;
using Int64 = long long;
using UInt64 = unsigned long long;
using Bool = bool;
using Float32 = float;
using Float64 = double;
struct Float16 {
    unsigned short bits;
};
struct BFloat16 {
    unsigned short bits;
};
struct Float8 {
    unsigned char bits;
};

template <typename Left, typename Right>
constexpr bool kSame = false;
template <typename T>
constexpr bool kSame<T, T> = true;
template <typename T>
constexpr bool kIsReal = kSame<T, float> || kSame<T, double>;
template <typename T>
constexpr bool kIs16Bit = kSame<T, Float16> || kSame<T, BFloat16>;

constexpr int kWarpSize = 32;
constexpr unsigned kWholeWarp = 0xffffffffU;

__device__ inline float infinity() { return __int_as_float(0x7f800000); }

// On sm_90 and newer a kernel starts while the one before it still runs. Until awaitInputs() returns, it
// may read constants and must touch no other global memory. Every block must call it, or the next kernel
// could overtake the previous one. No pointer may be __restrict__: that lets loads move above the wait.

/// Lets the next kernel start, up to its own awaitInputs().
__device__ inline void releaseDependents() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

__device__ inline void awaitInputs() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

__device__ inline void beginKernel() {
    releaseDependents();
    awaitInputs();
}

/// A stored element in the type that arithmetic uses: float for the narrow floating types.
template <typename T>
__device__ T widen(T value) {
    return value;
}
__device__ inline float widen(Float16 value) {
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
    return wide;
}
__device__ inline float widen(BFloat16 value) { return __uint_as_float(unsigned(value.bits) << 16); }
__device__ inline float widen(Float8 value) {
    // Moved into a half, the fields are right but for the exponent's bias.
    auto const moved = static_cast<unsigned short>((value.bits & 0x80) << 8 | (value.bits & 0x7f) << 7);
    return (value.bits & 0x7f) == 0x7f ? __int_as_float(0x7fc00000) : widen(Float16{moved}) * 256;
}

template <typename Stored>
using Wide = decltype(widen(Stored()));

__device__ inline Float8 toFloat8(float value) {
    float const magnitude = fminf(fabsf(value), 448);
    unsigned const bits = __float_as_uint(magnitude) - (120U << 23);
    unsigned const fields =
        magnitude < 0x1p-6F ? __float2uint_rn(magnitude * 512) : (bits + 0x7ffff + (bits >> 20 & 1)) >> 20;
    return {static_cast<unsigned char>((__float_as_uint(value) >> 24 & 0x80) | (value != value ? 0x7f : fields))};
}

/// Any type to any other, by the rules of Opcode::kCast.
template <typename To, typename From>
__device__ To convert(From from) {
    [[maybe_unused]] auto const value = widen(from);
    To to;
    if constexpr (kSame<To, From>) {
        to = from;
    } else if constexpr (kSame<To, Float16>) {
        asm("cvt.rn.f16.f32 %0, %1;" : "=h"(to.bits) : "f"(float(value)));
    } else if constexpr (kSame<To, BFloat16>) {
        asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(to.bits) : "f"(float(value)));
    } else if constexpr (kSame<To, Float8>) {
        to = toFloat8(float(value));
    } else if constexpr (kSame<To, bool>) {
        to = value != 0;
    } else if constexpr (kSame<To, float> && (kSame<From, Int8> || kSame<From, UInt8>)) {
        // Two full-rate instructions, where a conversion runs at an eighth of the rate.
        to = __int_as_float(0x4b400000 + value) - 0x1.8p23F;
    } else if constexpr (kIsReal<To> || !kIsReal<Wide<From>>) {
        to = To(value);
    } else if constexpr (sizeof(To) == 1) {
        constexpr int kLowest = kSame<To, Int8> ? -128 : 0;
        to = To(min(max(convert<int>(value), kLowest), kLowest + 255));
    } else if constexpr (sizeof(To) == 4) {
        to = value != value ? 0 : sizeof(value) == 4 ? __float2int_rz(value) : __double2int_rz(value);
    } else {
        to = value != value ? 0 : __double2ll_rz(value);
    }
    return to;
}

/// The bounds of a Wide type; infinite for a floating one.
template <typename T>
__device__ T highest() {
    return convert<T>(infinity());
}
template <typename T>
__device__ T lowest() {
    return kSame<T, bool> ? T(0) : convert<T>(-infinity());
}

/// Limits a finite value to Stored's range, so that a mask kept in 16 bits does not turn into infinity.
template <typename Stored, typename T>
__device__ T keepFinite(T value) {
    if constexpr (kIs16Bit<Stored> && kSame<T, float>) {
        constexpr float kLargest = kSame<Stored, Float16> ? 65504.0F : 0x1.fep127F;
        float limited;
#if __CUDA_ARCH__ >= 860
        asm("min.xorsign.abs.f32 %0, %1, %2;" : "=f"(limited) : "f"(value), "f"(kLargest));
#else
        limited = fminf(fmaxf(value, -kLargest), kLargest);
#endif
        // The product vanishes in the sum unless it is infinite or NaN.
        return fmaf(value, 0x1p-149F, limited);
    } else {
        return value;
    }
}

/// Two floats as one register of 16-bit floats.
template <typename Stored>
__device__ unsigned narrowPair(float low, float high) {
    unsigned pair;
    if constexpr (kSame<Stored, Float16>) {
        asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    } else {
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    }
    return pair;
}

/// Elements that stay in registers, provided that every index is known after unrolling.
template <typename T, int kWidth, bool kIsWords = sizeof(T) == 1 && !kSame<T, bool> && kWidth % 4 == 0 && kWidth != 0>
struct Pack {
    T lanes[kWidth > 0 ? kWidth : 1];

    __device__ T& operator[](int lane) { return lanes[lane]; }
    __device__ T const& operator[](int lane) const { return lanes[lane]; }
};

/// Bytes are held as words. Otherwise the compiler takes them apart at every branch, and puts them together again.
template <typename T, int kWidth>
struct Pack<T, kWidth, true> {
    unsigned words[kWidth / 4];

    __device__ T& operator[](int lane) { return reinterpret_cast<T*>(words)[lane]; }
    __device__ T const& operator[](int lane) const { return reinterpret_cast<T const*>(words)[lane]; }
};

template <int kWidth, typename T>
__device__ Pack<T, kWidth> splat(T value) {
    Pack<T, kWidth> pack;
#pragma unroll
    for (int lane = 0; lane < kWidth; ++lane) {
        pack[lane] = value;
    }
    return pack;
}

template <typename To, typename From, int kWidth>
__device__ Pack<To, kWidth> convertPack(Pack<From, kWidth> const& from) {
    Pack<To, kWidth> to;
    if constexpr (kSame<To, From>) {
        to = from;
    } else if constexpr (kIs16Bit<To> && kSame<From, float> && kWidth % 2 == 0) {
#pragma unroll
        for (int lane = 0; lane < kWidth; lane += 2) {
            unsigned const pair = narrowPair<To>(from[lane], from[lane + 1]);
            memcpy(&to[lane], &pair, sizeof pair);
        }
#if __CUDA_ARCH__ >= 890
    } else if constexpr (kSame<To, Float8> && kSame<From, float> && kWidth % 2 == 0) {
#pragma unroll
        for (int lane = 0; lane < kWidth; lane += 2) {
            unsigned short pair;
            asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(from[lane + 1]), "f"(from[lane]));
            memcpy(&to[lane], &pair, sizeof pair);
        }
#endif
    } else {
#pragma unroll
        for (int lane = 0; lane < kWidth; ++lane) {
            to[lane] = convert<To>(from[lane]);
        }
    }
    return to;
}

/// A lane that holds a Byte, as a float. Taken straight from its word, that is two instructions instead of four.
template <typename Byte, typename T, int kWidth>
__device__ float floatAt(Pack<T, kWidth> const& pack, int lane) {
    if constexpr (kSame<T, Byte> && kWidth % 4 == 0) {
        constexpr bool kIsSigned = kSame<Byte, Int8>;
        unsigned word;
        memcpy(&word, &pack[lane / 4 * 4], sizeof word);
        // In this order the selector is the instruction's literal, and needs no register.
        unsigned const bits = __byte_perm(0x4b400000, kIsSigned ? word ^ 0x80808080U : word, 0x3214 + lane % 4);
        return __uint_as_float(bits) - (0x1.8p23F + (kIsSigned ? 128 : 0));
    } else {
        return convert<float>(convert<Byte>(pack[lane]));
    }
}

/// Rounds two floats to even and saturates them. They become the low bytes, and those of `above` move up.
template <typename Byte>
__device__ unsigned roundPair(float low, float high, unsigned above) {
    unsigned bytes;
    int const first = __float2int_rn(low);
    int const second = __float2int_rn(high);
    if constexpr (kSame<Byte, Int8>) {
        asm("cvt.pack.sat.s8.s32.b32 %0, %1, %2, %3;" : "=r"(bytes) : "r"(second), "r"(first), "r"(above));
    } else {
        asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, %3;" : "=r"(bytes) : "r"(second), "r"(first), "r"(above));
    }
    return bytes;
}

/// Opcode::kRound and then kCast to Int8 or UInt8, in one instruction for two lanes.
template <typename Byte, int kWidth>
__device__ Pack<Byte, kWidth> roundPack(Pack<float, kWidth> const& from) {
    constexpr int kStep = kWidth % 4 == 0 ? 4 : kWidth % 2 == 0 ? 2 : 1;
    Pack<Byte, kWidth> to;
#pragma unroll
    for (int lane = 0; lane < kWidth; lane += kStep) {
        unsigned above = 0;
        if constexpr (kStep == 4) {
            above = roundPair<Byte>(from[lane + 2], from[lane + 3], 0);
        }
        unsigned const bytes = roundPair<Byte>(from[lane], from[lane + (kStep > 1)], above);
        memcpy(&to[lane], &bytes, kStep);
    }
    return to;
}

template <typename T, int kWidth>
__device__ Pack<Wide<T>, kWidth> widen(Pack<T, kWidth> const& pack) {
    return convertPack<Wide<T>>(pack);
}

/// A value of the widest type that one instruction moves, up to kBytes.
template <int kBytes>
__device__ auto memoryWord() {
    if constexpr (kBytes >= 16) {
        return uint4();
    } else if constexpr (kBytes == 8) {
        return uint2();
    } else if constexpr (kBytes == 4) {
        return 0U;
    } else if constexpr (kBytes == 2) {
        return static_cast<unsigned short>(0);
    } else {
        return UInt8();
    }
}

/// kWidth is a power of two. `from` is aligned to the pack's size or to 16 bytes, like `to` in storePack().
template <int kWidth, typename T>
__device__ Pack<T, kWidth> loadPack(T const* from) {
    using Word = decltype(memoryWord<kWidth * sizeof(T)>());
    constexpr int kLanesPerWord = sizeof(Word) / sizeof(T);
    Pack<T, kWidth> pack;
#pragma unroll
    for (int lane = 0; lane < kWidth; lane += kLanesPerWord) {
        Word const word = *reinterpret_cast<Word const*>(from + lane);
        memcpy(&pack[lane], &word, sizeof word);
    }
    return pack;
}

template <int kWidth, typename T>
__device__ void storePack(T* to, Pack<T, kWidth> const& pack) {
    using Word = decltype(memoryWord<kWidth * sizeof(T)>());
    constexpr int kLanesPerWord = sizeof(Word) / sizeof(T);
#pragma unroll
    for (int lane = 0; lane < kWidth; lane += kLanesPerWord) {
        Word word;
        memcpy(&word, &pack[lane], sizeof word);
        *reinterpret_cast<Word*>(to + lane) = word;
    }
}

/// The value of another lane of the warp, all of whose lanes must call it. T is a multiple of 4 bytes.
template <typename T>
__device__ T shuffleFrom(T value, int lane) {
    unsigned words[sizeof(T) / 4];
    memcpy(words, &value, sizeof words);
#pragma unroll
    for (unsigned& word : words) {
        word = __shfl_sync(kWholeWarp, word, lane);
    }
    memcpy(&value, words, sizeof words);
    return value;
}
