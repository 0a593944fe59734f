#include "backends/cublas/gemm.h"

#include <cmath>
#include <numeric>

namespace kiln::cublas {
namespace {

constexpr int64_t kVectorBytes = 16;
/// From about here on, a longer side only adds tiles.
constexpr int64_t kLongSide = int64_t{1} << 16;

int64_t lanesOf(Type type) { return kVectorBytes / static_cast<int64_t>(sizeOf(type)); }
int64_t lineLength(Matrix const& matrix) { return matrix.isRowMajor ? matrix.columns : matrix.rows; }
int64_t lineCount(Matrix const& matrix) { return matrix.isRowMajor ? matrix.rows : matrix.columns; }

/// Gives the matrix's alignment, which is at most `alignment`.
int64_t resize(Matrix& matrix, int64_t rows, int64_t columns, int64_t alignment) {
    matrix.rows = rows;
    matrix.columns = columns;
    alignment = std::gcd(alignment, lineLength(matrix));
    matrix.pitch = (lineLength(matrix) / kVectorBytes + 1) * kVectorBytes + alignment;
    return alignment;
}

/// At most about `most`, and as far from a whole vector as before.
int64_t shortened(int64_t length, int64_t most) { return std::min(length, most + length % kVectorBytes); }

bool varies(DimRange range) { return range.min != range.max; }

} // namespace

Gemm::Gemm(Batches const& batches, Steps offsets, vendor::Arithmetic arithmetic, Type resultType,
           vendor::NativeEpilogue const& epilogue)
    : arithmetic(arithmetic), resultType(resultType), epilogue(epilogue), left(batches.left), right(batches.right),
      batch(batches.inner) {
    auto const alignmentOf = [&](int64_t Steps::* tensor, Type type, int64_t lines) {
        int64_t elements = std::gcd(std::gcd(offsets.*tensor, batch.strides.*tensor), lines);
        for (BatchAxis const& axis : batches.outer) {
            elements = std::gcd(elements, axis.strides.*tensor);
        }
        return std::gcd(elements, lanesOf(type));
    };
    alignments = {alignmentOf(&Steps::left, arithmetic.type, std::gcd(left.pitch, lineLength(left))),
                  alignmentOf(&Steps::right, arithmetic.type, std::gcd(right.pitch, lineLength(right))),
                  alignmentOf(&Steps::result, resultType, right.columns)};
}

std::array<int64_t, 8> Gemm::form() const {
    return {left.isRowMajor,   right.isRowMajor, alignments.left,    alignments.right,
            alignments.result, left.rows == 1,   right.columns == 1, batch.length == 1};
}

std::string Gemm::description() const {
    auto const numbers = form();
    return text(arithmetic.description(), " to ", resultType, epilogue.description(), ", form ",
                Span<int64_t>(numbers.data(), numbers.size()));
}

Gemm Gemm::resized(Sizes sizes) const {
    Gemm other = *this;
    other.alignments = {resize(other.left, sizes.rows, sizes.depth, alignments.left),
                        resize(other.right, sizes.depth, sizes.columns, alignments.right),
                        std::gcd(sizes.columns, lanesOf(resultType))};
    other.batch = {sizes.count,
                   {other.left.pitch * lineCount(other.left), other.right.pitch * lineCount(other.right),
                    sizes.rows * sizes.columns}};
    return other;
}

vendor::Sums Gemm::sums() const {
    std::vector<std::vector<vendor::Tap>> windows;
    for (int64_t row = 0; row < left.rows; ++row) {
        windows.push_back({{row, 0}});
    }
    auto const spacing = [](int64_t stride, int64_t pitch, bool liesAlongDepth) {
        return liesAlongDepth ? vendor::Spacing{stride, pitch, 1} : vendor::Spacing{stride, 1, pitch};
    };
    return {.operandType = arithmetic.type,
            .resultType = resultType,
            .epilogue = epilogue,
            .groups = batch.length,
            .inputLines = left.rows,
            .channels = left.columns,
            .filters = right.columns,
            .taps = 1,
            .windows = std::move(windows),
            .input = spacing(batch.strides.left, left.pitch, left.isRowMajor),
            .weights = spacing(batch.strides.right, right.pitch, !right.isRowMajor),
            .result = {batch.strides.result, right.columns, 1},
            .biasGroupStride = 0};
}

std::vector<Gemm> specimensOf(Gemm const& gemm, bool depthVaries, int64_t splits) {
    Sizes sizes = gemm.sizes();
    Ints depths{sizes.depth};
    if (depthVaries) {
        // The least by which the depths of this form differ.
        int64_t const step = std::max(gemm.left.isRowMajor ? gemm.alignments.left : 1,
                                      gemm.right.isRowMajor ? 1 : gemm.alignments.right);
        // Equal shares of whole blocks, of any usual size, then leave the shortest tail or the longest.
        int64_t const even = 256 * splits;
        depths = {even + step, even - step, step};
    }
    std::vector<Gemm> specimens;
    for (int64_t const depth : depths) {
        int64_t const side = depth > kLongSide / 4 ? kVectorBytes : 64;
        specimens.push_back(gemm.resized(
            {std::min<int64_t>(sizes.count, 2), shortened(sizes.rows, side), shortened(sizes.columns, side), depth}));
    }
    return specimens;
}

std::vector<Gemm> landmarksOf(Gemm const& optimum, Ranges const& ranges) {
    Sizes const usual = optimum.sizes();
    bool const leftLinesVary = varies(optimum.left.isRowMajor ? ranges.depth : ranges.rows);
    bool const rightLinesVary = varies(optimum.right.isRowMajor ? ranges.columns : ranges.depth);
    Gemm model = optimum;
    model.alignments.left = leftLinesVary ? lanesOf(model.arithmetic.type) : model.alignments.left;
    model.alignments.right = rightLinesVary ? lanesOf(model.arithmetic.type) : model.alignments.right;
    // Lines that vary have a form for each alignment, so their landmarks are set further apart.
    bool const linesVary = leftLinesVary || rightLinesVary || varies(ranges.columns);
    Ints const excesses = linesVary ? Ints{0, 1, 2, 4} : Ints{0};

    std::vector<Gemm> landmarks;
    for (int64_t length = 1; length <= kLongSide; length *= linesVary ? 4 : 2) {
        for (int64_t const excess : excesses) {
            auto const within = [&](DimRange range) {
                // Past an end rather than at it, where only one alignment would be met.
                int64_t const nearest = std::clamp(length, range.min, range.max);
                int64_t const whole = linesVary && nearest > 1 ? nearest / 8 * 8 : nearest;
                return varies(range) ? std::max<int64_t>(whole + excess, 1) : range.min;
            };
            for (int64_t const count : {ranges.count.min, usual.count, std::min<int64_t>(ranges.count.max, 16)}) {
                Sizes const sizes{std::max<int64_t>(count, 1), within(ranges.rows), within(ranges.columns),
                                  within(ranges.depth)};
                bool const fitsInMemory = sizes.rows <= (int64_t{1} << 32) / sizes.columns / sizes.count;
                if (fitsInMemory && sizes != usual && std::ranges::count(landmarks, sizes, &Gemm::sizes) == 0) {
                    landmarks.push_back(model.resized(sizes));
                }
            }
        }
    }
    return landmarks;
}

double distanceBetween(Sizes one, Sizes other) {
    double distance = 1;
    for (int64_t Sizes::* const size : {&Sizes::rows, &Sizes::columns, &Sizes::depth}) {
        auto const ratio =
            static_cast<double>(std::min(one.*size, kLongSide)) / static_cast<double>(std::min(other.*size, kLongSide));
        distance = std::max({distance, ratio, 1 / ratio});
    }
    // The batch matters least, and only decides between equals.
    return distance + std::abs(std::log2(static_cast<double>(one.count) / static_cast<double>(other.count))) / 100;
}

} // namespace kiln::cublas
