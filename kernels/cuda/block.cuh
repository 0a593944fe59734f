// Work that a whole block does together. All of its threads must make each call.
#pragma once

template <typename T>
struct Scanned {
    /// Of the threads up to and including this one.
    T inclusive;
    T total;
};

template <typename T, typename Combine>
__device__ Scanned<T> blockScan(T value, Combine combine) {
    __shared__ T ofWarps[kThreads / kWarpSize];
    int const lane = threadIdx.x % kWarpSize;
#pragma unroll
    for (int distance = 1; distance < kWarpSize; distance *= 2) {
        T const earlier = shuffleFrom(value, max(lane - distance, 0));
        value = lane >= distance ? combine(earlier, value) : value;
    }
    __syncthreads();
    if (lane == kWarpSize - 1) {
        ofWarps[threadIdx.x / kWarpSize] = value;
    }
    __syncthreads();
    T total = ofWarps[0];
    for (int warp = 1; warp < kThreads / kWarpSize; ++warp) {
        value = warp == threadIdx.x / kWarpSize ? combine(total, value) : value;
        total = combine(total, ofWarps[warp]);
    }
    return {value, total};
}

/// Calls `take(item, place)` for the items from `first` up to `last` that `isWanted`; places count them in
/// order, from 0. Gives their number.
template <typename IsWanted, typename Take>
__device__ Index blockCompact(Index first, Index last, IsWanted isWanted, Take take) {
    Index taken = 0;
    for (; first < last; first += kThreads) {
        Index const item = first + threadIdx.x;
        bool const wanted = item < last && isWanted(item);
        Scanned<int> const counts = blockScan(int(wanted), [](int left, int right) { return left + right; });
        if (wanted) {
            take(item, taken + counts.inclusive - 1);
        }
        taken += counts.total;
    }
    return taken;
}

/// Sorts the items at `address(0)` and on, with barriers before and after. In this bitonic network every
/// exchange puts the lesser item first, so the items missing up to a power of two never move.
template <typename Address, typename Less>
__device__ void blockSort(Index count, Address address, Less less) {
    __syncthreads();
    for (Index half = 1; half < count; half *= 2) {
        for (Index distance = half; distance > 0; distance /= 2) {
            for (Index item = threadIdx.x; item < count; item += kThreads) {
                Index const partner = item ^ (distance == half ? 2 * half - 1 : distance);
                if (item < partner && partner < count) {
                    auto const first = *address(item);
                    auto const second = *address(partner);
                    if (less(second, first)) {
                        *address(item) = second;
                        *address(partner) = first;
                    }
                }
            }
            __syncthreads();
        }
    }
}
