// Runs the epilogue on a warp's sums, kSlabs fragments of 16 x kColumns, and stores the results.
//
// The weights' columns are permuted at load, so that the sums which the tensor cores leave in one lane are runs of
// kRun neighbouring columns. Four lanes thus cover a band of 4 * kRun columns, normally 64 bytes of a row, and
// residuals and results move in whole sectors without a pass through shared memory.
#pragma once

#include "tensor_core.cuh"

using Sums = Fragment<kColumns, Accumulator>[kSlabs];

/// A lane holds sums of this many rows. Line 2 s + h is row 8 h + lane / 4 of slab s.
constexpr int kLines = 2 * kSlabs;

class Epilogue {
public:
    /// `rowOf(line)` gives a.rows() or more for a line to leave out. The loads of the first kEarlyBands bands start
    /// here, so that they overlap the products.
    template <typename RowOf>
    __device__ Epilogue(Arguments const& a, RowOf rowOf, Index firstColumn)
        : a(a), mColumn(firstColumn + lane() % 4 * kRun) {
#pragma unroll
        for (int line = 0; line < kLines; ++line) {
            mRows[line] = rowOf(line);
        }
        loadBands(0, kEarlyBands);
    }

    __device__ void store(Sums const& sums) {
#pragma unroll
        for (int band = 0; band < kBands; ++band) {
#pragma unroll
            for (int part = 0; part < kLines * kPacks; ++part) {
                storePart(sums, band, part / kPacks, part % kPacks);
            }
            // A finished band frees its sums' and its operands' registers, which is room for two more.
            loadBands(kEarlyBands + 2 * band, 2);
        }
    }

private:
    static constexpr int kBands = kColumns / (4 * kRun);
    static constexpr int kPacks = kRun / kWidth;

    __device__ Index columnOf(int band, int pack) const { return mColumn + band * 4 * kRun + pack * kWidth; }

    /// Clamping instead of branching lets the lines share their loads of a bias.
    __device__ void loadBands(int first, int count) {
#pragma unroll
        for (int band = first; band < first + count && band < kBands; ++band) {
#pragma unroll
            for (int part = 0; part < kLines * kPacks; ++part) {
                Index const column = columnOf(band, part % kPacks);
                mPrograms[band][part] = a.epilogue<kWidth>(min(mRows[part / kPacks], a.rows() - 1),
                                                           kFillsTiles ? column : min(column, a.columns() - kWidth));
            }
        }
    }

    __device__ void storePart(Sums const& sums, int band, int line, int pack) const {
        Pack<Accumulator, kWidth> values;
#pragma unroll
        for (int index = 0; index < kWidth; ++index) {
            int const place = band * kRun + pack * kWidth + index;
            values[index] = sums[line / 2][place / 2][line % 2 * 2 + place % 2];
        }
        auto const results = mPrograms[band][line * kPacks + pack](convertPack<float>(values));
        if (mRows[line] < a.rows() && (kFillsTiles || columnOf(band, pack) < a.columns())) {
            a.y().store(results, mRows[line], columnOf(band, pack));
        }
    }

    Arguments const& a;
    Index mColumn;
    Index mRows[kLines];
    epilogueFunction<kWidth> mPrograms[kBands][kLines * kPacks];
};
