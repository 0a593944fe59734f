// scatterElements and scatterNd, into a.x(), which holds a copy of the input. A thread applies one update,
// atomically unless it replaces. Bound by scattered writes.
#pragma once

#include "kiln/ops/indexing.h"
#include "points.cuh"

template <typename T>
__device__ T combine(T old, T update) {
    switch (kCombine) {
    case kAdd: return opAdd(old, update);
    case kMultiply: return opMultiply(old, update);
    case kMin: return opMin(old, update);
    default: return opMax(old, update);
    }
}

/// The narrowest type that holds kBytes and has a compare-and-swap.
template <int kBytes>
__device__ auto atomicWord() {
    if constexpr (kBytes == 8) {
        return UInt64();
    } else {
        return memoryWord<(kBytes < 2 ? 2 : kBytes)>();
    }
}

template <typename Stored>
__device__ void combineAtomically(Stored* target, Wide<Stored> update) {
    using Word = decltype(atomicWord<sizeof(Stored)>());
    int const shift = 8 * (reinterpret_cast<UInt64>(target) % sizeof(Word));
    auto* const word = reinterpret_cast<Word*>(reinterpret_cast<char*>(target) - shift / 8);
    Word const mask = sizeof(Stored) == 1 ? Word(0xff << shift) : Word(~0ULL);
    Word seen = *static_cast<Word volatile*>(word);
    for (bool isDone = false; !isDone;) {
        Word const expected = seen;
        Word bits = expected >> shift;
        Stored element;
        memcpy(&element, &bits, sizeof element);
        element = convert<Stored>(combine(widen(element), update));
        memcpy(&bits, &element, sizeof element);
        seen = atomicCAS(word, expected, Word((expected & ~mask) | (bits << shift & mask)));
        isDone = seen == expected;
    }
}

template <typename Stored, typename T>
__device__ void apply(Stored* target, T update) {
    if constexpr (kCombine == kReplace) {
        *target = convert<Stored>(kStandsIn ? keepFinite<Stored>(update) : update);
    } else if constexpr (kCombine == kAdd && (kIsReal<Stored> || kSame<Stored, Int32>)) {
        atomicAdd(target, Stored(update));
    } else {
        combineAtomically(target, Wide<Stored>(update));
    }
}

KILN_KERNEL(scatter) {
    beginKernel();
    if (Index const flat = globalThread(); flat < a.count()) {
        if (auto* const target = locate(a, flat)) {
            apply(target, a.updates().get(flat));
        }
    }
}
