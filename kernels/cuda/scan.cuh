// Running sums or products. With kByBlock a block walks along a row, kThreads elements at a time; else a
// thread does, which suits short rows and rows that lie side by side. Bound by latency.
#pragma once

#include "block.cuh"

KILN_KERNEL(scan) {
    beginKernel();
    auto const combine = [](Accumulator x, Accumulator y) { return kMultiplies ? opMultiply(x, y) : opAdd(x, y); };
    auto const column = [&](Index step) { return kReverse ? a.columns() - 1 - step : step; };
    Index const row = kByBlock ? Index(blockIdx.x) : globalThread();
    if (row >= a.rows()) {
        return;
    }
    Accumulator const identity = kMultiplies;
    Accumulator carried = identity;
    for (Index first = 0; first < a.columns(); first += kByBlock ? kThreads : 1) {
        Index const step = first + (kByBlock ? Index(threadIdx.x) : 0);
        bool const isData = step < a.columns() && step >= kExclusive;
        Accumulator const value = isData ? Accumulator(a.x().get(row, column(step - kExclusive))) : identity;
        Scanned<Accumulator> const scanned = kByBlock ? blockScan(value, combine) : Scanned<Accumulator>{value, value};
        if (step < a.columns()) {
            a.y().set(combine(carried, scanned.inclusive), row, column(step));
        }
        carried = combine(carried, scanned.total);
    }
}
