#include "kernels/cpu/linear.h"
#include "kernels/cpu/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/linear.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vectors.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kBlock = WeightRows::kBlock;

enum class Coding { kFloat32, kFloat16, kBFloat16, kFloat8, kInt8, kInt4 };

constexpr int64_t bytesOfBlock(Coding coding) {
    constexpr int64_t kBits[] = {32, 16, 16, 8, 8, 4};
    return kBits[static_cast<int>(coding)] * kBlock / 8;
}

/// The codes of a block from `first` on, as numbers. Float8 comes out 256 times too small.
template <Coding kCoding>
HWY_INLINE hn::Vec<Wide> widen(uint8_t const* block, int64_t first) {
    Wide const tag;
    hn::Rebind<uint8_t, Wide> const bytes;
    hn::Rebind<int32_t, Wide> const integers;
    if constexpr (kCoding == Coding::kFloat32) {
        return hn::LoadU(tag, reinterpret_cast<float const*>(block) + first);
    } else if constexpr (kCoding == Coding::kFloat16 || kCoding == Coding::kBFloat16) {
        using Half = std::conditional_t<kCoding == Coding::kFloat16, hwy::float16_t, hwy::bfloat16_t>;
        return hn::PromoteTo(tag, hn::LoadU(hn::Rebind<Half, Wide>(), reinterpret_cast<Half const*>(block) + first));
    } else if constexpr (kCoding == Coding::kFloat8) {
        // Moved into a half, the fields are right but for the exponent's bias.
        hn::Rebind<uint16_t, Wide> const halves;
        auto const codes = hn::PromoteTo(halves, hn::LoadU(bytes, block + first));
        auto const moved = hn::ShiftLeft<7>(codes + hn::And(codes, hn::Set(halves, 0x80)));
        return hn::PromoteTo(tag, hn::BitCast(hn::Rebind<hwy::float16_t, Wide>(), moved));
    } else if constexpr (kCoding == Coding::kInt8) {
        return hn::ConvertTo(tag, hn::PromoteTo(integers, hn::LoadU(bytes, block + first)));
    } else {
        auto const pairs = hn::PromoteTo(integers, hn::LoadU(bytes, block + first % 16));
        return hn::ConvertTo(tag, first < 16 ? hn::And(pairs, hn::Set(integers, 15)) : hn::ShiftRight<4>(pairs));
    }
}

struct Operands {
    WeightRows rows;
    int64_t rowBytes;
    float const* input;
    uint8_t const* weights;
    Destination to;
};

HWY_INLINE void storeSum(float sum, Destination const& to, int64_t token, int64_t column) {
    int64_t const offset = token * to.rowStride + column;
    sum += to.bias != nullptr ? to.bias[column] : 0;
    sum += to.residual != nullptr ? to.residual[offset] : 0;
    to.data[offset] = sum < to.low ? to.low : sum > to.high ? to.high : sum;
}

/// Columns past the range's end are computed again as its last, and not stored.
template <Coding kCoding, int kTokens, int kColumns>
HWY_NOINLINE void multiplyTile(Operands const& operands, int64_t token, Range columns) {
    constexpr bool kHasScales = kCoding >= Coding::kFloat8;
    Wide const tag;
    WeightRows const rows = operands.rows;
    int64_t const ahead = operands.rowBytes * 2 * kColumns;
    uint8_t const* starts[kColumns];
    hn::Vec<Wide> sums[kColumns][kTokens];
    KILN_UNROLL for (int column = 0; column < kColumns; ++column) {
        starts[column] = operands.weights + std::min(columns.first + column, columns.last - 1) * operands.rowBytes;
        KILN_UNROLL for (int line = 0; line < kTokens; ++line) { sums[column][line] = hn::Zero(tag); }
    }
    float const* input = operands.input + token * rows.depth;
    int64_t const zerosOffset = rows.zerosOffset();
    int64_t const groupBytes = rows.group / kBlock * bytesOfBlock(kCoding);
    for (int64_t group = 0, offset = 0, groups = rows.groups(); group < groups; ++group) {
        hn::Vec<Wide> scales[kColumns];
        hn::Vec<Wide> shifts[kColumns];
        KILN_UNROLL for (int column = 0; column < (kHasScales ? kColumns : 0); ++column) {
            float const scale = rows.scale(starts[column], group);
            scales[column] = hn::Set(tag, kCoding == Coding::kFloat8 ? scale * 256 : scale);
            shifts[column] =
                hn::Set(tag, kCoding == Coding::kFloat8 ? 0 : -scale * starts[column][zerosOffset + group]);
        }
        for (int64_t const end = offset + groupBytes; offset < end; offset += bytesOfBlock(kCoding), input += kBlock) {
            KILN_UNROLL for (int column = 0; column < kColumns; ++column) {
                __builtin_prefetch(starts[column] + offset + ahead);
                KILN_UNROLL for (int64_t first = 0; first < kBlock; first += kLanes) {
                    auto weights = widen<kCoding>(starts[column] + offset, first);
                    if constexpr (kHasScales) {
                        weights = hn::MulAdd(weights, scales[column], shifts[column]);
                    }
                    KILN_UNROLL for (int line = 0; line < kTokens; ++line) {
                        sums[column][line] =
                            hn::MulAdd(weights, hn::LoadU(tag, input + line * rows.depth + first), sums[column][line]);
                    }
                }
            }
        }
    }
    KILN_UNROLL for (int column = 0; column < kColumns; ++column) {
        KILN_UNROLL for (int line = 0; line < kTokens; ++line) {
            if (columns.first + column < columns.last) {
                storeSum(sumOfLanes(tag, sums[column][line]), operands.to, token + line, columns.first + column);
            }
        }
    }
}

template <Coding kCoding, int kTokens, int kColumns>
void multiplyTiles(Operands const& operands, Range& tokens, Range columns) {
    for (; tokens.size() >= kTokens; tokens.first += kTokens) {
        for (int64_t column = columns.first; column < columns.last; column += kColumns) {
            multiplyTile<kCoding, kTokens, kColumns>(operands, tokens.first, {column, columns.last});
        }
    }
}

template <Coding kCoding>
void multiplyCoded(Operands const& operands, Range tokens, Range columns) {
    multiplyTiles<kCoding, 4, 2>(operands, tokens, columns);
    multiplyTiles<kCoding, 1, 4>(operands, tokens, columns);
}

} // namespace

void multiplyPart(LinearShape const& shape, float const* input, void const* weights, Destination const& to,
                  Range tokens, Range columns) {
    WeightRows const& rows = shape.rows;
    Operands const operands{rows, rows.bits != 0 ? rows.bytes() : rows.depth * static_cast<int64_t>(sizeOf(shape.type)),
                            input, static_cast<uint8_t const*>(weights), to};
    auto const multiply = rows.bits == 4                  ? multiplyCoded<Coding::kInt4>
                          : rows.float8                   ? multiplyCoded<Coding::kFloat8>
                          : rows.bits == 8                ? multiplyCoded<Coding::kInt8>
                          : shape.type == Type::kBFloat16 ? multiplyCoded<Coding::kBFloat16>
                          : shape.type == Type::kFloat16  ? multiplyCoded<Coding::kFloat16>
                                                          : multiplyCoded<Coding::kFloat32>;
    multiply(operands, tokens, columns);
}

} // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {

HWY_EXPORT(multiplyPart);

void multiplyByRows(LinearShape const& shape, float const* input, void const* weights, Result const& result,
                    int threads) {
    constexpr int64_t kTaskWeights = 1 << 16;
    constexpr int64_t kTaskTokens = 64;
    int64_t const width = roundUp(divideUp(kTaskWeights, shape.rows.depth), 16);
    int64_t const across = divideUp(shape.columns, width);
    parallelTasks(threads, across * divideUp(shape.tokens, kTaskTokens), [&](int64_t task, int) {
        Range const tokens{task / across * kTaskTokens, std::min((task / across + 1) * kTaskTokens, shape.tokens)};
        Range const columns{task % across * width, std::min((task % across + 1) * width, shape.columns)};
        HWY_DYNAMIC_DISPATCH(multiplyPart)(shape, input, weights, result.destination, tokens, columns);
        result.finish(tokens, columns);
    });
}

} // namespace kiln::cpu
#endif
