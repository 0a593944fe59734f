#include "kernels/cpu/copy.h"

#include "kernels/cpu/chain.h"
#include "kernels/cpu/parallel.h"

#include <kiln/sdk/half.h>

#include <limits>
#include <utility>

namespace kiln::cpu {
namespace {

constexpr int64_t kTileElements = 4096;
constexpr int64_t kTransposedTileColumns = 64;

using Quad = uint32_t __attribute__((vector_size(16)));

/// With three lines, the last word of each store means nothing.
template <int64_t kLines = 4>
void transposeQuads(uint32_t const* from, int64_t fromStride, uint32_t* to, int64_t toStride) {
    auto const line = [&](int64_t index) {
        Quad words;
        std::memcpy(&words, from + std::min(index, kLines - 1) * fromStride, sizeof words);
        return words;
    };
    auto const store = [&](int64_t index, Quad words) { std::memcpy(to + index * toStride, &words, sizeof words); };
    Quad const low01 = __builtin_shufflevector(line(0), line(1), 0, 4, 1, 5);
    Quad const high01 = __builtin_shufflevector(line(0), line(1), 2, 6, 3, 7);
    Quad const low23 = __builtin_shufflevector(line(2), line(3), 0, 4, 1, 5);
    Quad const high23 = __builtin_shufflevector(line(2), line(3), 2, 6, 3, 7);
    store(0, __builtin_shufflevector(low01, low23, 0, 1, 4, 5));
    store(1, __builtin_shufflevector(low01, low23, 2, 3, 6, 7));
    store(2, __builtin_shufflevector(high01, high23, 0, 1, 4, 5));
    store(3, __builtin_shufflevector(high01, high23, 2, 3, 6, 7));
}

template <typename Word>
void copyWords(void const* from, Plane source, void* to, Plane target, Range rows, Range columns) {
    // The inner loop is the longer, as a picture has only three channels.
    constexpr int64_t kFewColumns = 4;
    if (source.columnStride != 1 && columns.size() <= kFewColumns && rows.size() > kFewColumns) {
        std::swap(source.rowStride, source.columnStride);
        std::swap(target.rowStride, target.columnStride);
        std::swap(rows, columns);
    }
    for (int64_t row = rows.first; row < rows.last; ++row) {
        Word const* const in = static_cast<Word const*>(from) + row * source.rowStride;
        Word* const out = static_cast<Word*>(to) + row * target.rowStride;
        if (source.columnStride == 1 && target.columnStride == 1) {
            std::memcpy(out + columns.first, in + columns.first, columns.size() * sizeof(Word));
            continue;
        }
#pragma GCC unroll 4
        for (int64_t column = columns.first; column < columns.last; ++column) {
            std::memcpy(out + column * target.columnStride, in + column * source.columnStride, sizeof(Word));
        }
    }
}

/// A picture's three channels. Each store reaches into the next pixel, so the last pixels are copied word by word.
void interleaveTriples(void const* from, Plane source, void* to, Plane target, int64_t rows) {
    int64_t row = 0;
    for (; row + 4 < rows; row += 4) {
        transposeQuads<3>(static_cast<uint32_t const*>(from) + row, source.columnStride,
                          static_cast<uint32_t*>(to) + row * 3, 3);
    }
    copyWords<uint32_t>(from, source, to, target, {row, rows}, {0, 3});
}

void transposeWords(void const* from, Plane source, void* to, Plane target, int64_t rows, int64_t columns) {
    if (columns == 3 && target.rowStride == 3) {
        return interleaveTriples(from, source, to, target, rows);
    }
    int64_t const wholeRows = rows / 4 * 4;
    int64_t const wholeColumns = columns / 4 * 4;
    for (int64_t row = 0; row < wholeRows; row += 4) {
        for (int64_t column = 0; column < wholeColumns; column += 4) {
            transposeQuads(static_cast<uint32_t const*>(from) + row + column * source.columnStride, source.columnStride,
                           static_cast<uint32_t*>(to) + row * target.rowStride + column, target.rowStride);
        }
    }
    if (wholeColumns < columns) {
        copyWords<uint32_t>(from, source, to, target, {0, wholeRows}, {wholeColumns, columns});
    }
    copyWords<uint32_t>(from, source, to, target, {wholeRows, rows}, {0, columns});
}

template <typename Number>
void convertPlane(void const* from, Plane source, void* to, Plane target, int64_t rows, int64_t columns) {
    for (int64_t row = 0; row < rows; ++row) {
        for (int64_t column = 0; column < columns; ++column) {
            auto const value =
                loadElement<Number>(from, source.type, row * source.rowStride + column * source.columnStride);
            storeElement(to, target.type, row * target.rowStride + column * target.columnStride, value);
        }
    }
}

template <typename Element>
constexpr bool kIsByte = std::is_integral_v<Element> && sizeof(Element) == 1;

template <typename To, typename From>
To castElement(From value) {
    if constexpr (std::is_integral_v<To> && !std::is_integral_v<From>) {
        constexpr float kLowest = std::numeric_limits<To>::min();
        constexpr float kHighest = std::numeric_limits<To>::max();
        float const number = value == value ? value : 0; // NOLINT(misc-redundant-expression): isnan is not vectorised
        float const raised = number > kLowest ? number : kLowest;
        return static_cast<To>(static_cast<int32_t>(raised < kHighest ? raised : kHighest));
    } else {
        return static_cast<To>(value);
    }
}

template <typename To, typename From>
void castPlane(void const* from, Plane source, void* to, Plane target, int64_t rows, int64_t columns) {
    constexpr bool kHasBytes =
        (std::is_same_v<To, float> && kIsByte<From>) || (kIsByte<To> && std::is_same_v<From, float>);
    if (source.columnStride == 1 && target.columnStride == 1 && source.rowStride == columns &&
        target.rowStride == columns) {
        columns *= std::exchange(rows, 1);
    }
    for (int64_t row = 0; row < rows; ++row) {
        From const* const in = static_cast<From const*>(from) + row * source.rowStride;
        To* const out = static_cast<To*>(to) + row * target.rowStride;
        if (kHasBytes && source.columnStride == 1 && target.columnStride == 1) {
            castBytes(in, source.type, out, target.type, columns);
            continue;
        }
        if (std::is_scalar_v<To> && std::is_scalar_v<From> && source.columnStride == 1 && target.columnStride == 1) {
#pragma omp simd
            for (int64_t column = 0; column < columns; ++column) {
                out[column] = castElement<To>(in[column]);
            }
            continue;
        }
        for (int64_t column = 0; column < columns; ++column) {
            out[column * target.columnStride] = castElement<To>(in[column * source.columnStride]);
        }
    }
}

/// The conversions around 8-bit products, and those of integers to their carrier and back, have loops of their own.
auto converterOf(Type from, Type to) {
    using enum Type;
    if (from == kFloat32 && (to == kInt8 || to == kUInt8)) {
        return to == kInt8 ? castPlane<int8_t, float> : castPlane<uint8_t, float>;
    }
    if (to == kFloat32 && (from == kInt8 || from == kUInt8)) {
        return from == kInt8 ? castPlane<float, int8_t> : castPlane<float, uint8_t>;
    }
    if ((from == kFloat32 && to == kFloat8) || (from == kFloat8 && to == kFloat32)) {
        return to == kFloat8 ? castPlane<Float8, float> : castPlane<float, Float8>;
    }
    if (to == kFloat32 && from == kInt32) {
        return castPlane<float, int32_t>;
    }
    if (to == kInt64 && (from == kInt8 || from == kUInt8 || from == kInt32)) {
        return from == kInt8    ? castPlane<int64_t, int8_t>
               : from == kUInt8 ? castPlane<int64_t, uint8_t>
                                : castPlane<int64_t, int32_t>;
    }
    if (from == kInt64 && (to == kInt8 || to == kUInt8 || to == kInt32)) {
        return to == kInt32 ? castPlane<int32_t, int64_t> : castPlane<uint8_t, int64_t>;
    }
    return isFloat(from) || isFloat(to) ? convertPlane<double> : convertPlane<int64_t>;
}

GridAxis takeAxis(Grid& grid, Grid::iterator position) {
    GridAxis axis = *position;
    grid.erase(position);
    return axis;
}

} // namespace

void copyPlane(void const* from, Plane source, void* to, Plane target, int64_t rows, int64_t columns) {
    if (source.type != target.type) {
        return converterOf(source.type, target.type)(from, source, to, target, rows, columns);
    }
    switch (sizeOf(source.type)) {
    case 1: return copyWords<uint8_t>(from, source, to, target, {0, rows}, {0, columns});
    case 2: return copyWords<uint16_t>(from, source, to, target, {0, rows}, {0, columns});
    case 8: return copyWords<uint64_t>(from, source, to, target, {0, rows}, {0, columns});
    default: break;
    }
    if (source.rowStride == 1 && source.columnStride != 1 && target.columnStride == 1) {
        return transposeWords(from, source, to, target, rows, columns);
    }
    copyWords<uint32_t>(from, source, to, target, {0, rows}, {0, columns});
}

StridedCopy::StridedCopy(Grid grid, Type from, Type to) {
    std::ranges::sort(grid, std::greater(), [](GridAxis const& axis) { return std::abs(axis.strides[1]); });
    grid = coalesce(grid, 2);
    GridAxis const columns = takeAxis(grid, grid.end() - 1);
    grid = coalesce(grid, 2);
    auto const alongSource = std::ranges::find_if(grid, [](GridAxis const& axis) { return axis.strides[0] == 1; });
    bool const transposes = columns.strides[0] != 1 && alongSource != grid.end();
    GridAxis const rows = takeAxis(grid, transposes ? alongSource : grid.end() - 1);

    mPlanes = coalesce(grid, 2);
    mSource = {from, rows.strides[0], columns.strides[0]};
    mTarget = {to, rows.strides[1], columns.strides[1]};
    mRows = rows.length;
    mColumns = columns.length;
    mTileColumns = std::clamp<int64_t>(mColumns, 1, transposes ? kTransposedTileColumns : kTileElements);
    mTileRows = std::clamp<int64_t>(mRows, 1, kTileElements / mTileColumns);
}

void StridedCopy::run(void const* from, void* to, int threads) const {
    int64_t const across = divideUp(mColumns, mTileColumns);
    int64_t const tilesInPlane = divideUp(mRows, mTileRows) * across;
    parallelRanges(threads, pointCount(mPlanes) * tilesInPlane, mTileRows * mTileColumns, [&](Range tiles) {
        for (int64_t tile = tiles.first; tile < tiles.last; ++tile) {
            int64_t const row = tile % tilesInPlane / across * mTileRows;
            int64_t const column = tile % across * mTileColumns;
            auto const byteOffset = [&](size_t tensor, Plane plane) {
                int64_t const start = offsetOf(mPlanes, tensor, tile / tilesInPlane);
                return (start + row * plane.rowStride + column * plane.columnStride) *
                       static_cast<int64_t>(sizeOf(plane.type));
            };
            copyPlane(static_cast<char const*>(from) + byteOffset(0, mSource), mSource,
                      static_cast<char*>(to) + byteOffset(1, mTarget), mTarget, std::min(mTileRows, mRows - row),
                      std::min(mTileColumns, mColumns - column));
        }
    });
}

} // namespace kiln::cpu
