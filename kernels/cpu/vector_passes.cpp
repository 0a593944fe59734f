// Passes among float carriers: one pass over blocks in the L1 cache, bound by its loads and stores for
// arithmetic, and by the polynomials for the rest.
#include "kernels/cpu/passes.h"
#include "kernels/cpu/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/vector_passes.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vector_math.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

using Vector = hn::Vec<Wide>;

HWY_INLINE Vector truth(hn::Mask<Wide> condition) { return hn::IfThenElseZero(condition, splat<Vector>(1)); }

template <Opcode kOpcode>
HWY_INLINE Vector apply(Vector x, Vector y, Vector z) {
    using enum Opcode;
    switch (kOpcode) {
    case kNegate: return hn::Neg(x);
    case kAbs: return hn::Abs(x);
    case kFloor: return hn::Floor(x);
    case kCeil: return hn::Ceil(x);
    case kRound: return hn::Round(x);
    case kSqrt: return hn::Sqrt(x);
    case kReciprocal: return splat<Vector>(1) / x;
    case kExp: return exp(x);
    case kLog: return log(x);
    case kTanh: return tanh(x);
    case kErf: return erf(x);
    case kRelu: return atLeast(splat<Vector>(0), x);
    case kSigmoid: return sigmoid(x);
    case kSoftplus: return softplus(x);
    case kGelu: return gelu(x);
    case kGeluTanh: return geluTanh(x);
    case kIsNan: return truth(hn::IsNaN(x));
    case kNot: return splat<Vector>(1) - x;
    case kAdd: return x + y;
    case kSubtract: return x - y;
    case kMultiply: return x * y;
    case kDivide: return x / y;
    case kMin: return minOrNan(x, y);
    case kMax: return maxOrNan(x, y);
    case kEqual: return truth(hn::Eq(x, y));
    case kLess: return truth(hn::Lt(x, y));
    case kLessEqual: return truth(hn::Le(x, y));
    case kSelect: return hn::IfThenElse(hn::Eq(x, splat<Vector>(0)), z, y);
    default: return x;
    }
}

/// `count` is a multiple of the lanes.
template <Opcode kOpcode>
HWY_NOINLINE void applyToVectors(PassOperand const* operands, float* result, int64_t count) {
    PassOperand const x = operands[0];
    PassOperand const y = operands[1];
    PassOperand const z = operands[2];
    auto const applyAt = [&](int64_t index, int vector) KILN_INLINE_LAMBDA {
        auto const load = [&](PassOperand operand) KILN_INLINE_LAMBDA {
            return hn::LoadU(Wide(), static_cast<float const*>(operand.data) + (index & operand.mask) +
                                         vector * (kLanes & operand.mask));
        };
        return apply<kOpcode>(load(x), load(y), load(z));
    };
    // Several at a time, so that one polynomial runs while another waits for its last step.
    constexpr int kTogether = 4;
    int64_t index = 0;
    for (; index + kTogether * kLanes <= count; index += kTogether * kLanes) {
        Vector results[kTogether];
        KILN_UNROLL for (int vector = 0; vector < kTogether; ++vector) { results[vector] = applyAt(index, vector); }
        KILN_UNROLL for (int vector = 0; vector < kTogether; ++vector) {
            hn::StoreU(results[vector], Wide(), result + index + vector * kLanes);
        }
    }
    for (; index < count; index += kLanes) {
        hn::StoreU(applyAt(index, 0), Wide(), result + index);
    }
}

using VectorLoop = void (*)(PassOperand const*, float*, int64_t);

/// The elements after the last whole vector go through a copy, so that nothing beyond a tensor is touched.
HWY_NOINLINE void applyToBlock(VectorLoop loop, PassOperand const* operands, float* result, int64_t count) {
    int64_t const whole = count / kLanes * kLanes;
    loop(operands, result, whole);
    if (whole == count) {
        return;
    }
    float tails[3][kLanes] = {};
    PassOperand padded[3];
    for (int operand = 0; operand < 3; ++operand) {
        auto const* const data = static_cast<float const*>(operands[operand].data);
        for (int64_t index = whole; index < count; ++index) {
            tails[operand][index - whole] = data[index & operands[operand].mask];
        }
        padded[operand] = {tails[operand], -1};
    }
    loop(padded, tails[0], kLanes);
    for (int64_t index = whole; index < count; ++index) {
        result[index] = tails[0][index - whole];
    }
}

template <Opcode kOpcode>
void pass(PassKind const& /*kind*/, PassOperand const* operands, void* result, int64_t count) {
    applyToBlock(applyToVectors<kOpcode>, operands, static_cast<float*>(result), count);
}

template <Opcode... kOpcodes>
PassFunction passAmong(Opcode opcode) {
    PassFunction found = nullptr;
    ((found = opcode == kOpcodes ? pass<kOpcodes> : found), ...);
    return found;
}

} // namespace

PassFunction findPass(PassKind const& kind) {
    using enum Opcode;
    if (kind.opcode == kSelect) {
        return pass<kSelect>;
    }
    if (kind.opcode == kCast) {
        return kind.type == Type::kFloat32 ? pass<kCast> : nullptr;
    }
    if (kind.operandTypes[0] == Type::kBool) {
        return kind.opcode == kAnd ? pass<kMin> : kind.opcode == kOr ? pass<kMax> : passAmong<kNot>(kind.opcode);
    }
    return passAmong<kNegate, kAbs, kFloor, kCeil, kRound, kSqrt, kReciprocal, kExp, kLog, kTanh, kErf, kRelu, kSigmoid,
                     kSoftplus, kGelu, kGeluTanh, kIsNan, kAdd, kSubtract, kMultiply, kDivide, kMin, kMax, kEqual,
                     kLess, kLessEqual>(kind.opcode);
}

} // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {

HWY_EXPORT(findPass);

PassFunction vectorPass(PassKind const& kind) {
    // Float8 is rounded after every instruction, which only the scalar pass does.
    bool const carriesFloats = carrierOf(kind.type) == Type::kFloat32 && kind.type != Type::kFloat8 &&
                               carrierOf(kind.operandTypes[0]) == Type::kFloat32;
    return carriesFloats ? HWY_DYNAMIC_DISPATCH(findPass)(kind) : nullptr;
}

} // namespace kiln::cpu
#endif
