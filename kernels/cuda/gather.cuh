// x as [outer][axis][inner] to y as [outer][index][inner]. A thread moves one pack along the inner axes.
// Bound by memory, and for an embedding of few tokens by two dependent loads.
#pragma once

#include "indices.cuh"

KILN_KERNEL(gather) {
    beginKernel();
    Pack<Index, 3> const at = unflatten(globalThread(), a.threads());
    if (at[0] >= a.threads()[0]) {
        return;
    }
    Index const source = resolveIndex(a.indices().get(at[1]), a.length());
    decltype(a.x().load<kWidth>(0, 0, 0)) values = {};
    if (source >= 0) {
        values = a.x().load<kWidth>(at[0], source, at[2] * kWidth);
    }
    a.y().store(values, at[0], at[1], at[2] * kWidth);
}
