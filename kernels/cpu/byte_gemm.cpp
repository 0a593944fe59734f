#include "kernels/cpu/byte_gemm.h"
#include "kernels/cpu/gemm.h"
#include "kernels/cpu/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/byte_gemm.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/byte_dots.h"
#include "kernels/cpu/gemm_slices.h"
#include "kernels/cpu/panel_width.h"

#include <cstring>
#include <utility>

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

template <typename Method>
constexpr bool kHasShortSums = requires { typename Method::Halves; };

/// Tiles of one height, one below the other, that meet a slice.
struct Tiles {
    ByteSlice const* slice;
    uint8_t const* a;
    int64_t aRowStride;
    int32_t* sums;
    int64_t sumStride;
    char const* results;
    int64_t resultStride;
    Prefetch prefetch;
};

template <typename Method, int kRows, int kVectors>
struct TileSums {
    HWY_INLINE WordVector wordAt(int line, int64_t place) const {
        int32_t bytes = 0;
        std::memcpy(&bytes, lines[line] + place * sizeof bytes, sizeof bytes);
        return hn::Set(Words(), bytes);
    }

    HWY_INLINE static WordVector weightsAt(int32_t const* b, int row, int vector) {
        return hn::LoadU(Words(), b + row * kWidth + vector * kLanes);
    }

    template <typename Body>
    HWY_INLINE void forEach(Body const& body) {
        KILN_UNROLL for (int line = 0; line < kRows; ++line) {
            KILN_UNROLL for (int vector = 0; vector < kVectors; ++vector) { body(sums[line][vector], line, vector); }
        }
    }

    template <bool kIsFlipped>
    HWY_INLINE void add(int32_t const* b, int64_t place) {
        WordVector const weights[] = {weightsAt(b, 0, 0), weightsAt(b, 0, kVectors - 1)};
        KILN_UNROLL for (int line = 0; line < kRows; ++line) {
            WordVector const word = wordAt(line, place);
            KILN_UNROLL for (int vector = 0; vector < kVectors; ++vector) {
                Method::accumulate(sums[line][vector], kIsFlipped ? hn::Xor(word, weightsAt(b, 1, vector)) : word,
                                   weights[vector]);
            }
        }
    }

    HWY_INLINE void addTwins(int32_t const* b, int64_t first, int64_t second) {
        if constexpr (kHasShortSums<Method>) {
            WordVector const weights[] = {weightsAt(b, 0, 0), weightsAt(b, 0, kVectors - 1)};
            KILN_UNROLL for (int line = 0; line < kRows; ++line) {
                WordVector const words[] = {wordAt(line, first), wordAt(line, second)};
                decltype(Method::multiply(*words, *words)) shorts[kVectors];
                KILN_UNROLL for (int vector = 0; vector < kVectors; ++vector) {
                    shorts[vector] = Method::multiply(words[0], weights[vector]) +
                                     Method::multiply(words[1], weightsAt(b, 1, vector));
                }
                KILN_UNROLL for (int vector = 0; vector < kVectors; ++vector) {
                    Method::addShorts(sums[line][vector], shorts[vector]);
                }
            }
        } else {
            add<false>(b, first);
            add<false>(b + kWidth, second);
        }
    }

    /// `b` is the row after the slice's first.
    HWY_INLINE void addSlice(ByteSlice const& slice, int32_t const* b, Prefetch& prefetch) {
        uint8_t const* const places = slice.places();
        auto const placeOf = [&](int64_t word)
                                 KILN_INLINE_LAMBDA { return kHasShortSums<Method> ? places[word] : word; };
        auto const fetch = [&]() KILN_INLINE_LAMBDA {
            __builtin_prefetch(prefetch.upcoming, 0, 2);
            prefetch.upcoming += prefetch.step;
        };
        int64_t word = 0;
        for (int64_t const end = slice.twinWords; word < end; word += 2, b += 2 * kWidth) {
            fetch();
            addTwins(b, placeOf(word), placeOf(word + 1));
        }
        for (int64_t const end = word + slice.plainWords; word < end; ++word, b += kWidth) {
            fetch();
            add<false>(b, placeOf(word));
        }
        for (int64_t const end = word + slice.flippedWords; kHasShortSums<Method> && word < end;
             ++word, b += 2 * kWidth) {
            fetch();
            add<true>(b, placeOf(word));
        }
    }

    WordVector sums[kRows][kVectors];
    uint8_t const* lines[kRows];
};

/// Moves `tiles` on past them.
template <typename Method, int kRows, int kVectors>
HWY_NOINLINE void multiplyTiles(Tiles& tiles, int64_t count) {
    Tiles own = tiles;
    ByteSlice const& slice = *own.slice;
    for (; count > 0; --count, own.sums += kRows * own.sumStride) {
        TileSums<Method, kRows, kVectors> tile;
        KILN_UNROLL for (auto& line : tile.lines) {
            line = std::exchange(own.a, own.a + own.aRowStride);
            prefetchToWrite(std::exchange(own.results, own.results + own.resultStride));
        }
        auto const placeOf = [&](int line, int vector) { return own.sums + line * own.sumStride + vector * kLanes; };
        tile.forEach([&](WordVector& sum, int, int vector)
                         KILN_INLINE_LAMBDA { sum = tile.weightsAt(slice.rows(), 0, vector); });
        tile.addSlice(slice, slice.rows() + kWidth, own.prefetch);
        if (slice.firstWord != 0) {
            tile.forEach([&](WordVector& sum, int line, int vector)
                             KILN_INLINE_LAMBDA { sum = sum + hn::LoadU(Words(), placeOf(line, vector)); });
        }
        if (slice.isLast) {
            tile.forEach([&](WordVector& sum, int, int)
                             KILN_INLINE_LAMBDA { sum = hn::BitCast(Words(), hn::ConvertTo(Wide(), sum)); });
        }
        tile.forEach([&](WordVector sum, int line, int vector)
                         KILN_INLINE_LAMBDA { hn::StoreU(sum, Words(), placeOf(line, vector)); });
    }
    tiles = own;
}

template <typename Method, int kVectors, int kRows = Method::kTileRows>
HWY_INLINE void multiplyTilesOfHeight(int64_t height, Tiles& tiles, int64_t count) {
    if (height == kRows) {
        multiplyTiles<Method, kRows, kVectors>(tiles, count);
    } else if constexpr (kRows > 1) {
        multiplyTilesOfHeight<Method, kVectors, kRows - 1>(height, tiles, count);
    }
}

/// The tiles share the rows evenly, and the fetching of the next slice.
template <typename Method, int kVectors>
HWY_INLINE void multiplySlice(Tiles tiles, int64_t rows) {
    ByteSlice const& slice = *tiles.slice;
    int64_t const count = divideUp(rows, Method::kTileRows);
    int64_t const fetches = count * (slice.twinWords / 2 + slice.plainWords + slice.flippedWords);
    tiles.prefetch = {reinterpret_cast<char const*>(slice.next()),
                      std::min<int64_t>(divideUp(slice.size * int64_t{sizeof(int32_t)}, fetches), 64)};
    if (rows % count != 0) {
        multiplyTilesOfHeight<Method, kVectors>(rows / count + 1, tiles, rows % count);
    }
    multiplyTilesOfHeight<Method, kVectors>(rows / count, tiles, count - rows % count);
}

template <typename Byte>
HWY_INLINE void widenRow(Byte const* from, int64_t depth, int16_t* to) {
    hn::ScalableTag<int16_t> const halves;
    constexpr int64_t kStep = hn::MaxLanes(halves);
    for (int64_t step = 0; depth >= kStep && step < depth; step += kStep) {
        int64_t const first = std::min(step, depth - kStep);
        hn::StoreU(hn::PromoteTo(halves, hn::LoadU(hn::Rebind<Byte, decltype(halves)>(), from + first)), halves,
                   to + first);
    }
    for (int64_t step = 0; depth < kStep && step < depth; ++step) {
        int16_t const wide = from[step];
        std::memcpy(to + step, &wide, sizeof wide);
    }
}

/// Adds 128 to signed bytes, or takes it from unsigned ones.
HWY_INLINE void flipRow(uint8_t const* from, int64_t depth, uint8_t* to) {
    hn::ScalableTag<uint8_t> const bytes;
    constexpr int64_t kStep = hn::MaxLanes(bytes);
    int64_t step = 0;
    for (; step + kStep <= depth; step += kStep) {
        hn::StoreU(hn::Xor(hn::LoadU(bytes, from + step), hn::Set(bytes, 0x80)), bytes, to + step);
    }
    for (; step < depth; ++step) {
        to[step] = from[step] ^ 0x80U;
    }
}

} // namespace

ByteFormat formatOfBytes() { return formatOfTarget(); }

// The end of a row's last word is left as it is: weights of zero meet it.
void prepareRows(void const* from, int64_t fromStride, Type type, int64_t rows, int64_t depth, uint8_t* to,
                 int64_t toStride) {
    bool const widens = formatOfTarget().isWidened();
    auto const* row = static_cast<uint8_t const*>(from);
    for (uint8_t const* const end = to + rows * toStride; to < end; to += toStride, row += fromStride) {
        if (!widens) {
            flipRow(row, depth, to);
        } else if (type == Type::kInt8) {
            widenRow(reinterpret_cast<int8_t const*>(row), depth, reinterpret_cast<int16_t*>(to));
        } else {
            widenRow(row, depth, reinterpret_cast<int16_t*>(to));
        }
    }
}

void multiplyByteBlock(ByteProduct const& product, SumBlock const& block) {
    withMethod([&]<typename Method>(Method) HWY_ATTR {
        for (int64_t column = 0; column < block.columns.size(); column += kWidth) {
            for (ByteSlice const* slice = product.panels[column / kWidth].slices(); slice != nullptr;
                 slice = slice->isLast ? nullptr : slice->next()) {
                Tiles const tiles{slice,
                                  product.a + slice->firstWord * sizeof(int32_t),
                                  product.aRowStride,
                                  reinterpret_cast<int32_t*>(block.sums) + column,
                                  block.rowStride,
                                  product.results + column * product.resultBytes,
                                  product.resultStride};
                if (block.columns.size() - column <= kLanes) {
                    multiplySlice<Method, 1>(tiles, block.rows.size());
                } else {
                    multiplySlice<Method, 2>(tiles, block.rows.size());
                }
            }
        }
    });
}

} // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {

HWY_EXPORT(formatOfBytes);
HWY_EXPORT(prepareRows);
HWY_EXPORT(multiplyByteBlock);

ByteFormat byteFormat() { return HWY_DYNAMIC_DISPATCH(formatOfBytes)(); }

void prepareBytes(void const* from, int64_t fromStride, Type type, int64_t rows, int64_t depth, uint8_t* to,
                  int64_t toStride) {
    HWY_DYNAMIC_DISPATCH(prepareRows)(from, fromStride, type, rows, depth, to, toStride);
}

void multiplyBytes(ByteProduct const& product, SumBlock const& block) {
    HWY_DYNAMIC_DISPATCH(multiplyByteBlock)(product, block);
}

} // namespace kiln::cpu
#endif
