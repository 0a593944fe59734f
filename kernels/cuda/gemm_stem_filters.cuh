// Filters that are no constants, which each block of a stem lays out for itself as backends/cuda/stem.cpp would.
#pragma once

#include "tensor_core.cuh"

/// A template, as only these kernels have a.filters().
template <typename WithFilters>
__device__ void gatherFilters(WithFilters const& a, char* to) {
    constexpr int kChunkElements = 16 / sizeof(Element);
    constexpr int kRun = epilogueForm.run;
    auto const filters = a.filters();
#pragma unroll 2
    for (int item = threadIdx.x; item < kSteps * 2 * kColumns; item += kThreads) {
        int const place = item % kColumns;
        int const chunk = item / kColumns;
        int const withinBand = place % (4 * kRun);
        Index const column = blockIdx.y * kColumns + place - withinBand + withinBand % 8 / 2 * kRun +
                             withinBand / 8 * 2 + withinBand % 2;
        Pack<Element, kChunkElements> elements{};
#pragma unroll
        for (int index = 0; index < kChunkElements; ++index) {
            int const channel = index % kPixelChannels;
            int const across = (chunk % (2 * kLineSteps) * kChunkElements + index) / kPixelChannels;
            if (column < a.columns() && channel < kChannels && across < a.window()[1]) {
                elements[index] = *filters.address({{column, channel, chunk / int(2 * kLineSteps), across}});
            }
        }
        storePack(
            reinterpret_cast<Element*>(to + chunk / 2 * kColumns * kStepBytes + swizzled<kStepBytes>(place, chunk % 2)),
            elements);
    }
}
