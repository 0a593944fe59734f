// Copies the results of a subgraph to their places, one tensor for each blockIdx.y.
#pragma once

struct Move {
    char const* from;
    char* to;
    Int64 bytes;
    /// Null, or the number of the layer that it is in a stack at `to`.
    Int64 const* layer;
};

struct Moves {
    Move each[kMostMoves];
};

template <typename Word>
__device__ void copyAs(char* to, char const* from, Int64 bytes) {
    for (Int64 word = Int64(blockIdx.x) * kThreads + threadIdx.x; word < bytes / Int64(sizeof(Word));
         word += Int64(gridDim.x) * kThreads) {
        reinterpret_cast<Word*>(to)[word] = reinterpret_cast<Word const*>(from)[word];
    }
}

KILN_KERNEL(control_copy, __grid_constant__ Moves const moves) {
    beginKernel();
    Move const& move = moves.each[blockIdx.y];
    char* const to = move.to + (move.layer != nullptr ? *move.layer * move.bytes : 0);
    UInt64 const bits = UInt64(to) | UInt64(move.from) | move.bytes;
    if (bits % sizeof(uint4) == 0) {
        copyAs<uint4>(to, move.from, move.bytes);
    } else if (bits % sizeof(short) == 0) {
        copyAs<short>(to, move.from, move.bytes);
    } else {
        copyAs<char>(to, move.from, move.bytes);
    }
}
