// Matrix products and implicit-GEMM convolutions with packed weights, on the tensor cores of sm_80 and newer.
//
// A block takes one tile of kWarpsDown x kWarpsAcross warps, each with 16 * kSlabs rows and kColumns columns. Its
// threads gather the rows with cp.async, kStepBytes of one tap at a time, into a ring of kStages stages. Where tiles
// are too few to fill the GPU, blocks along the grid's y share out the depth and leave their sums in the workspace, and
// a second launch (kAddsParts) adds those up in order. Bound by ldmatrix, and with small tiles by L2.
#pragma once

#include "gemm_columns.cuh"
#include "gemm_prologue.cuh"
#include "gemm_warp.cuh"

constexpr int kTileRows = 16 * kSlabs * kWarpsDown;
constexpr int kRowsBytes = kTileRows * kStepBytes;
constexpr int kWeightsBytes = kColumns * kWarpsAcross * kStepBytes;
constexpr int kStageBytes = kRowsBytes + kPanels * kWeightsBytes;
constexpr int kRowChunks = kStepBytes / 16;
constexpr int kRowsAtOnce = kThreads / kRowChunks;
constexpr int kThreadRows = (kTileRows + kRowsAtOnce - 1) / kRowsAtOnce;

/// The rows of a tile of which this thread copies one chunk a step.
class RowGatherer {
public:
    __device__ RowGatherer(Arguments const& a, Index firstRow) : a(a) {
#pragma unroll
        for (int index = 0; index < kThreadRows; ++index) {
            Index const row = min(firstRow + threadIdx.x / kRowChunks + index * kRowsAtOnce, a.rows() - 1);
            mCorners[index] = unflatten(row, a.pixels());
#pragma unroll
            for (int axis = 1; axis <= kAxes; ++axis) {
                mCorners[index][axis] = mCorners[index][axis] * a.strides()[axis - 1] - a.pads()[axis - 1];
            }
        }
    }

    __device__ void load(char* to, int step, int group) const {
        int const chunk = threadIdx.x % kRowChunks;
        int const channel = (step % kTapSteps * kRowChunks + chunk) * (16 / sizeof(Element));
        auto const tap = unflatten(step / kTapSteps, a.window());
        auto const x = a.x();
#pragma unroll
        for (int index = 0; index < kThreadRows; ++index) {
            Pack<Index, kAxes + 2> position{{mCorners[index][0], Index(group) * Index(kGroupChannels) + channel}};
            bool exists = channel < kGroupChannels;
#pragma unroll
            for (int axis = 0; axis < kAxes; ++axis) {
                position[axis + 2] = mCorners[index][axis + 1] + tap[axis] * a.dilations()[axis];
                exists = exists && isWithin(position[axis + 2], x.dims[axis + 2]);
            }
            if (int const row = threadIdx.x / kRowChunks + index * kRowsAtOnce; row < kTileRows) {
                copyChunk(to + swizzled<kStepBytes>(row, chunk), x.address(position), exists);
            }
        }
    }

private:
    Arguments const& a;
    Pack<Index, kAxes + 1> mCorners[kThreadRows];
};

/// `row` and `column` are the warp's first within the tile.
__device__ inline void multiply(Sums& sums, Arguments const& a, Index firstRow, ColumnTile columns, int row,
                                int column) {
    extern __shared__ __align__(1024) char shared[];
    int const firstStep = kSteps * blockIdx.y / kSplits;
    int const steps = kSplits > 1 ? kSteps * (blockIdx.y + 1) / kSplits - firstStep : kSteps;
    RowGatherer const rows(a, firstRow);
    auto const startLoading = [&](int step) {
        if (char* const stage = shared + step % kStages * kStageBytes; step < steps) {
            rows.load(stage, firstStep + step, columns.group);
#pragma unroll
            for (int panel = 0; panel < kPanels; ++panel) {
                copyWeights<kWeightsBytes>(stage + kRowsBytes + panel * kWeightsBytes,
                                           columns.weights(a, (firstStep + step) * kPanels + panel));
            }
        }
        commitCopies();
    };
#pragma unroll 1
    for (int step = 0; step < kStages - 1; ++step) {
        startLoading(step);
    }
    // A thread passes the chunks through it that it has copied.
    Prologue<kThreads, kTileRows> prologue(a, firstRow, firstStep);
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
        awaitCopies<kStages - 2>();
        prologue.apply(shared + step % kStages * kStageBytes, firstStep + step);
        __syncthreads();
        startLoading(step + kStages - 1);
        char const* const stage = shared + step % kStages * kStageBytes;
#pragma unroll
        for (int chunk = 0; chunk < kRowChunks; chunk += 2) {
            char const* const own = stage + swizzled<kStepBytes>(row + lane() % 16, chunk + lane() / 16);
            Operand16 left[kSlabs];
#pragma unroll
            for (int slab = 0; slab < kSlabs; ++slab) {
                loadMatrices(left[slab], own + slab * 16 * kStepBytes);
            }
            multiplyChunks(sums, left, stage + kRowsBytes + column * kStepBytes, kWeightsBytes, chunk);
        }
    }
}

/// Calls `visit` with each four of the thread's sums, and their place in the workspace for the part `split`.
template <typename Visit>
__device__ void forEachPart(Sums& sums, Arguments const& a, int split, Visit visit) {
    constexpr int kQuads = kSlabs * kColumns / 8;
    Accumulator* const first = a.parts().data + ((blockIdx.x * kSplits + split) * kQuads * kThreads + threadIdx.x) * 4;
#pragma unroll
    for (int quad = 0; quad < kQuads; ++quad) {
        visit(sums[quad % kSlabs][quad / kSlabs], first + quad * kThreads * 4);
    }
}

KILN_KERNEL(gemm_mma) {
    Index const firstRow = (kRowsFirst ? blockIdx.x % a.rowTiles() : blockIdx.x / kColumnTiles) * Index(kTileRows);
    ColumnTile const columns(kRowsFirst ? blockIdx.x / a.rowTiles() : blockIdx.x % kColumnTiles);
    int const row = threadIdx.x / kWarpSize / kWarpsAcross * 16 * kSlabs;
    int const column = threadIdx.x / kWarpSize % kWarpsAcross * kColumns;
    beginKernel();
    Sums sums = {};
    if constexpr (kAddsParts) {
#pragma unroll
        for (int split = 0; split < kSplits; ++split) {
            forEachPart(sums, a, split, [](auto& four, Accumulator const* place) {
                auto const part = loadPack<4>(place);
#pragma unroll
                for (int index = 0; index < 4; ++index) {
                    four[index] += part[index];
                }
            });
        }
    } else {
        multiply(sums, a, firstRow, columns, row, column);
    }
    if constexpr (kSplits > 1 && !kAddsParts) {
        forEachPart(sums, a, blockIdx.y, [](auto& four, Accumulator* place) {
            storePack(place, Pack<Accumulator, 4>{{four[0], four[1], four[2], four[3]}});
        });
    } else {
        auto const rowOf = [&](int line) { return firstRow + row + line * 8 + lane() / 4; };
        Epilogue(a, rowOf, columns.firstColumn() + column, columns.endOfGroup()).store(sums);
    }
}
