#include "kernels/cpu/gate.h"
#include "kernels/cpu/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/gate.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vector_math.h"

#include <algorithm>
#include <utility>

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

using Vector = hn::Vec<Wide>;

template <int kCount, typename Function>
HWY_INLINE void changeVectors(float* data, Function const& function) {
    Vector values[kCount];
    KILN_UNROLL for (int index = 0; index < kCount; ++index) {
        values[index] = function(hn::LoadU(Wide(), data + index * kLanes));
    }
    KILN_UNROLL for (int index = 0; index < kCount; ++index) {
        hn::StoreU(values[index], Wide(), data + index * kLanes);
    }
}

template <bool kIsLong, typename Function>
HWY_NOINLINE void changeRows(float* data, int64_t rowStride, int64_t rows, int64_t columns, Function const function) {
    constexpr int kTogether = 4;
    for (; rows > 0; --rows, data += rowStride) {
        int64_t column = 0;
        for (; kIsLong && column + 2 * kTogether * kLanes <= columns; column += 2 * kTogether * kLanes) {
            changeVectors<2 * kTogether>(data + column, function);
        }
        for (; column + kTogether * kLanes <= columns; column += kTogether * kLanes) {
            changeVectors<kTogether>(data + column, function);
        }
        for (; column + kLanes <= columns; column += kLanes) {
            changeVectors<1>(data + column, function);
        }
        if (column < columns) {
            float tail[kLanes] = {};
            std::copy(data + column, data + columns, tail);
            changeVectors<1>(tail, function);
            std::copy_n(tail, columns - column, data + column);
        }
    }
}

} // namespace

void gateRows(Gate const gate, float* data, int64_t rowStride, int64_t rows, int64_t columns) {
    if (rowStride == columns) {
        columns *= std::exchange(rows, 1);
    }
    auto const change = [&](auto const& function)
                            HWY_ATTR { changeRows<false>(data, rowStride, rows, columns, function); };
    auto const changeLong = [&](auto const& function)
                                HWY_ATTR { changeRows<true>(data, rowStride, rows, columns, function); };
    switch (gate.kind) {
    case Gate::Kind::kRamp:
        return change([gate](Vector x) KILN_INLINE_LAMBDA {
            Vector const ramp = hn::MulAdd(x, splat<Vector>(gate.slope), splat<Vector>(gate.offset));
            return x * atMost(splat<Vector>(gate.high), atLeast(splat<Vector>(gate.low), ramp));
        });
    case Gate::Kind::kSigmoid:
        return change([gate](Vector x) KILN_INLINE_LAMBDA { return x / onePlusExp(x * splat<Vector>(-gate.slope)); });
    case Gate::Kind::kGelu: return changeLong([](Vector x) KILN_INLINE_LAMBDA { return gelu(x); });
    case Gate::Kind::kGeluTanh: return changeLong([](Vector x) KILN_INLINE_LAMBDA { return geluTanh(x); });
    case Gate::Kind::kNone: break;
    }
}

} // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {

HWY_EXPORT(gateRows);

void applyGate(Gate const& gate, float* data, int64_t rowStride, int64_t rows, int64_t columns) {
    HWY_DYNAMIC_DISPATCH(gateRows)(gate, data, rowStride, rows, columns);
}

} // namespace kiln::cpu
#endif
