#include "kernels/cpu/gemm.h"
#include "kernels/cpu/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/gemm.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/gemm_slices.h"
#include "kernels/cpu/panel_width.h"
#include "kernels/cpu/result_vectors.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

/// Calls accumulate(row of the panel, step) for each step of a slice, and fetches a part of the next slice meanwhile.
template <typename Accumulate>
HWY_INLINE void forSteps(float const* b, int64_t steps, Prefetch prefetch, Accumulate const& accumulate) {
    int64_t const paired = steps / 2 * 2;
    for (int64_t step = 0; step < paired; step += 2, b += 2 * kWidth, prefetch.upcoming += prefetch.step) {
        __builtin_prefetch(prefetch.upcoming, 0, 2);
        accumulate(b, step);
        accumulate(b + kWidth, step + 1);
    }
    if (paired < steps) {
        accumulate(b, paired);
    }
}

constexpr int64_t kMaxSliceDepth = 384;

/// A slice of one panel, and the columns of A that meet it.
struct Slice {
    float const* a;
    int64_t aRowStride;
    float const* b;
    int64_t depth;
};

template <int kRows, int kVectors>
HWY_NOINLINE void multiplyTile(Slice const& slice, int64_t row, Prefetch prefetch, Destination const& to) {
    Wide const tag;
    hn::Vec<Wide> sums[kRows][kVectors];
    float const* lines[kRows];
    KILN_UNROLL for (int line = 0; line < kRows; ++line) {
        lines[line] = slice.a + (row + line) * slice.aRowStride;
        prefetchToWrite(to.data + (row + line) * to.rowStride + kVectors * kLanes - 1);
        if (to.residual != nullptr) {
            __builtin_prefetch(to.residual + (row + line) * to.rowStride);
        }
        KILN_UNROLL for (int vector = 0; vector < kVectors; ++vector) { sums[line][vector] = hn::Zero(tag); }
    }
    forSteps(slice.b, slice.depth, prefetch, [&](float const* b, int64_t step) HWY_ATTR __attribute__((always_inline)) {
        hn::Vec<Wide> weights[kVectors];
        KILN_UNROLL for (int vector = 0; vector < kVectors; ++vector) {
            weights[vector] = hn::LoadU(tag, b + vector * kLanes);
        }
        KILN_UNROLL for (int line = 0; line < kRows; ++line) {
            auto const value = hn::Set(tag, lines[line][step]);
            KILN_UNROLL for (int vector = 0; vector < kVectors; ++vector) {
                sums[line][vector] = hn::MulAdd(value, weights[vector], sums[line][vector]);
            }
        }
    });
    storeTile(tag, sums, to, row, 0);
}

constexpr int kPanelsOfARow = 4;

/// A single row takes several panels side by side. With one, it would wait for its own sums.
HWY_NOINLINE void multiplyRow(Slice const& slice, int64_t panelStride, Destination const& to) {
    Wide const tag;
    hn::Vec<Wide> sums[1][2 * kPanelsOfARow];
    KILN_UNROLL for (auto& sum : sums[0]) { sum = hn::Zero(tag); }
    for (int64_t step = 0; step < slice.depth; ++step) {
        auto const value = hn::Set(tag, slice.a[step]);
        KILN_UNROLL for (int vector = 0; vector < 2 * kPanelsOfARow; ++vector) {
            float const* const b = slice.b + vector / 2 * panelStride + step * kWidth + vector % 2 * kLanes;
            sums[0][vector] = hn::MulAdd(value, hn::LoadU(tag, b), sums[0][vector]);
        }
    }
    storeTile(tag, sums, to, 0, 0);
}

using TileFunction = void (*)(Slice const&, int64_t, Prefetch, Destination const&);

template <int kVectors>
constexpr TileFunction kTiles[kTileRows] = {multiplyTile<1, kVectors>, multiplyTile<2, kVectors>,
                                            multiplyTile<3, kVectors>, multiplyTile<4, kVectors>,
                                            multiplyTile<5, kVectors>, multiplyTile<6, kVectors>};

void multiplySlice(Slice const& slice, float const* upcoming, int64_t rows, int64_t columns, Destination const& to) {
    forTiles(rows, upcoming, slice.depth, kWidth * sizeof(float), [&](Range tile, Prefetch prefetch) {
        if (columns == kWidth || columns == kLanes) {
            return (columns == kWidth ? kTiles<2> : kTiles<1>)[tile.size() - 1](slice, tile.first, prefetch, to);
        }
        Slice own = slice;
        own.a += tile.first * slice.aRowStride;
        storeRagged<kTileRows, kWidth>(to.from(tile.first, 0), tile.size(), columns, [&](Destination const& whole) {
            kTiles<2>[tile.size() - 1](own, 0, prefetch, whole);
        });
    });
}

} // namespace

int64_t widthOfPanels() { return kWidth; }

void multiplyBlock(FloatProduct const& product, Destination const& destination) {
    int64_t const slices = std::max<int64_t>(divideUp(product.depth, kMaxSliceDepth), 1);
    constexpr int64_t kRowColumns = kPanelsOfARow * kWidth;
    int64_t const firstTiled = product.rows == 1 ? product.columns / kRowColumns * kRowColumns : 0;
    for (int64_t column = 0; column < firstTiled; column += kRowColumns) {
        for (int64_t index = 0; index < slices; ++index) {
            Range const depth = partOf(product.depth, slices, index);
            float const* const b = product.panels + column * product.panelDepth + depth.first * kWidth;
            multiplyRow({product.a + depth.first, 0, b, depth.size()}, product.panelDepth * kWidth,
                        forSlice(destination, index, slices).from(0, column));
        }
    }
    for (int64_t index = 0; index < slices; ++index) {
        Range const depth = partOf(product.depth, slices, index);
        bool const isLast = index + 1 == slices;
        Destination const partial = forSlice(destination, index, slices);
        for (int64_t column = firstTiled; column < product.columns; column += kWidth) {
            float const* const b = product.panels + column * product.panelDepth + depth.first * kWidth;
            float const* upcoming = b + product.panelDepth * kWidth;
            if (column + kWidth >= product.columns) {
                // After the block comes, most often, the panel that follows it.
                upcoming = isLast ? upcoming - depth.first * kWidth : product.panels + depth.last * kWidth;
            }
            multiplySlice({product.a + depth.first, product.aRowStride, b, depth.size()}, upcoming, product.rows,
                          std::min(kWidth, product.columns - column), partial.from(0, column));
        }
    }
}

} // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
#include <kiln/sdk/type.h>

namespace kiln::cpu {

HWY_EXPORT(widthOfPanels);
HWY_EXPORT(multiplyBlock);

int64_t panelWidth() { return HWY_DYNAMIC_DISPATCH(widthOfPanels)(); }

void multiply(FloatProduct const& product, Destination const& destination) {
    HWY_DYNAMIC_DISPATCH(multiplyBlock)(product, destination);
}

void packPanels(void const* from, Plane source, int64_t depth, int64_t columns, float* to, int64_t panelDepth) {
    int64_t const width = panelWidth();
    for (int64_t column = 0; column < columns; column += width) {
        float* const panel = to + column * panelDepth;
        if (column + width > columns) {
            std::fill_n(panel, depth * width, 0.0F);
        }
        int64_t const start = column * source.columnStride * static_cast<int64_t>(sizeOf(source.type));
        copyPlane(static_cast<char const*>(from) + start, source, panel, {Type::kFloat32, width, 1}, depth,
                  std::min(width, columns - column));
    }
}

Blocking::Blocking(int64_t products, int64_t rows, int64_t columns, int64_t depth, int threads)
    : mProducts(products), mRows(rows), mColumns(columns) {
    constexpr int64_t kMaxColumns = 384;
    constexpr int64_t kFewColumns = 64;
    constexpr int64_t kFewRows = 24;
    constexpr int64_t kBlocksPerThread = 4;
    constexpr int64_t kStepsWorthABlock = 100'000;
    constexpr int64_t kFewWeights = 1 << 19;
    mRowBlocks = std::max<int64_t>(divideUp(rows, kMaxRows), 1);
    mColumnBlocks = std::max<int64_t>(divideUp(columns, kMaxColumns), 1);
    int64_t const worthwhile = products * roundUp(rows, kFewRows) * columns * depth / kStepsWorthABlock;
    int64_t const wanted = threads == 1 ? 1 : std::min(threads * kBlocksPerThread, worthwhile);
    // A thread that keeps its rows from layer to layer finds them in its own cache, but must read all the weights.
    if (wanted > 1 && products == 1 && columns * depth <= kFewWeights) {
        mRowBlocks = std::max(mRowBlocks, std::min<int64_t>(threads, rows / kFewRows));
    }
    while (count() > 0 && (count() < wanted || (wanted > 1 && count() % threads != 0))) {
        // Cutting the longer side adds the least traffic.
        bool const mayCutRows = rows / (mRowBlocks + 1) >= kFewRows;
        bool const mayCutColumns = columns / (mColumnBlocks + 1) >= (count() < threads ? mPanelWidth : kFewColumns);
        if (mayCutRows && (rows > columns || !mayCutColumns)) {
            ++mRowBlocks;
        } else if (mayCutColumns) {
            ++mColumnBlocks;
        } else {
            break;
        }
    }
}

Blocking::Block Blocking::at(int64_t index) const {
    Range const panels = partOf(divideUp(mColumns, mPanelWidth), mColumnBlocks, index % mColumnBlocks);
    return {index / mColumnBlocks / mRowBlocks,
            partOf(mRows, mRowBlocks, index / mColumnBlocks % mRowBlocks),
            {panels.first * mPanelWidth, std::min(panels.last * mPanelWidth, mColumns)}};
}

} // namespace kiln::cpu
#endif
