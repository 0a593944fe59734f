// Layer and RMS normalisation with a prologue and an epilogue. A team holds a row in registers (row.cuh),
// and takes the variance about the mean in a second pass over them. Bound by memory; with few rows by
// latency, so all loads are issued before the first sum, and constant ones before the previous kernel ends.
#pragma once

#include "row.cuh"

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
    RowOf const x(columns, [&](Index column, int slot) { return widen(prologues(column, slot)()); });

    using Real = Wide<Element>;
    Real mean = 0;
    if constexpr (kCentered) {
        forEachElement(columns, x, [&](Real value) { mean += value; });
        mean = teamSum<0>(mean) / Real(a.columns());
    }
    Real squares = 0;
    forEachElement(columns, x, [&](Real value) { squares += (value - mean) * (value - mean); });
    Real const factor = rsqrt(teamSum<1>(squares) / Real(a.columns()) + Real(kEpsilon));

    forEachPack(columns, [&](Index column, int slot) {
        Pack<Real, kWidth> values = x(column, slot);
        if constexpr (kGivesInput) {
            a.copy().store(values, row, column);
        }
#pragma unroll
        for (int lane = 0; lane < kWidth; ++lane) {
            values[lane] = (values[lane] - mean) * factor;
        }
        auto const results = epilogues(column, slot)(values);
        a.y().store(results, row, column);
        if constexpr (kGivesTwin) {
            a.twin().store(a.twinProgram<kWidth>(row, column)(results), row, column);
        }
    });
}
