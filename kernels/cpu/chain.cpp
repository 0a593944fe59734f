#include "kernels/cpu/chain.h"
#include "kernels/cpu/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/chain.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/byte_vectors.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

using Vector = hn::Vec<Wide>;
using Integers = hn::Rebind<int32_t, Wide>;

template <typename Body>
HWY_INLINE void withElement(Type type, Body const& body) {
    if (type == Type::kInt8) {
        body(int8_t{});
    } else if (type == Type::kUInt8) {
        body(uint8_t{});
    } else {
        body(float{});
    }
}

HWY_INLINE Vector operandOf(Link const& link, int64_t column) {
    return link.operand != nullptr ? hn::LoadU(Wide(), static_cast<float const*>(link.operand) + column)
                                   : splat<Vector>(link.number);
}

constexpr int kRows = 6;

/// Some of a chain's links, over a block.
struct Stretch {
    Chain const& chain;
    Span<Link> links;
    /// Null leaves the results in the block.
    void* output;
    SumBlock block;
};

/// How far a tile's rows are from its first. Where it is cut off below, the last stands in for those that are missing.
struct RowOffsets {
    RowOffsets(Stretch const& stretch, int64_t rows) {
        for (int64_t line = 0, row = 0; line < kRows; row += ++line < rows ? 1 : 0) {
            inSums[line] = row * stretch.block.rowStride;
            inTensors[line] = row * stretch.chain.rowStride;
        }
    }

    int64_t inSums[kRows];
    int64_t inTensors[kRows];
};

template <int kVectors, bool kIsRagged>
class TileRun {
public:
    /// `start` is the tile's place in the output and the tensors.
    HWY_INLINE TileRun(Stretch const& stretch, RowOffsets const& offsets, float* sums, int64_t start, int64_t column)
        : mOffsets(offsets.inTensors), mColumn(column), mColumns(stretch.block.columns.last - column) {
        forEach([&](Vector& value, int line, int64_t across)
                    KILN_INLINE_LAMBDA { value = hn::LoadU(Wide(), sums + offsets.inSums[line] + across); });
        for (Link const& link : stretch.links) {
            apply(link, start);
        }
        if (stretch.output == nullptr) {
            forEach([&](Vector value, int line, int64_t across)
                        KILN_INLINE_LAMBDA { hn::StoreU(value, Wide(), sums + offsets.inSums[line] + across); });
        } else {
            withElement(stretch.chain.outputType, [&]<typename Element>(Element) KILN_INLINE_LAMBDA {
                store(static_cast<Element*>(stretch.output) + start, stretch.chain.zeroPoint);
            });
        }
    }

private:
    template <typename Body>
    HWY_INLINE void forEach(Body const& body) {
        KILN_UNROLL for (int line = 0; line < kRows; ++line) {
            KILN_UNROLL for (int vector = 0; vector < kVectors; ++vector) {
                body(mValues[line][vector], line, vector * kLanes);
            }
        }
    }

    HWY_INLINE void apply(Link const& link, int64_t start) {
        using enum LinkKind;
        auto const update = [&](auto const& change) KILN_INLINE_LAMBDA {
            KILN_UNROLL for (int vector = 0; vector < kVectors; ++vector) {
                Vector const y = operandOf(link, mColumn + vector * kLanes);
                KILN_UNROLL for (auto& line : mValues) { line[vector] = change(line[vector], y); }
            }
        };
        auto const bits = [](Vector value) KILN_INLINE_LAMBDA { return hn::BitCast(Integers(), value); };
        auto const floats = [](hn::Vec<Integers> value) KILN_INLINE_LAMBDA { return hn::BitCast(Wide(), value); };
        switch (link.kind) {
        case kAdd: return update([&](Vector x, Vector y) KILN_INLINE_LAMBDA { return x + y; });
        case kSubtract: return update([&](Vector x, Vector y) KILN_INLINE_LAMBDA { return x - y; });
        case kMultiply: return update([&](Vector x, Vector y) KILN_INLINE_LAMBDA { return x * y; });
        case kDivide: return update([&](Vector x, Vector y) KILN_INLINE_LAMBDA { return x / y; });
        case kAtLeast: return update([&](Vector x, Vector y) KILN_INLINE_LAMBDA { return atLeast(y, x); });
        case kAtMost: return update([&](Vector x, Vector y) KILN_INLINE_LAMBDA { return atMost(y, x); });
        case kRound: return update([&](Vector x, Vector) KILN_INLINE_LAMBDA { return hn::Round(x); });
        case kToInteger:
            return update([&](Vector x, Vector) KILN_INLINE_LAMBDA { return floats(toIntegers(Wide(), x)); });
        case kSumsToInteger:
            return update([&](Vector x, Vector) KILN_INLINE_LAMBDA { return floats(toFittingIntegers(x)); });
        case kAddInteger:
            return update([&](Vector x, Vector y) KILN_INLINE_LAMBDA { return floats(bits(x) + bits(y)); });
        case kSubtractInteger:
            return update([&](Vector x, Vector y) KILN_INLINE_LAMBDA { return floats(bits(x) - bits(y)); });
        case kToFloat:
            return update([&](Vector x, Vector) KILN_INLINE_LAMBDA { return hn::ConvertTo(Wide(), bits(x)); });
        case kRequantize: return requantize(link);
        case kAddIntegerTensor: return addTensor(link, static_cast<int32_t const*>(link.operand) + start);
        case kAddTensor:
            return withElement(link.type, [&]<typename Element>(Element) KILN_INLINE_LAMBDA {
                addTensor(link, static_cast<Element const*>(link.operand) + start);
            });
        }
    }

    HWY_INLINE void requantize(Link const& link) {
        float const lowest = (link.type == Type::kInt8 ? INT8_MIN : 0) - link.zero;
        if (link.type == Type::kInt8) {
            forEach([&](Vector& x, int, int64_t)
                        KILN_INLINE_LAMBDA { x = hn::IfThenElse(hn::Eq(x, x), x, splat<Vector>(-link.zero)); });
        }
        forEach([&](Vector& x, int, int64_t) KILN_INLINE_LAMBDA {
            x = hn::Round(hn::Min(atLeastEvenNan(splat<Vector>(lowest), x), splat<Vector>(lowest + UINT8_MAX)));
        });
    }

    template <typename Element>
    HWY_INLINE void addTensor(Link const& link, Element const* tensor) {
        forEach([&](Vector& x, int line, int64_t across) KILN_INLINE_LAMBDA {
            Element const* from = tensor + mOffsets[line] + across;
            Element padded[kLanes] = {};
            if constexpr (kIsRagged) {
                std::copy_n(from, mColumns, padded);
                from = padded;
            }
            if constexpr (std::is_same_v<Element, int32_t>) {
                x = hn::BitCast(Wide(), hn::BitCast(Integers(), x) + hn::LoadU(Integers(), from));
            } else {
                x = hn::MulAdd(loadAsFloats(Wide(), from) - splat<Vector>(link.zero), splat<Vector>(link.number), x);
            }
        });
    }

    template <typename Element>
    HWY_INLINE void store(Element* output, std::optional<int32_t> zeroPoint) {
        if constexpr (!std::is_same_v<Element, float>) {
            if (zeroPoint) {
                if constexpr (!kIsRagged) {
                    KILN_UNROLL for (int line = 0; line < kRows; line += 2) {
                        storeRounded(mValues[line], mValues[line + 1], *zeroPoint, output + mOffsets[line],
                                     output + mOffsets[line + 1]);
                    }
                    return;
                }
                forEach([&](Vector& x, int, int64_t)
                            KILN_INLINE_LAMBDA { x = hn::Round(x) + splat<Vector>(static_cast<float>(*zeroPoint)); });
            }
        }
        forEach([&](Vector x, int line, int64_t across) KILN_INLINE_LAMBDA {
            Element padded[kLanes];
            storeFloatsAs(Wide(), x, kIsRagged ? padded : output + mOffsets[line] + across);
            if constexpr (kIsRagged) {
                std::copy_n(padded, mColumns, output + mOffsets[line]);
            }
        });
    }

    Vector mValues[kRows][kVectors];
    int64_t const* mOffsets;
    int64_t mColumn;
    int64_t mColumns;
};

template <int kVectors, bool kIsRagged>
HWY_NOINLINE void runTiles(Stretch const stretch, Range columns) {
    SumBlock const& block = stretch.block;
    RowOffsets const whole(stretch, kRows);
    RowOffsets const cutOff(stretch, block.rows.size() % kRows);
    float* sums = block.sums - block.columns.first;
    int64_t start = block.rows.first * stretch.chain.rowStride;
    for (int64_t left = block.rows.size(); left > 0; left -= kRows) {
        for (int64_t column = columns.first; column < columns.last; column += kVectors * kLanes) {
            TileRun<kVectors, kIsRagged> const run(stretch, left < kRows ? cutOff : whole, sums + column,
                                                   start + column, column);
        }
        sums += kRows * block.rowStride;
        start += kRows * stretch.chain.rowStride;
    }
}

/// Rounds rows of two vectors to bytes. scalerAt(column) gives what to do with a vector of sums before.
template <typename Byte, typename ScalerAt>
HWY_NOINLINE void scaleRows(Stretch const& stretch, Range columns, ScalerAt const& scalerAt) {
    SumBlock const block = stretch.block;
    int64_t const stride = stretch.chain.rowStride;
    int32_t const zeroPoint = stretch.chain.zeroPoint.value_or(0);
    for (int64_t column = columns.first; column < columns.last; column += 2 * kLanes) {
        auto const left = scalerAt(column);
        auto const right = scalerAt(column + kLanes);
        float const* upper = block.sums + (column - block.columns.first);
        Byte* to = static_cast<Byte*>(stretch.output) + block.rows.first * stride + column;
        auto const scaleTwoRows = [&](int64_t down) KILN_INLINE_LAMBDA {
            float const* const lower = upper + down * block.rowStride;
            storeRounded({left(hn::LoadU(Wide(), upper)), right(hn::LoadU(Wide(), upper + kLanes))},
                         {left(hn::LoadU(Wide(), lower)), right(hn::LoadU(Wide(), lower + kLanes))}, zeroPoint, to,
                         to + down * stride);
        };
        for (int64_t pairs = block.rows.size() / 2; pairs > 0;
             --pairs, upper += 2 * block.rowStride, to += 2 * stride) {
            scaleTwoRows(1);
        }
        if (block.rows.size() % 2 != 0) {
            scaleTwoRows(0);
        }
    }
}

/// The commonest chains only scale the sums to bytes. With their operands in registers from row to row, they take half
/// the time that decoding their links does. False for any other chain.
bool runIfScaling(Stretch const& stretch, Range columns) {
    using enum LinkKind;
    auto const runIf = [&](std::initializer_list<LinkKind> kinds, auto const& scalerAt) HWY_ATTR {
        if (!std::ranges::equal(stretch.links, kinds, {}, &Link::kind)) {
            return false;
        }
        stretch.chain.outputType == Type::kInt8 ? scaleRows<int8_t>(stretch, columns, scalerAt)
                                                : scaleRows<uint8_t>(stretch, columns, scalerAt);
        return true;
    };
    Link const* const links = stretch.links.data();
    auto const affine = [](Link const* two, int64_t column) KILN_INLINE_LAMBDA {
        return [scale = operandOf(two[0], column), bias = operandOf(two[1], column)](Vector x) KILN_INLINE_LAMBDA {
            // A plain product would be fused with the sum, and round otherwise than the links do.
            return hn::MulAdd(x, scale, hn::Zero(Wide())) + bias;
        };
    };
    auto const plain = [=](int64_t column) KILN_INLINE_LAMBDA { return affine(links, column); };
    auto const withOffset = [=](int64_t column) KILN_INLINE_LAMBDA {
        return [offset = operandOf(links[0], column), rest = affine(links + 1, column)](Vector x)
                   KILN_INLINE_LAMBDA { return rest(x + offset); };
    };
    auto const withIntegers = [=](int64_t column) KILN_INLINE_LAMBDA {
        auto const offset =
            hn::BitCast(Integers(), operandOf(links[2], column)) - hn::BitCast(Integers(), operandOf(links[1], column));
        return [offset, scale = operandOf(links[4], column)](Vector x)
                   KILN_INLINE_LAMBDA { return hn::ConvertTo(Wide(), toFittingIntegers(x) + offset) * scale; };
    };
    return stretch.output != nullptr && stretch.chain.zeroPoint &&
           (runIf({kMultiply, kAdd}, plain) || runIf({kAdd, kMultiply, kAdd}, withOffset) ||
            runIf({kSumsToInteger, kSubtractInteger, kAddInteger, kToFloat, kMultiply}, withIntegers));
}

void runStretch(Stretch const& stretch) {
    auto const [first, last] = stretch.block.columns;
    int64_t const paired = last - (last - first) % (2 * kLanes);
    int64_t const whole = last - (last - first) % kLanes;
    if (!runIfScaling(stretch, {first, paired})) {
        runTiles<2, false>(stretch, {first, paired});
    }
    if (paired < whole) {
        runTiles<1, false>(stretch, {paired, whole});
    }
    if (whole < last) {
        runTiles<1, true>(stretch, {whole, last});
    }
}

} // namespace

void runChainOnBlock(Chain const& chain, SumBlock const block) {
    if (chain.gate) {
        runStretch({chain, {chain.links.data(), chain.gatePlace}, nullptr, block});
        applyGate(chain.gate, block.sums, block.rowStride, block.rows.size(), block.columns.size());
    }
    runStretch({chain, {chain.links.data() + chain.gatePlace, chain.length - chain.gatePlace}, chain.output, block});
}

void castRun(void const* from, Type fromType, void* to, Type toType, int64_t count) {
    auto const cast = [count]<typename To>(auto const* source, To* target) HWY_ATTR {
        int64_t first = 0;
        if constexpr (!std::is_same_v<To, float>) {
            for (; first + 4 * kLanes <= count; first += 4 * kLanes) {
                auto const whole = [&](int vector) KILN_INLINE_LAMBDA {
                    return hn::Trunc(hn::LoadU(Wide(), source + first + vector * kLanes));
                };
                storeRounded({whole(0), whole(1)}, {whole(2), whole(3)}, 0, target + first,
                             target + first + 2 * kLanes);
            }
        }
        forVectors(first, count, [&](auto tag, int64_t index) KILN_INLINE_LAMBDA {
            storeFloatsAs(tag, loadAsFloats(tag, source + index), target + index);
        });
    };
    if (fromType == Type::kFloat32) {
        withElement(toType, [&]<typename Element>(Element)
                                HWY_ATTR { cast(static_cast<float const*>(from), static_cast<Element*>(to)); });
    } else {
        withElement(fromType, [&]<typename Element>(Element)
                                  HWY_ATTR { cast(static_cast<Element const*>(from), static_cast<float*>(to)); });
    }
}

} // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {

HWY_EXPORT(runChainOnBlock);
HWY_EXPORT(castRun);

void runChain(Chain const& chain, SumBlock const& block) { HWY_DYNAMIC_DISPATCH(runChainOnBlock)(chain, block); }

void castBytes(void const* from, Type fromType, void* to, Type toType, int64_t count) {
    HWY_DYNAMIC_DISPATCH(castRun)(from, fromType, to, toType, count);
}

} // namespace kiln::cpu
#endif
