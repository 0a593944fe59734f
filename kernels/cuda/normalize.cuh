// Layer and RMS normalisation with a prologue and an epilogue. A team holds a row in registers (row.cuh),
// and takes the variance about the mean in a second pass over them, or for FP16 in the first. Bound by memory; with few
// rows by latency, so all loads are issued before the first sum, and constant ones before the previous kernel ends.
#pragma once

#include "row.cuh"

using Real = Wide<Element>;

struct Moments {
    Real mean;
    Real variance;
};

template <typename Row>
__device__ Moments momentsOf(Arguments const& a, Index columns, Row const& x) {
    Real mean = 0;
    if constexpr (kCentered) {
        forEachElement(columns, x, [&](Real value) { mean += value; });
        mean = teamSum<0>(mean) / Real(a.columns());
    }
    Real squares = 0;
    forEachElement(columns, x, [&](Real value) { squares += (value - mean) * (value - mean); });
    return {mean, teamSum<1>(squares) / Real(a.columns())};
}

/// With one exchange in the team. No element lies further than the root of the row's length, in deviations, from the
/// mean. So with `pivot` among them, the subtraction loses at most as many digits as that length has.
template <typename Row>
__device__ Moments momentsAbout(Real pivot, Arguments const& a, Index columns, Row const& x) {
    using Sums = Pack<Real, 2>;
    Sums sums{};
    forEachElement(columns, x, [&](Real value) {
        sums[0] += value - pivot;
        sums[1] += (value - pivot) * (value - pivot);
    });
    sums = teamReduce<0>(sums, [](Sums left, Sums right) { return Sums{{left[0] + right[0], left[1] + right[1]}}; });
    Real const share = 1 / Real(a.columns());
    Real const offset = sums[0] * share;
    Real const variance = sums[1] * share - offset * offset;
    return {pivot + offset, variance < 0 ? 0 : variance};
}

KILN_KERNEL(normalize) {
    Index const row = min(teamRow(), a.rows() - 1);
    Index const columns = teamRow() < a.rows() ? a.columns() : 0;
    releaseDependents();
    if (!kEpilogueIsConstant) {
        awaitInputs();
    }
    RowOf const epilogues(columns, a.columns(), [&](Index column, int) { return a.epilogue<kWidth>(row, column); });
    if (kEpilogueIsConstant) {
        awaitInputs();
    }
    RowOf const prologues(columns, a.columns(), [&](Index column, int) { return a.prologue<kWidth>(row, column); });
    Real const first = kSumsOnce ? widen(a.prologue<1>(row, 0)())[0] : 0;
    RowOf const x(columns, [&](Index column, int slot) { return widen(prologues(column, slot)()); });

    Moments const moments = kSumsOnce ? momentsAbout(first, a, columns, x) : momentsOf(a, columns, x);
    Real const factor = rsqrt(moments.variance + Real(kEpsilon));

    forEachPack(columns, [&](Index column, int slot) {
        Pack<Real, kWidth> values = x(column, slot);
        if constexpr (kGivesInput) {
            a.copy().store(values, row, column);
        }
#pragma unroll
        for (int lane = 0; lane < kWidth; ++lane) {
            values[lane] = (values[lane] - moments.mean) * factor;
        }
        auto const results = epilogues(column, slot)(values);
        a.y().store(results, row, column);
        if constexpr (kGivesTwin) {
            a.twin().store(a.twinProgram<kWidth>(row, column)(results), row, column);
        }
    });
}
