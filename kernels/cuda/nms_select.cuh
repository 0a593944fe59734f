// A block takes one class of one image. It sorts the boxes that score enough, then keeps them one by one,
// with all threads striking out the later ones that overlap. Bound by a barrier for each kept box.
#pragma once

#include "block.cuh"

struct Box {
    float low[2];
    float high[2];

    __device__ float area() const { return __fmul_rn(high[0] - low[0], high[1] - low[1]); }
};

__device__ inline Box boxAt(Arguments const& a, Index image, Index number) {
    Box box;
#pragma unroll
    for (int axis = 0; axis < 2; ++axis) {
        float const first = a.boxes().get({{image, number, axis}});
        float const second = a.boxes().get({{image, number, axis + 2}});
        box.low[axis] = kCentered ? first - second / 2 : fminf(first, second);
        box.high[axis] = kCentered ? first + second / 2 : fmaxf(first, second);
    }
    return box;
}

/// The products are not fused into the sum, so that a tie with the threshold falls as on the host.
__device__ inline float overlap(Box const& left, Box const& right) {
    auto const side = [&](int axis) {
        return fmaxf(fminf(left.high[axis], right.high[axis]) - fmaxf(left.low[axis], right.low[axis]), 0);
    };
    float const shared = __fmul_rn(side(0), side(1));
    return shared > 0 ? shared / (left.area() + right.area() - shared) : 0;
}

KILN_KERNEL(nms_select) {
    beginKernel();
    Index const list = blockIdx.x;
    Index const image = list / a.scores().dims[1];
    auto const score = [&](Index box) { return a.scores().get({{image, list % a.scores().dims[1], box}}); };
    auto const candidate = [&](Index place) { return a.candidates().address(list, place); };
    float const lowestScore = a.scoreThreshold().get(0);
    float const mostOverlap = a.overlapThreshold().get(0);
    Int64 const limit = a.limit().get(0);

    Index const count = blockCompact(
        0, a.scores().dims[2], [&](Index box) { return score(box) > lowestScore; },
        [&](Index box, Index place) { *candidate(place) = box; });
    blockSort(count, candidate, [&](Index left, Index right) {
        return score(left) > score(right) || (score(left) == score(right) && left < right);
    });

    Index kept = 0;
    for (Index place = 0; place < count && kept < limit; ++place) {
        Index const chosen = *candidate(place);
        if (chosen < 0) {
            continue;
        }
        if (threadIdx.x == 0) {
            a.kept().set(chosen, list, kept);
        }
        ++kept;
        Box const box = boxAt(a, image, chosen);
        for (Index later = place + 1 + threadIdx.x; later < count; later += kThreads) {
            if (Index const other = *candidate(later);
                other >= 0 && overlap(box, boxAt(a, image, other)) > mostOverlap) {
                *candidate(later) = -1;
            }
        }
        __syncthreads();
    }
    if (threadIdx.x == 0) {
        a.counts().set(kept, list);
    }
}
