// The common passes among integers, as typed loops that the compiler turns into vectors for each target. They are bound
// by the loads and stores of their 64-bit carrier.
#include "kernels/cpu/passes.h"
#include "kernels/cpu/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/integer_passes.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

#include <algorithm>

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

using enum Opcode;

/// A constant fills this many carriers.
constexpr int64_t kChunk = 8;

/// `Integer` is the type whose bits the result keeps. Products and sums are unsigned, so that they wrap.
template <Opcode kOpcode, typename Integer>
HWY_INLINE auto apply(int64_t x, int64_t y) {
    using Unsigned = std::conditional_t<sizeof(Integer) == 8, uint64_t, uint32_t>;
    auto const wrapped = [](auto value) HWY_ATTR { return static_cast<int64_t>(static_cast<Integer>(value)); };
    if constexpr (kOpcode == kEqual || kOpcode == kLess || kOpcode == kLessEqual) {
        return (kOpcode == kEqual ? x == y : kOpcode == kLess ? x < y : x <= y) ? 1.0F : 0.0F;
    } else if constexpr (std::is_same_v<Integer, float>) {
        return static_cast<float>(static_cast<int32_t>(x));
    } else {
        switch (kOpcode) {
        case kAdd: return wrapped(static_cast<Unsigned>(x) + static_cast<Unsigned>(y));
        case kSubtract: return wrapped(static_cast<Unsigned>(x) - static_cast<Unsigned>(y));
        case kMultiply: return wrapped(static_cast<Unsigned>(x) * static_cast<Unsigned>(y));
        case kMin: return x < y ? x : y;
        case kMax: return x < y ? y : x;
        case kAnd: return x & y;
        case kOr: return x | y;
        case kXor: return x ^ y;
        default: return wrapped(x);
        }
    }
}

template <Opcode kOpcode, typename Integer = int64_t>
void pass(PassKind const& /*kind*/, PassOperand const* operands, void* result, int64_t count) {
    PassOperand const left = operands[0];
    PassOperand const right = operands[1];
    auto* const to = static_cast<decltype(apply<kOpcode, Integer>(0, 0))*>(result);
    auto const applyFrom = [&](int64_t first, int64_t length) HWY_ATTR __attribute__((always_inline)) {
        int64_t const* const x = static_cast<int64_t const*>(left.data) + (first & left.mask);
        int64_t const* const y = static_cast<int64_t const*>(right.data) + (first & right.mask);
#pragma omp simd
        for (int64_t index = 0; index < length; ++index) {
            to[first + index] = apply<kOpcode, Integer>(x[index], y[index]);
        }
    };
    int64_t first = 0;
    for (; first + kChunk <= count; first += kChunk) {
        applyFrom(first, kChunk);
    }
    applyFrom(first, count - first);
}

template <Opcode kOpcode>
PassFunction wrappingPass(Type type) {
    switch (type) {
    case Type::kInt8: return pass<kOpcode, int8_t>;
    case Type::kUInt8: return pass<kOpcode, uint8_t>;
    case Type::kInt32: return pass<kOpcode, int32_t>;
    case Type::kInt64: return pass<kOpcode>;
    default: return nullptr;
    }
}

} // namespace

PassFunction findIntegerPass(PassKind const& kind) {
    switch (kind.opcode) {
    case kCast:
        return kind.type == Type::kFloat32 && kind.operandTypes[0] != Type::kInt64 ? pass<kCast, float>
                                                                                   : wrappingPass<kCast>(kind.type);
    case kAdd: return wrappingPass<kAdd>(kind.type);
    case kSubtract: return wrappingPass<kSubtract>(kind.type);
    case kMultiply: return wrappingPass<kMultiply>(kind.type);
    case kMin: return pass<kMin>;
    case kMax: return pass<kMax>;
    case kAnd: return pass<kAnd>;
    case kOr: return pass<kOr>;
    case kXor: return pass<kXor>;
    case kEqual: return pass<kEqual>;
    case kLess: return pass<kLess>;
    case kLessEqual: return pass<kLessEqual>;
    default: return nullptr;
    }
}

} // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {

HWY_EXPORT(findIntegerPass);

PassFunction integerPass(PassKind const& kind) { return HWY_DYNAMIC_DISPATCH(findIntegerPass)(kind); }

} // namespace kiln::cpu
#endif
