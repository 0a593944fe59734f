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

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kMaxSliceWords = 256;

/// A slice of one panel, and the rows of A that meet it.
struct Slice {
    uint8_t const* a;
    int64_t aRowStride;
    BytePanel const* panel;
    Range words;
    int32_t* sums;
    int64_t sumStride;
    bool isLast;
    char const* results;
    int64_t resultStride;
};

template <int kRows, int kVectors>
struct TileSums {
    /// Adds `Method::kWords` words from `word` on, for the vectors from `kFirst` up to `kLast`, whose weights are at
    /// `b`.
    template <typename Method, int kFirst = 0, int kLast = kVectors>
    HWY_INLINE void add(int32_t const* b, int64_t word) {
        WordVector weights[kVectors][Method::kWords];
        KILN_UNROLL for (int vector = kFirst; vector < kLast; ++vector) {
            KILN_UNROLL for (int index = 0; index < Method::kWords; ++index) {
                weights[vector][index] = hn::LoadU(Words(), b + index * kWidth + (vector - kFirst) * kLanes);
            }
        }
        KILN_UNROLL for (int line = 0; line < kRows; ++line) {
            WordVector words[Method::kWords];
            KILN_UNROLL for (int index = 0; index < Method::kWords; ++index) {
                int32_t bytes = 0;
                std::memcpy(&bytes, lines[line] + (word + index) * sizeof bytes, sizeof bytes);
                words[index] = hn::Set(Words(), bytes);
            }
            KILN_UNROLL for (int vector = kFirst; vector < kLast; ++vector) {
                Method::accumulate(sums[line][vector], words, weights[vector]);
            }
        }
    }

    template <typename Method, int kHalf>
    HWY_INLINE void addExtraSteps(BytePanel const& panel, int32_t const*& steps) {
        for (int32_t left = panel.extraSteps[kHalf]; left > 0; --left, steps += 1 + kLanes) {
            add<Method, kHalf, kHalf + 1>(steps + 1, *steps);
        }
    }

    WordVector sums[kRows][kVectors];
    uint8_t const* lines[kRows];
};

template <typename Method, typename SingleWords, int kRows, int kVectors>
HWY_NOINLINE void multiplyTile(Slice const& slice, int64_t row, Prefetch prefetch) {
    int64_t const stride = slice.sumStride;
    int32_t* const to = slice.sums + row * stride;
    int32_t const* b = slice.panel->rows();
    bool const isFirst = slice.words.first == 0;
    TileSums<kRows, kVectors> tile;
    KILN_UNROLL for (int line = 0; line < kRows; ++line) {
        tile.lines[line] = slice.a + (row + line) * slice.aRowStride;
        prefetchToWrite(slice.results + (row + line) * slice.resultStride);
        KILN_UNROLL for (int vector = 0; vector < kVectors; ++vector) {
            tile.sums[line][vector] = hn::LoadU(Words(), (isFirst ? b : to + line * stride) + vector * kLanes);
        }
    }
    int64_t word = slice.words.first;
    b += (word + 1) * kWidth;
    for (; word + 1 < slice.words.last; word += 2, b += 2 * kWidth, prefetch.upcoming += prefetch.step) {
        __builtin_prefetch(prefetch.upcoming, 0, 2);
        KILN_UNROLL for (int index = 0; index < 2; index += Method::kWords) {
            tile.template add<Method>(b + index * kWidth, word + index);
        }
    }
    if (word < slice.words.last) {
        tile.template add<SingleWords>(b, word);
        b += kWidth;
    }
    if (slice.isLast) {
        tile.template addExtraSteps<SingleWords, 0>(*slice.panel, b);
        if constexpr (kVectors > 1) {
            tile.template addExtraSteps<SingleWords, 1>(*slice.panel, b);
        }
    }
    bool const isLast = slice.isLast;
    KILN_UNROLL for (int line = 0; line < kRows; ++line) {
        KILN_UNROLL for (int vector = 0; vector < kVectors; ++vector) {
            WordVector const sum = tile.sums[line][vector];
            hn::StoreU(isLast ? hn::BitCast(Words(), hn::ConvertTo(Wide(), sum)) : sum, Words(),
                       to + line * stride + vector * kLanes);
        }
    }
}

using TileFunction = void (*)(Slice const&, int64_t, Prefetch);

template <typename Method, typename SingleWords, int kVectors>
constexpr TileFunction kTiles[kTileRows] = {
    multiplyTile<Method, SingleWords, 1, kVectors>, multiplyTile<Method, SingleWords, 2, kVectors>,
    multiplyTile<Method, SingleWords, 3, kVectors>, multiplyTile<Method, SingleWords, 4, kVectors>,
    multiplyTile<Method, SingleWords, 5, kVectors>, multiplyTile<Method, SingleWords, 6, kVectors>};

void multiplySlice(Slice const& slice, int32_t const* upcoming, int64_t rows, bool isNarrow) {
    TileFunction const* const tilesByHeight =
        withMethod(slice.panel->method, [&]<typename Method, typename SingleWords>(Method, SingleWords) HWY_ATTR {
            return isNarrow ? kTiles<Method, SingleWords, 1> : kTiles<Method, SingleWords, 2>;
        });
    forTiles(rows, upcoming, slice.words.size(), kWidth * sizeof(int32_t),
             [&](Range tile, Prefetch prefetch) { tilesByHeight[tile.size() - 1](slice, tile.first, prefetch); });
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
    int64_t const slices = divideUp(product.words, kMaxSliceWords);
    for (int64_t column = 0; column < block.columns.size(); column += kWidth) {
        BytePanel const& panel = product.panels[column / kWidth];
        for (int64_t index = 0; index < slices; ++index) {
            // Words that share their short sums stay in one slice.
            Range const pairs = partOf(divideUp(product.words, 2), slices, index);
            Range const words{2 * pairs.first, std::min(2 * pairs.last, product.words)};
            multiplySlice({product.a, product.aRowStride, &panel, words,
                           reinterpret_cast<int32_t*>(block.sums) + column, block.rowStride, index + 1 == slices,
                           product.results + column * product.resultBytes, product.resultStride},
                          panel.rows() + (words.last + 1) * kWidth, block.rows.size(),
                          block.columns.size() - column <= kLanes);
        }
    }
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
