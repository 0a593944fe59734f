// Runs the epilogue on a warp's sums, kSlabs fragments of 16 x kColumns, and stores the results.
//
// The weights' columns are permuted at load, so that the sums which the tensor cores leave in one lane are runs of
// kRun neighbouring columns. Four lanes thus cover a band of 4 * kRun columns, normally 64 bytes of a row, and
// residuals and results move in whole sectors without a pass through shared memory. Where the columns could not be
// permuted, the four lanes trade their sums to the same end.
#pragma once

#include "tensor_core.cuh"

using Sums = Fragment<kColumns, Accumulator>[kSlabs];

/// A lane holds sums of this many rows. Line 2 s + h is row 8 h + lane / 4 of slab s.
constexpr int kLines = 2 * kSlabs;

/// From a band's columns in their own order to a run for each lane. The number of a pair of columns goes from
/// (place, lane) to (lane, place), by one exchange for each bit of the lane.
template <int kRun>
__device__ void tradeForRun(Pack<Accumulator, kRun>& sums) {
    static_assert(kRun == 4 || kRun == 8);
#pragma unroll
    for (int laneBit = 2; laneBit > 0; --laneBit) {
        int const apart = laneBit == 2 ? kRun / 2 : 2;
        bool const isUpper = (lane() & laneBit) != 0;
#pragma unroll
        for (int low = 0; low < kRun; ++low) {
            if ((low & apart) == 0) {
                Accumulator const taken = __shfl_xor_sync(kWholeWarp, isUpper ? sums[low] : sums[low + apart], laneBit);
                sums[low] = isUpper ? taken : sums[low];
                sums[low + apart] = isUpper ? sums[low + apart] : taken;
            }
        }
    }
}

/// Stage::kForm has the constants, Stage::program() loads the operands, and Stage::completed() may replace some.
template <typename Stage>
class EpilogueOf {
    static constexpr int kWidth = Stage::kForm.width;
    static constexpr int kRun = Stage::kForm.run;
    static constexpr int kEarlyBands = Stage::kForm.earlyBands;
    static constexpr bool kFillsTiles = Stage::kForm.fillsTiles;

public:
    using OwnSums = Fragment<Stage::kForm.columns, Accumulator>[kSlabs];

    /// `rowOf(line)` gives a.rows() or more for a line to leave out, and the columns from `endColumn` on are left out.
    /// The loads of the first kEarlyBands bands start here, so that they overlap the products.
    template <typename RowOf>
    __device__ EpilogueOf(Arguments const& a, RowOf rowOf, Index firstColumn, Index endColumn)
        : a(a), mEndColumn(endColumn) {
        moveTo(rowOf, firstColumn);
    }

    template <typename RowOf>
    __device__ void moveTo(RowOf rowOf, Index firstColumn) {
        mColumn = firstColumn + lane() % 4 * kRun;
#pragma unroll
        for (int line = 0; line < kLines; ++line) {
            mRows[line] = rowOf(line);
        }
        loadBands(0, kEarlyBands);
    }

    __device__ void store(OwnSums const& sums) {
        run(sums, [&](auto const& results, int /*band*/, int line, Index column) {
            if (mRows[line] < a.rows() && hasColumn(column)) {
                Stage::output(a).store(results, mRows[line], column);
            }
        });
    }

    __device__ bool hasColumn(Index column) const { return kFillsTiles || column < mEndColumn; }

    /// Calls `take(results, band, line, column)` for each pack, also for those to leave out.
    template <typename Take>
    __device__ void run(OwnSums const& sums, Take take) {
#pragma unroll
        for (int band = 0; band < kBands; ++band) {
#pragma unroll
            for (int part = 0; part < kLines * kPacks; ++part) {
                runPart(sums, band, part / kPacks, part % kPacks, take);
            }
            // A finished band frees its sums' and its operands' registers, which is room for two more.
            loadBands(kEarlyBands + 2 * band, 2);
        }
    }

private:
    static constexpr int kBands = Stage::kForm.columns / (4 * kRun);
    static constexpr int kPacks = kRun / kWidth;

    __device__ Index columnOf(int band, int pack) const { return mColumn + band * 4 * kRun + pack * kWidth; }

    /// Clamping instead of branching lets the lines share their loads of a bias.
    __device__ void loadBands(int first, int count) {
#pragma unroll
        for (int band = first; band < first + count && band < kBands; ++band) {
#pragma unroll
            for (int part = 0; part < kLines * kPacks; ++part) {
                Index const column = columnOf(band, part % kPacks);
                mPrograms[band][part] = Stage::program(a, min(mRows[part / kPacks], a.rows() - 1),
                                                       kFillsTiles ? column : min(column, mEndColumn - kWidth));
            }
        }
    }

    template <typename Take>
    __device__ void runPart(OwnSums const& sums, int band, int line, int pack, Take take) const {
        Pack<Accumulator, kWidth> values;
#pragma unroll
        for (int index = 0; index < kWidth; ++index) {
            int const place = band * kRun + pack * kWidth + index;
            values[index] = sums[line / 2][place / 2][line % 2 * 2 + place % 2];
        }
        if constexpr (Stage::kForm.trades && kRun > 2) {
            tradeForRun(values);
        }
        Index const column = columnOf(band, pack);
        auto const program = Stage::completed(a, mPrograms[band][line * kPacks + pack], column);
        take(program(convertPack<float>(values)), band, line, column);
    }

    Arguments const& a;
    Index mColumn;
    Index mEndColumn;
    Index mRows[kLines];
    decltype(Stage::program(*static_cast<Arguments*>(nullptr), 0, 0)) mPrograms[kBands][kLines * kPacks];
};

struct FirstStage {
    static constexpr auto kForm = epilogueForm;

    __device__ static auto program(Arguments const& a, Index row, Index column) {
        return a.epilogue<kForm.width>(row, column);
    }
    template <typename Program>
    __device__ static Program completed(Arguments const& /*a*/, Program const& program, Index /*column*/) {
        return program;
    }
    /// A template, as the first product of a pair may have no output.
    template <typename Given>
    __device__ static auto output(Given const& a) {
        return a.y();
    }
};

using Epilogue = EpilogueOf<FirstStage>;
