// The ring of stages in shared memory through which sm_90's TMA brings a linear node's weights as they lie.
//
// A stage has kStepBytes of each row of a tile, which are kStepDepth weights, and zeros past a row's end. Their scales
// and zero points come along in windows of kWindowBytes, which start at multiples of 16 bytes.
#pragma once

#include "linear_tile.cuh"
#include "tma.cuh"
#include "weight_codes.cuh"

constexpr int kStepDepth = kStepBytes / 16 * kChunkWeights;
constexpr int kSteps = (kDepth + kStepDepth - 1) / kStepDepth;

struct LinearMaps {
    TensorMap x;
    struct {
        TensorMap codes;
        TensorMap levels;
    } matrices[kIsPaired ? 2 : 1];

    __device__ void prefetchThoseOfWeights() const {
#pragma unroll
        for (auto const& matrix : matrices) {
            prefetchMap(matrix.codes);
            if constexpr (kBits != 0) {
                prefetchMap(matrix.levels);
            }
        }
    }
};

struct WeightStage {
    static constexpr int kBytes = kTileRows * (kStepBytes + 2 * kWindowBytes);

    char* codes;
    int step;

    template <bool kEvictsFirst>
    __device__ void load(LinearMaps const& maps, WeightTile<kTileRows> tile, Barrier& filled) const {
#pragma unroll
        for (int place = 0; place < kTileRows; place += kBoxRows) {
            auto const& matrix = maps.matrices[tile.matrixAt(place)];
            int const row = tile.rowAt(place);
            copyBox<kEvictsFirst>(codes + place * kStepBytes, matrix.codes, row, firstColumn(), filled);
            if constexpr (kBits != 0) {
                copyBox<kEvictsFirst>(scalesOf(place), matrix.levels, row, firstScale(), filled);
                copyBox<kEvictsFirst>(zerosOf(place), matrix.levels, row, firstZero(), filled);
            }
        }
    }

    /// Those of the weight that lies `offset` into the step.
    __device__ Levels levelsAt(int place, int offset) const {
        if constexpr (kBits == 0) {
            return {1, 0};
        } else {
            int const group = groupAt(offset);
            return {*reinterpret_cast<float const*>(scalesOf(place) + (int(kScalesOffset) + 4 * group - firstScale())),
                    convert<float>(UInt8(zerosOf(place)[int(kZerosOffset) + group - firstZero()]))};
        }
    }

private:
    /// The map of the codes counts in units of 8 bytes, so that a box can be wide.
    __device__ int firstColumn() const { return step * int(kStepBytes / 8); }
    __device__ int groupAt(unsigned offset) const {
        if constexpr (kDepth % kStepDepth == 0 && kStepDepth % kGroup == 0) {
            return step * int(kStepDepth / kGroup) + offset / unsigned(kGroup);
        } else {
            return kGroup == kDepth ? 0 : min(step * kStepDepth + offset, unsigned(kDepth - 1)) / unsigned(kGroup);
        }
    }
    __device__ int firstScale() const { return (int(kScalesOffset) + 4 * groupAt(0)) & ~15; }
    __device__ int firstZero() const { return (int(kZerosOffset) + groupAt(0)) & ~15; }
    __device__ char* scalesOf(int place) const {
        return codes + int(kTileRows * kStepBytes) + place * int(kWindowBytes);
    }
    __device__ char* zerosOf(int place) const { return scalesOf(place + kTileRows); }
};

struct RingBarriers {
    Barrier filled[kMostStages];
    Barrier emptied[kMostStages];

    /// All threads call it.
    __device__ void initialize(int readingWarps) {
        if (threadIdx.x < kMostStages) {
            filled[threadIdx.x].initialize(1);
            emptied[threadIdx.x].initialize(readingWarps);
        }
        Barrier::publish();
        __syncthreads();
    }
};

/// A place in a ring that has as many stages as the launch gave it room for.
struct RingCursor {
    int stages;
    int stage = 0;
    unsigned phase = 0;

    __device__ RingCursor(int otherBytes, int stageBytes)
        : stages(min((dynamicSharedBytes() - otherBytes) / stageBytes, int(kMostStages))) {}

    __device__ void advance() {
        bool const wraps = ++stage == stages;
        stage = wraps ? 0 : stage;
        phase += wraps;
    }
};

/// Once all lanes of the warp have come here.
__device__ inline void arriveAsWarp(Barrier& barrier) {
    __syncwarp();
    if (lane() == 0) {
        barrier.arrive();
    }
}
