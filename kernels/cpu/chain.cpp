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

/// Where a tile lies in the tensors. Only a ragged one has fewer rows or columns than a whole tile.
struct Tile {
    int64_t column;
    int64_t offset;
    int64_t rows;
    int64_t columns;
};

#define KILN_INLINE_LAMBDA HWY_ATTR __attribute__((always_inline))

template <bool kIsRagged>
class TileRun {
public:
    HWY_INLINE TileRun(Chain const& chain, Tile tile, float* sums, int64_t sumStride)
        : mTile(tile), mStride(chain.rowStride) {
        KILN_UNROLL for (int row = 0; row < kChainRows; ++row) {
            // What lies past the last row could be denormal, and slow.
            mValues[row] = kIsRagged && row >= tile.rows ? hn::Zero(Wide()) : hn::LoadU(Wide(), sums + row * sumStride);
        }
        for (size_t link = 0; link < chain.length; ++link) {
            apply(chain.links[link]);
        }
        if (chain.output == nullptr) {
            KILN_UNROLL for (int row = 0; row < kChainRows; ++row) {
                hn::StoreU(mValues[row], Wide(), sums + row * sumStride);
            }
        } else {
            withElement(chain.outputType, [&]<typename Element>(Element)
                                              KILN_INLINE_LAMBDA { store(static_cast<Element*>(chain.output)); });
        }
    }

private:
    template <typename Change>
    HWY_INLINE void update(Change const& change) {
        KILN_UNROLL for (Vector& value : mValues) { value = change(value); }
    }

    HWY_INLINE void apply(Link const& link) {
        using enum LinkKind;
        if (link.kind == kAddTensor) {
            return withElement(link.type, [&]<typename Element>(Element) KILN_INLINE_LAMBDA {
                addTensor(link, static_cast<Element const*>(link.operand));
            });
        }
        Vector const y = link.operand != nullptr
                             ? hn::LoadU(Wide(), static_cast<float const*>(link.operand) + mTile.column)
                             : splat<Vector>(link.number);
        auto const bits = [](Vector value) KILN_INLINE_LAMBDA { return hn::BitCast(Integers(), value); };
        switch (link.kind) {
        case kAdd: return update([&](Vector x) KILN_INLINE_LAMBDA { return x + y; });
        case kSubtract: return update([&](Vector x) KILN_INLINE_LAMBDA { return x - y; });
        case kMultiply: return update([&](Vector x) KILN_INLINE_LAMBDA { return x * y; });
        case kDivide: return update([&](Vector x) KILN_INLINE_LAMBDA { return x / y; });
        case kAtLeast: return update([&](Vector x) KILN_INLINE_LAMBDA { return atLeast(y, x); });
        case kAtMost: return update([&](Vector x) KILN_INLINE_LAMBDA { return atMost(y, x); });
        case kRound: return update([&](Vector x) KILN_INLINE_LAMBDA { return hn::Round(x); });
        case kToInteger:
            return update([&](Vector x) KILN_INLINE_LAMBDA { return hn::BitCast(Wide(), toIntegers(Wide(), x)); });
        case kAddInteger:
            return update([&](Vector x) KILN_INLINE_LAMBDA { return hn::BitCast(Wide(), bits(x) + bits(y)); });
        case kSubtractInteger:
            return update([&](Vector x) KILN_INLINE_LAMBDA { return hn::BitCast(Wide(), bits(x) - bits(y)); });
        case kToFloat: return update([&](Vector x) KILN_INLINE_LAMBDA { return hn::ConvertTo(Wide(), bits(x)); });
        case kAddTensor: break;
        }
    }

    template <typename Element>
    HWY_INLINE void addTensor(Link const& link, Element const* tensor) {
        KILN_UNROLL for (int row = 0; row < kChainRows; ++row) {
            if (kIsRagged && row >= mTile.rows) {
                continue;
            }
            Element const* from = tensor + mTile.offset + row * mStride;
            Element padded[kLanes];
            if (kIsRagged && mTile.columns < kLanes) {
                std::fill(std::copy_n(from, mTile.columns, padded), padded + kLanes, Element());
                from = padded;
            }
            mValues[row] = hn::MulAdd(loadAsFloats(Wide(), from) - splat<Vector>(link.zero), splat<Vector>(link.number),
                                      mValues[row]);
        }
    }

    template <typename Element>
    HWY_INLINE void store(Element* output) const {
        KILN_UNROLL for (int row = 0; row < kChainRows; ++row) {
            if (kIsRagged && row >= mTile.rows) {
                continue;
            }
            Element* const to = output + mTile.offset + row * mStride;
            if (kIsRagged && mTile.columns < kLanes) {
                Element padded[kLanes];
                storeFloatsAs(Wide(), mValues[row], padded);
                std::copy_n(padded, mTile.columns, to);
            } else {
                storeFloatsAs(Wide(), mValues[row], to);
            }
        }
    }

    Vector mValues[kChainRows];
    Tile mTile;
    int64_t mStride;
};

HWY_NOINLINE void runRaggedTile(Chain const& chain, Tile tile, float* sums, int64_t sumStride) {
    TileRun<true> const run(chain, tile, sums, sumStride);
}

} // namespace

void runChainOnBlock(Chain const& chain, SumBlock const block) {
    for (int64_t row = block.rows.first; row < block.rows.last; row += kChainRows) {
        float* sums = block.sums + (row - block.rows.first) * block.rowStride;
        for (int64_t column = block.columns.first; column < block.columns.last; column += kLanes, sums += kLanes) {
            Tile const tile{column, row * chain.rowStride + column, block.rows.last - row, block.columns.last - column};
            if (tile.rows >= kChainRows && tile.columns >= kLanes) {
                TileRun<false> const run(chain, tile, sums, block.rowStride);
            } else {
                runRaggedTile(chain, tile, sums, block.rowStride);
            }
        }
    }
}

void castRun(void const* from, Type fromType, void* to, Type toType, int64_t count) {
    auto const cast = [count](auto const* source, auto* target) HWY_ATTR {
        forVectors(0, count, [&](auto tag, int64_t index) KILN_INLINE_LAMBDA {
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

#undef KILN_INLINE_LAMBDA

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
