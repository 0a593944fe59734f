// A block normalises one row of a linear node's x into the workspace, for the kernels that do not hold whole rows.
#pragma once

#include "linear_input.cuh"

KILN_KERNEL(linear_norm) {
    constexpr int kWarps = kThreads / kWarpSize;
    __shared__ float squares[1][kWarps];
    releaseDependents();
    Index const token = blockIdx.x;
    readRows<kWarps, 1, kDepth>(a, token, squares, [&](int, int position, Pack<Element, 8> const& elements) {
        storePack(a.normalized().address(token, position), elements);
    });
}
