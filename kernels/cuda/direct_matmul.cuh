// Batched matrix products without tensor cores, for any type and strides. A block stages kStep-deep slices
// of both operands in shared memory for a 64 x 64 tile, of which a thread sums 4 x 4. Bound by shared memory.
#pragma once

constexpr int kStep = 16;
constexpr int kSide = 4;
using Slice = Accumulator[kStep][kTile + kSide];

/// `operand` has the coordinates (batch, position, depth). Neighbouring threads follow its contiguous one.
template <bool kDepthIsContiguous, typename Operand>
__device__ void stage(Slice& slice, Operand operand, Index batch, Index first, Index length, Index firstDepth,
                      Index depths) {
#pragma unroll
    for (int turn = 0; turn < kTile * kStep / kThreads; ++turn) {
        int const item = turn * kThreads + threadIdx.x;
        int const position = kDepthIsContiguous ? item / kStep : item % kTile;
        int const depth = kDepthIsContiguous ? item % kStep : item / kTile;
        bool const isData = first + position < length && firstDepth + depth < depths;
        slice[depth][position] = isData ? Accumulator(operand.get(batch, first + position, firstDepth + depth)) : 0;
    }
}

KILN_KERNEL(direct_matmul) {
    alignas(16) __shared__ Slice left;
    alignas(16) __shared__ Slice right;
    beginKernel();
    Pack<Index, 3> const block = unflatten(Index(blockIdx.x), a.tiles());
    int const row = threadIdx.x / (kTile / kSide) * kSide;
    int const column = threadIdx.x % (kTile / kSide) * kSide;

    Accumulator sums[kSide][kSide] = {};
    for (Index first = 0; first < a.depth(); first += kStep) {
        stage<kLeftRunsAlongDepth>(left, a.left(), block[0], block[1] * kTile, a.rows(), first, a.depth());
        stage<kRightRunsAlongDepth>(right, a.right(), block[0], block[2] * kTile, a.columns(), first, a.depth());
        __syncthreads();
#pragma unroll 4
        for (int depth = 0; depth < kStep; ++depth) {
            auto const x = loadPack<kSide>(&left[depth][row]);
            auto const y = loadPack<kSide>(&right[depth][column]);
#pragma unroll
            for (int item = 0; item < kSide * kSide; ++item) {
                Accumulator& sum = sums[item / kSide][item % kSide];
                sum = opAdd(sum, opMultiply(x[item / kSide], y[item % kSide]));
            }
        }
        __syncthreads();
    }

#pragma unroll
    for (int item = 0; item < kSide * kSide; ++item) {
        Index const m = block[1] * kTile + row + item / kSide;
        Index const n = block[2] * kTile + column + item % kSide;
        if (m < a.rows() && n < a.columns()) {
            auto const sum = splat<1>(sums[item / kSide][item % kSide]);
            a.y().store(a.epilogue<1>(block[0], m, n)(sum), block[0], m, n);
        }
    }
}
