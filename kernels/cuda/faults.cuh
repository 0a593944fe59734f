// Views that watch for faults of the data, and tell of them through words in the host's memory
// (backends/cuda/fault_board.h). They wrap those of views.cuh, so a kernel need not know that it is watched.
#pragma once

#include "views.cuh"

struct alignas(16) FaultWord {
    Int64 raised;
    Int64 index;
};

/// One store, so that the host never pairs the index of one thread with the length of another.
__device__ inline void raiseFault(FaultWord* word, Int64 index = 0, Int64 length = 0) {
    asm volatile("st.global.v2.s64 [%0], {%1, %2};" ::"l"(word), "l"(length + 1), "l"(index));
}

__device__ inline void checkIndex(Int64 index, Index length, FaultWord* word) {
    if (index < -Int64(length) || index >= length) {
        raiseFault(word, index, length);
    }
}

template <typename Indices, int kLengths>
struct CheckedIndices : Indices {
    Pack<Index, kLengths> lengths;
    FaultWord* word;

    template <typename Position>
    __device__ Int64 get(Position const& position) const {
        Int64 const index = Indices::get(position);
        checkIndex(index, lengths[0], word);
        return index;
    }
    __device__ Int64 get(Index row, int column) const {
        Int64 const index = Indices::get(row, column);
        checkIndex(index, lengths[column], word);
        return index;
    }
};

template <typename Indices, int kLengths>
__device__ CheckedIndices<Indices, kLengths> checkIndices(Indices indices, Pack<Index, kLengths> lengths,
                                                          FaultWord* word) {
    return {indices, lengths, word};
}

/// A view of rows and columns that calls `check(row)` once for each row that it stores. By then no load is left for
/// the check to hold up.
template <typename Rows, typename Check>
struct CheckedRows : Rows {
    Check check;

    template <typename Values>
    __device__ void store(Values const& values, Index row, Index column) const {
        Rows::store(values, row, column);
        if (column == 0) {
            check(row);
        }
    }
};

template <typename Rows, typename Check>
__device__ CheckedRows<Rows, Check> checkRows(Rows rows, Check check) {
    return {rows, check};
}

/// Rounds floats to FP16 as keepFinite() and a conversion do, and raises a word for a finite number that does not fit.
/// It takes as many instructions as they do, and no branch, because it works on pairs.
template <bool kExcusesNegative>
struct Narrowing {
    FaultWord* word;

    template <typename T, int kWidth>
    __device__ Pack<Float16, kWidth> operator()(Pack<T, kWidth> const& values) const {
        if constexpr (kSame<T, float>) {
            Pack<Float16, kWidth> narrowed;
            unsigned cut = 0;
#pragma unroll
            for (int lane = 0; lane < kWidth; lane += 2) {
                unsigned const pair = narrow(values[lane], values[lane + 1 < kWidth ? lane + 1 : lane], cut);
                memcpy(&narrowed[lane], &pair, lane + 1 < kWidth ? 4 : 2);
            }
            raiseIf(cut);
            return narrowed;
        } else {
            return convertPack<Float16>(values);
        }
    }

private:
    /// Sets bits of `cut` when the limit changes a number that is not excused.
    __device__ static unsigned narrow(float low, float high, unsigned& cut) {
        unsigned const rounded = narrowPair<Float16>(low, high);
        // A float's upper half is a bfloat16. Times zero, it leaves the bits of 65504 as they are unless it is infinite
        // or NaN. The limit is then NaN, which a minimum and a maximum ignore.
        unsigned const upper = __byte_perm(__float_as_uint(low), __float_as_uint(high), 0x7632);
        unsigned limit;
        unsigned limited;
        asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(limit) : "r"(upper), "r"(0U), "r"(0x7bff7bffU));
#if __CUDA_ARCH__ >= 860
        if constexpr (!kExcusesNegative) {
            asm("min.xorsign.abs.f16x2 %0, %1, %2;" : "=r"(limited) : "r"(rounded), "r"(limit));
            cut |= rounded ^ limited;
            return limited;
        }
#endif
        unsigned capped;
        asm("min.f16x2 %0, %1, %2;" : "=r"(capped) : "r"(rounded), "r"(limit));
        asm("{ .reg .b32 floor; neg.f16x2 floor, %2; max.f16x2 %0, %1, floor; }"
            : "=r"(limited)
            : "r"(capped), "r"(limit));
        cut |= rounded ^ (kExcusesNegative ? capped : limited);
        return limited;
    }

    /// A predicated store. A branch, or a look at the word first, would add a tenth to the instructions of a product's
    /// epilogue.
    __device__ void raiseIf(unsigned cut) const {
        asm volatile("{ .reg .pred due; setp.ne.u32 due, %1, 0; @due st.global.u32 [%0], %1; }" ::"l"(word), "r"(cut));
    }
};

/// A View of FP16 that stores through a Narrowing.
template <typename Plain, typename Narrow>
struct Watched : Plain {
    Narrow narrow;

    template <typename T, int kWidth, typename... Coordinates>
    __device__ void store(Pack<T, kWidth> const& values, Coordinates... at) const {
        Plain::store(narrow(values), at...);
    }
    template <typename T, typename... Coordinates>
    __device__ void set(T value, Coordinates... at) const {
        *Plain::address(at...) = narrow(splat<1>(value))[0];
    }
};

/// Likewise a Tensor.
template <int kAxes, typename Narrow>
struct Watched<Tensor<Float16, kAxes, true>, Narrow> : Tensor<Float16, kAxes, true> {
    Narrow narrow;

    template <typename T, int kWidth>
    __device__ void store(Pack<T, kWidth> const& values, Pack<Index, kAxes> const& position) const {
        storePack(this->address(position), narrow(values));
    }
    template <typename T>
    __device__ void set(T value, Pack<Index, kAxes> const& position) const {
        store(splat<1>(value), position);
    }
};

template <typename Plain, typename Narrow>
__device__ Watched<Plain, Narrow> watch(Plain plain, Narrow narrow) {
    return {plain, narrow};
}

/// A view whose get() rounds through a Narrowing, for a kernel that stores its elements by other means.
template <typename Plain, typename Narrow>
struct NarrowedSource : Plain {
    Narrow narrow;

    __device__ float get(Index flat) const { return widen(narrow(splat<1>(Plain::get(flat)))[0]); }
};

template <typename Plain, typename Narrow>
__device__ NarrowedSource<Plain, Narrow> narrowSource(Plain plain, Narrow narrow) {
    return {plain, narrow};
}
