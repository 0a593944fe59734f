// A pointwise program over the output's elements in memory order. A thread takes one pack of kWidth
// elements, and the threads after the last pack take one leftover element each. Bound by memory.
#pragma once

template <int kLanes>
__device__ void computeAt(Arguments const& a, Index first) {
    a.y().store(a.program<kLanes>(first)(), first);
}

KILN_KERNEL(pointwise) {
    beginKernel();
    Index const packs = a.count() / kWidth;
    Index const thread = globalThread();
    if (thread < packs) {
        computeAt<kWidth>(a, thread * kWidth);
    } else if (thread - packs < a.count() % kWidth) {
        computeAt<1>(a, packs * kWidth + thread - packs);
    }
}
