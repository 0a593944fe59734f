#include "kernels/cpu/byte_gemm.h"
#include "kernels/cpu/gemm.h"
#include "kernels/cpu/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/byte_gemm.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/gemm_steps.h"

#include <cstring>

#if HWY_ARCH_ARM_A64
#include <sys/auxv.h>
#endif

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

using Words = hn::Rebind<int32_t, Wide>;
using WordVector = hn::Vec<Words>;

constexpr int64_t kMaxSliceWords = 256;

/// Adds the products of the two 16-bit integers of each word.
struct Pairs {
    HWY_INLINE static void accumulate(WordVector& sums, WordVector a, WordVector b) {
#if HWY_TARGET == HWY_SCALAR
        sums.raw += static_cast<int16_t>(a.raw) * static_cast<int16_t>(b.raw) + (a.raw >> 16) * (b.raw >> 16);
#else
        hn::Repartition<int16_t, Words> const halves;
        WordVector odd = hn::Zero(Words());
        WordVector const even = hn::ReorderWidenMulAccumulate(Words(), hn::BitCast(halves, a), hn::BitCast(halves, b),
                                                              hn::Zero(Words()), odd);
        sums = sums + hn::RearrangeToOddPlusEven(even, odd);
#endif
#if HWY_TARGET == HWY_AVX2
        // All 16 registers are taken. Left to itself, the compiler puts off the additions and spills their terms.
        asm volatile("" : "+x"(sums.raw));
#endif
    }
};

#if HWY_TARGET == HWY_AVX3

/// Adds the products of four unsigned bytes of `a` and signed ones of `b`.
struct Quads {
    HWY_INLINE static void accumulate(WordVector& sums, WordVector a, WordVector b) {
        asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(a.raw), "v"(b.raw));
    }
};

constexpr Type kQuadType = Type::kUInt8;
bool hasQuads() { return __builtin_cpu_supports("avx512vnni"); }

#elif HWY_TARGET == HWY_NEON && HWY_ARCH_ARM_A64

/// Adds the products of four signed bytes.
struct Quads {
    HWY_INLINE static void accumulate(WordVector& sums, WordVector a, WordVector b) {
#ifdef __ARM_FEATURE_DOTPROD
        asm("sdot %0.4s, %1.16b, %2.16b" : "+w"(sums.raw) : "w"(a.raw), "w"(b.raw));
#else
        asm(".arch armv8.2-a+crypto+dotprod\n sdot %0.4s, %1.16b, %2.16b" : "+w"(sums.raw) : "w"(a.raw), "w"(b.raw));
#endif
    }
};

constexpr Type kQuadType = Type::kInt8;
bool hasQuads() {
    static bool const kHasDotProducts = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
    return kHasDotProducts;
}

#else

using Quads = Pairs;
constexpr Type kQuadType = Type::kInt8;
bool hasQuads() { return false; }

#endif

/// A slice of one panel, and the columns of A that meet it.
struct Slice {
    int32_t const* a;
    int64_t aRowStride;
    int32_t const* b;
    int64_t words;
    /// What the sums start from, and the step from one row of that to the next.
    int32_t const* start;
    int64_t startStride;
    int32_t* sums;
    int64_t sumStride;
    bool isLast;
};

template <typename Dot, int kRows, int kVectors>
HWY_NOINLINE void multiplyTile(Slice const& slice, int64_t row, Prefetch prefetch) {
    WordVector sums[kRows][kVectors];
    int32_t const* lines[kRows];
    KILN_UNROLL for (int line = 0; line < kRows; ++line) {
        lines[line] = slice.a + (row + line) * slice.aRowStride;
        KILN_UNROLL for (int vector = 0; vector < kVectors; ++vector) {
            sums[line][vector] = hn::LoadU(Words(), slice.start + (row + line) * slice.startStride + vector * kLanes);
        }
    }
    forSteps(slice.b, slice.words, prefetch,
             [&](int32_t const* b, int64_t step) HWY_ATTR __attribute__((always_inline)) {
                 WordVector weights[kVectors];
                 KILN_UNROLL for (int vector = 0; vector < kVectors; ++vector) {
                     weights[vector] = hn::LoadU(Words(), b + vector * kLanes);
                 }
                 KILN_UNROLL for (int line = 0; line < kRows; ++line) {
                     WordVector const word = hn::Set(Words(), lines[line][step]);
                     KILN_UNROLL for (int vector = 0; vector < kVectors; ++vector) {
                         Dot::accumulate(sums[line][vector], word, weights[vector]);
                     }
                 }
             });
    bool const isLast = slice.isLast;
    int64_t const stride = slice.sumStride;
    int32_t* const to = slice.sums + row * stride;
    KILN_UNROLL for (int line = 0; line < kRows; ++line) {
        KILN_UNROLL for (int vector = 0; vector < kVectors; ++vector) {
            WordVector const sum = sums[line][vector];
            hn::StoreU(isLast ? hn::BitCast(Words(), hn::ConvertTo(Wide(), sum)) : sum, Words(),
                       to + line * stride + vector * kLanes);
        }
    }
}

using TileFunction = void (*)(Slice const&, int64_t, Prefetch);

template <typename Dot, int kVectors>
constexpr TileFunction kTiles[kTileRows] = {multiplyTile<Dot, 1, kVectors>, multiplyTile<Dot, 2, kVectors>,
                                            multiplyTile<Dot, 3, kVectors>, multiplyTile<Dot, 4, kVectors>,
                                            multiplyTile<Dot, 5, kVectors>, multiplyTile<Dot, 6, kVectors>};

void multiplySlice(Slice const& slice, int32_t const* upcoming, int64_t rows, TileFunction const* tilesByHeight) {
    forTiles(rows, upcoming, slice.words, kWidth * sizeof(int32_t),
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

int64_t stepsOfAWord() { return hasQuads() ? 4 : 2; }

/// What prepareRows adds to each byte.
int32_t offsetOfRows(Type type) {
    if (!hasQuads() || type == kQuadType) {
        return 0;
    }
    return type == Type::kInt8 ? 128 : -128;
}

// The end of a row's last word is left as it is: weights of zero meet it.
void prepareRows(void const* from, int64_t fromStride, Type type, int64_t rows, int64_t depth, int32_t* to,
                 int64_t toStride) {
    bool const keepsBytes = hasQuads();
    auto const* row = static_cast<uint8_t const*>(from);
    for (int32_t* const end = to + rows * toStride; to < end; to += toStride, row += fromStride) {
        if (keepsBytes && type != kQuadType) {
            flipRow(row, depth, reinterpret_cast<uint8_t*>(to));
        } else if (keepsBytes) {
            std::memcpy(to, row, depth);
        } else if (type == Type::kInt8) {
            widenRow(reinterpret_cast<int8_t const*>(row), depth, reinterpret_cast<int16_t*>(to));
        } else {
            widenRow(row, depth, reinterpret_cast<int16_t*>(to));
        }
    }
}

void multiplyByteBlock(ByteProduct const& product, SumBlock const& block) {
    bool const usesQuads = hasQuads();
    int64_t const slices = divideUp(product.words, kMaxSliceWords);
    int64_t const panelWords = (product.words + 1) * kWidth;
    for (int64_t index = 0; index < slices; ++index) {
        Range const depth = partOf(product.words, slices, index);
        bool const isLast = index + 1 == slices;
        for (int64_t column = 0; column < block.columns.size(); column += kWidth) {
            int32_t const* const panel = product.panels + column / kWidth * panelWords;
            int32_t const* const b = panel + (depth.first + 1) * kWidth;
            int32_t* const sums = reinterpret_cast<int32_t*>(block.sums) + column;
            int32_t const* upcoming = b + panelWords;
            if (column + kWidth >= block.columns.size()) {
                upcoming = isLast ? panel + panelWords : product.panels + (depth.last + 1) * kWidth;
            }
            bool const isNarrow = block.columns.size() - column <= kLanes;
            multiplySlice({product.a + depth.first, product.aRowStride, b, depth.size(), index == 0 ? panel : sums,
                           index == 0 ? 0 : block.rowStride, sums, block.rowStride, isLast},
                          upcoming, block.rows.size(),
                          usesQuads ? (isNarrow ? kTiles<Quads, 1> : kTiles<Quads, 2>)
                                    : (isNarrow ? kTiles<Pairs, 1> : kTiles<Pairs, 2>));
        }
    }
}

} // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {

HWY_EXPORT(stepsOfAWord);
HWY_EXPORT(offsetOfRows);
HWY_EXPORT(prepareRows);
HWY_EXPORT(multiplyByteBlock);

int64_t wordsFor(int64_t depth) { return divideUp(depth, HWY_DYNAMIC_DISPATCH(stepsOfAWord)()); }

int64_t packedByteWords(int64_t depth, int64_t columns) {
    return (wordsFor(depth) + 1) * roundUp(columns, panelWidth());
}

void packBytePanel(int8_t const* from, Span<int64_t> steps, int64_t columnStride, int64_t columns, Type inputType,
                   int32_t* to) {
    int64_t const width = panelWidth();
    int64_t const depth = std::ssize(steps);
    int64_t const share = HWY_DYNAMIC_DISPATCH(stepsOfAWord)();
    auto const bits = static_cast<uint32_t>(32 / share);
    int32_t const offset = HWY_DYNAMIC_DISPATCH(offsetOfRows)(inputType);
    std::fill_n(to, packedByteWords(depth, 1), 0);
    for (int64_t step = 0; step < depth; ++step) {
        auto* const words = reinterpret_cast<uint32_t*>(to) + (step / share + 1) * width;
        auto const shift = static_cast<uint32_t>(step % share) * bits;
        for (int64_t column = 0; column < columns; ++column) {
            int32_t const weight = from[steps[step] + column * columnStride];
            words[column] |= (static_cast<uint32_t>(weight) & ((1U << bits) - 1)) << shift;
            to[column] -= offset * weight;
        }
    }
}

void prepareBytes(void const* from, int64_t fromStride, Type type, int64_t rows, int64_t depth, int32_t* to,
                  int64_t toStride) {
    HWY_DYNAMIC_DISPATCH(prepareRows)(from, fromStride, type, rows, depth, to, toStride);
}

void multiplyBytes(ByteProduct const& product, SumBlock const& block) {
    HWY_DYNAMIC_DISPATCH(multiplyByteBlock)(product, block);
}

} // namespace kiln::cpu
#endif
