// Adds up the splits that the kernels of paged.cuh left for one head of one token. A block has a thread for each
// feature and at least one for each split. Bound by the latency of L2.
#pragma once

KILN_KERNEL(paged_join) {
    __shared__ float greatests[kMostSplits];
    __shared__ float totals[kMostSplits];
    __shared__ float factors[kMostSplits];
    beginKernel();
    Index const token = blockIdx.x / int(kHeads);
    Index const head = blockIdx.x % int(kHeads);
    int const splits = a.splits();
    int const own = threadIdx.x;
    if (own < splits) {
        greatests[own] = a.totals().get(token, head, own, 0);
        totals[own] = a.totals().get(token, head, own, 1);
    }
    __syncthreads();
    if (own < splits) {
        float greatest = -infinity();
        for (int split = 0; split < splits; ++split) {
            greatest = fmaxf(greatest, greatests[split]);
        }
        factors[own] = totals[own] == 0 ? 0 : exp2f(greatests[own] - greatest);
    }
    __syncthreads();
    if (own < kFeatures) {
        float total = 0;
        float mixed = 0;
#pragma unroll 16
        for (int split = 0; split < splits; ++split) {
            // A split without keys may have left its part unwritten.
            float const part = a.parts().get(token, head, split, own);
            total = fmaf(factors[split], totals[split], total);
            mixed = fmaf(factors[split], totals[split] == 0 ? 0 : part, mixed);
        }
        a.y().store(splat<1>(total == 0 ? 0 : mixed / total), token, head, own);
    }
}
