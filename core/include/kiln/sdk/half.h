// Narrow floating types on the host. Narrowing rounds to nearest, ties to even.
#pragma once

#include <kiln/sdk/type.h>

#include <cmath>
#include <cstring>

namespace kiln {

template <typename To, typename From>
To bitCast(From from) {
    static_assert(sizeof(To) == sizeof(From), "the sizes must agree");
    To to;
    std::memcpy(&to, &from, sizeof to);
    return to;
}

namespace detail {

/// The exponent and fraction fields for a magnitude. Overflow gives fields past the format's last.
template <int kFractionBits, int kBias>
uint32_t narrowMagnitude(uint32_t magnitude) {
    constexpr uint32_t kDropped = 23 - kFractionBits;
    constexpr uint32_t kSmallestNormal = (128U - kBias) << 23U;
    if (magnitude < kSmallestNormal) {
        return static_cast<uint32_t>(std::nearbyint(std::ldexp(bitCast<float>(magnitude), kBias - 1 + kFractionBits)));
    }
    uint32_t const rebased = magnitude - ((127U - kBias) << 23U);
    return (rebased + (1U << (kDropped - 1)) - 1 + ((rebased >> kDropped) & 1U)) >> kDropped;
}

template <int kFractionBits, int kBias>
float widenMagnitude(uint32_t fields) {
    if (fields >> kFractionBits == 0) {
        return std::ldexp(static_cast<float>(fields), 1 - kBias - kFractionBits);
    }
    return bitCast<float>((fields << (23 - kFractionBits)) + ((127U - kBias) << 23U));
}

} // namespace detail

struct Float16 {
    uint16_t bits;

    Float16() = default;
    explicit Float16(float value) {
        uint32_t const fields = detail::narrowMagnitude<10, 15>(bitCast<uint32_t>(value) & 0x7fffffffU);
        uint32_t const finite = fields < 0x7c00U ? fields : 0x7c00U;
        bits = static_cast<uint16_t>((std::signbit(value) ? 0x8000U : 0U) | (std::isnan(value) ? 0x7e00U : finite));
    }
    explicit operator float() const {
        uint32_t const fields = bits & 0x7fffU;
        float const special = fields == 0x7c00U ? INFINITY : NAN;
        float const magnitude = fields < 0x7c00U ? detail::widenMagnitude<10, 15>(fields) : special;
        return (bits & 0x8000U) != 0 ? -magnitude : magnitude;
    }
};

struct BFloat16 {
    uint16_t bits;

    BFloat16() = default;
    explicit BFloat16(float value) {
        auto const wide = bitCast<uint32_t>(value);
        bits = static_cast<uint16_t>(std::isnan(value) ? 0x7fc0U : (wide + 0x7fffU + ((wide >> 16U) & 1U)) >> 16U);
    }
    explicit operator float() const { return bitCast<float>(static_cast<uint32_t>(bits) << 16U); }
};

/// E4M3. It has no infinity, so it saturates at 448.
struct Float8 {
    uint8_t bits;

    Float8() = default;
    explicit Float8(float value) {
        uint32_t const fields = detail::narrowMagnitude<3, 7>(bitCast<uint32_t>(value) & 0x7fffffffU);
        uint32_t const finite = fields < 0x7eU ? fields : 0x7eU;
        bits = static_cast<uint8_t>((std::signbit(value) ? 0x80U : 0U) | (std::isnan(value) ? 0x7fU : finite));
    }
    explicit operator float() const {
        uint32_t const fields = bits & 0x7fU;
        float const magnitude = fields == 0x7fU ? NAN : detail::widenMagnitude<3, 7>(fields);
        return (bits & 0x80U) != 0 ? -magnitude : magnitude;
    }
};

/// Element `index` of an array of any type, as a double or an int64_t.
template <typename Number>
Number loadElement(void const* data, Type type, int64_t index) {
    switch (type) {
    case Type::kFloat32: return static_cast<Number>(static_cast<float const*>(data)[index]);
    case Type::kFloat16: return static_cast<Number>(static_cast<float>(static_cast<Float16 const*>(data)[index]));
    case Type::kBFloat16: return static_cast<Number>(static_cast<float>(static_cast<BFloat16 const*>(data)[index]));
    case Type::kFloat64: return static_cast<Number>(static_cast<double const*>(data)[index]);
    case Type::kFloat8: return static_cast<Number>(static_cast<float>(static_cast<Float8 const*>(data)[index]));
    case Type::kInt8: return static_cast<Number>(static_cast<int8_t const*>(data)[index]);
    case Type::kInt32: return static_cast<Number>(static_cast<int32_t const*>(data)[index]);
    case Type::kInt64: return static_cast<Number>(static_cast<int64_t const*>(data)[index]);
    case Type::kUInt8:
    case Type::kBool: break;
    }
    return static_cast<Number>(static_cast<uint8_t const*>(data)[index]);
}

/// Integers wrap. A double for an integer type must be within int64_t.
template <typename Number>
void storeElement(void* data, Type type, int64_t index, Number value) {
    switch (type) {
    case Type::kFloat32: static_cast<float*>(data)[index] = static_cast<float>(value); break;
    case Type::kFloat16: static_cast<Float16*>(data)[index] = Float16(static_cast<float>(value)); break;
    case Type::kBFloat16: static_cast<BFloat16*>(data)[index] = BFloat16(static_cast<float>(value)); break;
    case Type::kFloat64: static_cast<double*>(data)[index] = static_cast<double>(value); break;
    case Type::kFloat8: static_cast<Float8*>(data)[index] = Float8(static_cast<float>(value)); break;
    case Type::kInt8:
    case Type::kUInt8: static_cast<uint8_t*>(data)[index] = static_cast<uint8_t>(static_cast<int64_t>(value)); break;
    case Type::kInt32: static_cast<int32_t*>(data)[index] = static_cast<int32_t>(static_cast<int64_t>(value)); break;
    case Type::kInt64: static_cast<int64_t*>(data)[index] = static_cast<int64_t>(value); break;
    case Type::kBool: static_cast<uint8_t*>(data)[index] = value != 0 ? 1 : 0; break;
    }
}

} // namespace kiln
