// A block takes a row. It finds the k-th key a byte at a time by histograms, collects the positions up to
// it in the indices output, and sorts them there. Bound by the barriers between passes.
#pragma once

#include "block.cuh"

constexpr int kKeyBits = 8 * sizeof(Key);
constexpr Key kSignBit = Key(1) << (kKeyBits - 1);

/// Rises with the value. Both zeros have one key, and every NaN has the largest.
template <typename T>
__device__ Key risingKey(T value) {
    if constexpr (kIsReal<T>) {
        Key bits;
        memcpy(&bits, &value, sizeof bits);
        return value != value ? ~Key(0) : value < 0 ? ~bits : bits | kSignBit;
    } else {
        return Key(value) ^ kSignBit;
    }
}

struct Threshold {
    Key key;
    /// How many elements with exactly that key are among the first k.
    Index ties;
};

template <typename KeyAt>
__device__ Threshold findThreshold(Index columns, Index k, KeyAt keyAt) {
    static_assert(kThreads >= 256, "a thread looks at one bin");
    __shared__ UnsignedIndex bins[kThreads];
    __shared__ Threshold found;
    Threshold threshold{0, k};
    for (int shift = kKeyBits - 8; shift >= 0; shift -= 8) {
        bins[threadIdx.x] = 0;
        __syncthreads();
        for (Index column = threadIdx.x; column < columns; column += kThreads) {
            if (Key const digits = (keyAt(column) ^ threshold.key) >> shift; digits < 256) {
                atomicAdd(&bins[digits], UnsignedIndex(1));
            }
        }
        __syncthreads();
        Index const mine = bins[threadIdx.x];
        Index const before = blockScan(mine, [](Index left, Index right) { return left + right; }).inclusive - mine;
        if (before < threshold.ties && threshold.ties <= before + mine) {
            found = {threshold.key | Key(threadIdx.x) << shift, threshold.ties - before};
        }
        __syncthreads();
        threshold = found;
    }
    return threshold;
}

KILN_KERNEL(top_k) {
    beginKernel();
    Index const row = blockIdx.x;
    auto const keyAt = [&](Index column) {
        Key const key = risingKey(a.x().get(row, column));
        return kLargest ? ~key : key;
    };
    auto const slot = [&](Index place) { return a.indices().address(row, place); };

    Threshold const threshold = findThreshold(a.columns(), a.k(), keyAt);
    Index const clearWinners = blockCompact(
        0, a.columns(), [&](Index column) { return keyAt(column) < threshold.key; },
        [&](Index column, Index place) { *slot(place) = column; });
    blockCompact(
        0, a.columns(), [&](Index column) { return keyAt(column) == threshold.key; },
        [&](Index column, Index place) {
            if (place < threshold.ties) {
                *slot(clearWinners + place) = column;
            }
        });
    blockSort(clearWinners, slot, [&](Index left, Index right) {
        return keyAt(left) < keyAt(right) || (keyAt(left) == keyAt(right) && left < right);
    });
    for (Index place = threadIdx.x; place < a.k(); place += kThreads) {
        a.values().set(a.x().get(row, Index(*slot(place))), row, place);
    }
}
