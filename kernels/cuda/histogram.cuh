// Adds a tensor's magnitudes to a histogram (kiln/abi/calibration.h) that already holds the earlier counts. Threads
// stride over the elements in memory order. Bound by atomic adds in L2, so zeros, which are half of what a ReLU gives,
// and the peak are first gathered within each warp.
#pragma once

KILN_KERNEL(histogram) {
    beginKernel();
    auto* const counts = reinterpret_cast<UInt64*>(a.state().data);
    UInt64 const weight = *a.weight().data;
    unsigned peak = 0;
    unsigned zeros = 0;
    for (Int64 index = globalThread(); index < a.count(); index += Int64(gridDim.x) * kThreads) {
        unsigned const magnitude = __float_as_uint(float(a.x().get(Index(index)))) & 0x7fffffffU;
        peak = max(peak, magnitude);
        if (magnitude >> kShift == 0) {
            ++zeros;
        } else {
            atomicAdd(counts + (magnitude >> kShift), weight);
        }
    }
    peak = __reduce_max_sync(kWholeWarp, peak);
    zeros = __reduce_add_sync(kWholeWarp, zeros);
    if (threadIdx.x % kWarpSize == 0) {
        atomicAdd(counts, zeros * weight);
        atomicMax(counts + kBins, UInt64(peak));
    }
}
