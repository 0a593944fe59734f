// A block takes kChunk elements in row-major order. The first launch counts its non-zero ones; the second,
// once the host has turned the counts into starts, writes their coordinates. Bound by the wait between them.
#pragma once

#include "block.cuh"

KILN_KERNEL(non_zero) {
    beginKernel();
    auto const x = a.x();
    Index const first = Index(blockIdx.x) * kChunk;
    Index const found = blockCompact(
        first, min(first + kChunk, x.count()), [&](Index flat) { return x.get(unflatten(flat, x.dims)) != 0; },
        [&](Index flat, Index place) {
#ifdef KILN_WRITES
            auto const position = unflatten(flat, x.dims);
#pragma unroll
            for (int axis = 0; axis < x.kRank; ++axis) {
                a.y().set(position[axis], {{axis, Index(a.counts().get(blockIdx.x)) + place}});
            }
#endif
        });
#ifndef KILN_WRITES
    if (threadIdx.x == 0) {
        a.counts().set(found, blockIdx.x);
    }
#endif
}
