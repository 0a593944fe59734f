// What the kernels of paged attention share. Where a warp takes one split of a token's pages, it leaves for each head
// the greatest score, in powers of two, the sum of the weights and the weighted sum of the values.
#pragma once

constexpr float kLog2E = 1.4426950408889634F;

/// From `first` up to `end`.
struct Stretch {
    int first;
    int end;

    __device__ bool has(int position) const { return position >= first && position < end; }
};

__device__ inline Stretch keysSeenFrom(int position) {
    return {kWindow == 0 ? 0 : max(position + 1 - int(kWindow), 0), position + 1};
}

/// A run is tokens that follow each other in one sequence, within a multiple of kRunTokens and the next.
__device__ inline bool continuesRun(Arguments const& a, Index token) {
    return token % int(kRunTokens) != 0 && token < a.tokens() && a.positions().get(token) > 0 &&
           a.positions().get(token) - 1 == a.positions().get(token - 1) &&
           a.sequences().get(token) == a.sequences().get(token - 1);
}

/// What some token from `firstPosition` to `lastPosition` sees. Empty for a fault.
__device__ inline Stretch checkedKeys(Arguments const& a, int sequence, int firstPosition, int lastPosition) {
    if (lastPosition < 0) {
        return {0, 0};
    }
    if (!isWithin(sequence, a.sequenceCount()) || lastPosition / int(kPageTokens) >= a.sequencePages()) {
        raiseFault(a.fault());
        return {0, 0};
    }
    return {keysSeenFrom(firstPosition).first, lastPosition + 1};
}

__device__ inline Stretch pagesOfSplit(Stretch keys, int split, int splits) {
    int const first = keys.first / int(kPageTokens);
    int const end = (keys.end + int(kPageTokens) - 1) / int(kPageTokens);
    int const each = (end - first + splits - 1) / splits;
    return {first + split * each, min(first + (split + 1) * each, end)};
}

/// A group's keys in a page of a sequence, whose values lie kValuesOffset further on. Null for a fault.
__device__ inline Element const* keysOf(Arguments const& a, int sequence, int number, Index group) {
    int const page = a.pages().get(sequence, number);
    if (!isWithin(page, a.cachePages())) {
        raiseFault(a.fault());
        return nullptr;
    }
    return a.cache().address(page, 0, group, 0, 0);
}

constexpr int kValuesOffset = kGroups * kPageTokens * kFeatures;

/// What to subtract from scores. While all are hidden, their greatest would make NaN of them.
__device__ inline float shiftFor(float greatest) { return greatest == -infinity() ? 0 : greatest; }
