// Softmax or its logarithm. A team holds a row in registers (row.cuh). Bound by memory.
#pragma once

#include "row.cuh"

KILN_KERNEL(softmax) {
    beginKernel();
    using Real = Wide<Element>;
    Index const row = teamRow();
    Index const columns = row < a.rows() ? a.columns() : 0;
    RowOf const stored(columns, [&](Index column, int) { return a.x().load<kWidth>(row, column); });
    auto const x = [&](Index column, int slot) { return convertPack<Real>(stored(column, slot)); };

    Real largest = -infinity();
    forEachElement(columns, x, [&](Real value) { largest = opMax(largest, value); });
    largest = teamReduce<0>(largest, [](Real left, Real right) { return opMax(left, right); });

    RowOf const powers(columns, [&](Index column, int slot) {
        Pack<Real, kWidth> values = x(column, slot);
#pragma unroll
        for (int lane = 0; lane < kWidth; ++lane) {
            values[lane] = exp(values[lane] - largest);
        }
        return values;
    });
    Real sum = 0;
    forEachElement(columns, powers, [&](Real power) { sum += power; });
    sum = teamSum<1>(sum);

    Real const correction = kLogarithm ? log(sum) : 1 / sum;
    forEachPack(columns, [&](Index column, int slot) {
        Pack<Real, kWidth> values = kLogarithm ? x(column, slot) : powers(column, slot);
#pragma unroll
        for (int lane = 0; lane < kWidth; ++lane) {
            values[lane] = kLogarithm ? values[lane] - largest - correction : values[lane] * correction;
        }
        a.y().store(values, row, column);
    });
}
