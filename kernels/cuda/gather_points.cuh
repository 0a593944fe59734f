// gatherElements and gatherNd: a thread fetches one element of the output. Bound by scattered reads.
#pragma once

#include "points.cuh"

KILN_KERNEL(gather_points) {
    beginKernel();
    if (Index const flat = globalThread(); flat < a.count()) {
        auto const* const source = locate(a, flat);
        a.y().set(source != nullptr ? widen(*source) : 0, flat);
    }
}
