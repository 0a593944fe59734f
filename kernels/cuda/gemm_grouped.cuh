// Convolutions with narrow groups of 16-bit channels, on the tensor cores of sm_80 and newer.
//
// A block takes kColumns filters, which are whole groups, and a box of pixels, a.box(), that its warps cut into slabs
// of 16. It copies the inputs of that box once, into a patch, from which ldmatrix reads each tap in place. A unit is
// one group, or two groups of 4 channels. Its depth runs over the taps and their chunks of 8 channels, two to a step.
// No input ever meets a weight of another group, not even a zero, which would turn an infinity into NaN.
// Bound by memory, or by ldmatrix where the tensors lie in L2.
#pragma once

#include "gemm_warp.cuh"

constexpr int kUnits = kColumns / kUnitColumns;
constexpr int kPixelChunks = kUnits * kUnitChunks;
constexpr int kPanelBytes = kColumns * kStepBytes;

using Place = Pack<Index, kAxes + 1>;

/// `first` is the box's first pixel, and `channel` the block's first.
__device__ inline void copyPatch(Arguments const& a, char* patch, Place const& first, Index channel) {
    auto const x = a.x();
#pragma unroll 4
    for (int item = threadIdx.x; item < kPatchPixels * kPixelChunks; item += kThreads) {
        int const pixel = item / kPixelChunks;
        int const chunk = item % kPixelChunks;
        Place const place = unflatten(pixel, a.patch());
        Pack<Index, kAxes + 2> position{{first[0] + place[0], channel + chunk * 8}};
        bool exists = position[0] < x.dims[0] && position[1] < x.dims[1];
#pragma unroll
        for (int axis = 0; axis < kAxes; ++axis) {
            position[axis + 2] = first[axis + 1] * a.strides()[axis] - a.pads()[axis] + place[axis + 1];
            exists = exists && isWithin(position[axis + 2], x.dims[axis + 2]);
        }
        copyChunk(patch + pixel * kPixelBytes + chunk * 16, x.address(position), exists);
    }
}

/// The bytes from the patch's start to the window of the box's pixel `number`.
__device__ inline int windowOffset(Arguments const& a, int number) {
    Place const place = unflatten(number, a.box());
    int pixel = place[0];
#pragma unroll
    for (int axis = 0; axis < kAxes; ++axis) {
        pixel = pixel * a.patch()[axis + 1] + place[axis + 1] * a.strides()[axis];
    }
    return pixel * kPixelBytes;
}

/// The bytes from a window's start to the chunk `number` of the first unit's depth.
__device__ inline int chunkOffset(Arguments const& a, int number) {
    auto const tap = unflatten(number / kUnitChunks, a.window());
    int pixel = 0;
#pragma unroll
    for (int axis = 0; axis < kAxes; ++axis) {
        pixel = pixel * a.patch()[axis + 1] + tap[axis] * a.dilations()[axis];
    }
    return pixel * kPixelBytes + number % kUnitChunks * 16;
}

/// Of two groups of 4, lanes 0 and 1 of each four hold the first one's inputs and sums, and lanes 0 to 15 its weights.
__device__ inline int ownHalf() { return lane() % 4 / 2; }

/// Multiplies one of them, with the other's inputs cleared. The sums in the other's lanes mean nothing.
__device__ inline void multiplyHalf(float (&sum)[4], int half, Operand16 const& left, unsigned const (&right)[2]) {
    Operand16 inputs;
#pragma unroll
    for (int word = 0; word < 4; ++word) {
        inputs[word] = ownHalf() == half ? left[word] : 0;
    }
    bool const joins = ownHalf() == lane() / 16;
    multiplyAdd<Element>(sum, inputs, joins ? right[0] : 0, joins ? right[1] : 0);
}

__device__ inline void multiplyUnit(Sums& sums, Arguments const& a, int unit, char const* const (&windows)[kSlabs],
                                    char const* weights) {
    char const* const own = weights + swizzled<kStepBytes>(lane() % 8, lane() / 8 % 2);
    int const firstEight = unit * kUnitColumns / 8;
    float secondHalf[kSlabs][4] = {};
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
        bool const isWhole = 2 * step + 1 < kDepthChunks;
        int const offset = isWhole && lane() >= 16 ? chunkOffset(a, 2 * step + 1) : chunkOffset(a, 2 * step);
        Operand16 left[kSlabs];
#pragma unroll
        for (int slab = 0; slab < kSlabs; ++slab) {
            loadMatrices(left[slab], windows[slab] + offset + unit * kUnitChunks * 16);
            if (!isWhole) {
                left[slab][2] = left[slab][3] = 0;
            }
        }
#pragma unroll
        for (int eight = firstEight; eight < firstEight + kUnitColumns / 8; ++eight) {
            unsigned right[2];
            loadMatrices(right, own + step * kPanelBytes + eight * 8 * kStepBytes);
#pragma unroll
            for (int slab = 0; slab < kSlabs; ++slab) {
                if constexpr (kHasHalves) {
                    multiplyHalf(sums[slab][eight], 0, left[slab], right);
                    multiplyHalf(secondHalf[slab], 1, left[slab], right);
                } else {
                    multiplyAdd<Element>(sums[slab][eight], left[slab], right[0], right[1]);
                }
            }
        }
    }
#pragma unroll
    for (int item = 0; item < 4 * kSlabs && kHasHalves; ++item) {
        float& sum = sums[item / 4][firstEight][item % 4];
        sum = ownHalf() == 0 ? sum : secondHalf[item / 4][item % 4];
    }
}

/// Columns cannot be permuted across groups, so neighbouring lanes swap sums to hold runs of 4. Of each 16 columns,
/// the four lanes then have those from 0, 8, 4 and 12 on.
__device__ inline void formRuns(Sums& sums) {
    bool const isOdd = lane() % 2 == 1;
#pragma unroll
    for (int item = 0; item < kSlabs * kColumns / 4; ++item) {
        float& low = sums[item / 4 % kSlabs][item / 4 / kSlabs * 2][item % 4];
        float& high = sums[item / 4 % kSlabs][item / 4 / kSlabs * 2 + 1][item % 4];
        float const received = __shfl_xor_sync(kWholeWarp, isOdd ? low : high, 1);
        low = isOdd ? received : low;
        high = isOdd ? high : received;
    }
}

KILN_KERNEL(gemm_grouped) {
    static_assert(epilogueForm.run == 4 && kStepBytes == 32);
    extern __shared__ __align__(1024) char weights[];
    char* const patch = weights + kSteps * kPanelBytes;
    Index const columnTile = blockIdx.x % kColumnTiles;
    Place first = unflatten(blockIdx.x / kColumnTiles, a.boxes());
#pragma unroll
    for (int axis = 0; axis <= kAxes; ++axis) {
        first[axis] *= a.box()[axis];
    }
    releaseDependents();
    copyWeights<kSteps * kPanelBytes>(weights, reinterpret_cast<char const*>(a.weights().data) +
                                                   Int64(columnTile) * kSteps * kPanelBytes);
    awaitInputs();
    copyPatch(a, patch, first, columnTile * kPixelChunks * 8);
    commitCopies();

    int const firstPixel = warpNumber() * kSlabs * 16;
    auto const rowOf = [&](int line) {
        int const number = firstPixel + line * 8 + lane() / 4;
        Place const place = unflatten(number, a.box());
        bool exists = number < kBoxPixels;
        Index row = 0;
#pragma unroll
        for (int axis = 0; axis <= kAxes; ++axis) {
            exists = exists && first[axis] + place[axis] < a.pixels()[axis];
            row = row * a.pixels()[axis] + first[axis] + place[axis];
        }
        return exists ? row : a.rows();
    };
    int const shift = lane() % 4 == 1 ? 4 : lane() % 4 == 2 ? -4 : 0;
    Epilogue epilogue(a, rowOf, columnTile * kColumns + shift, a.columns());
    char const* windows[kSlabs];
#pragma unroll
    for (int slab = 0; slab < kSlabs; ++slab) {
        windows[slab] = patch + windowOffset(a, min(firstPixel + slab * 16 + lane() % 16, int(kBoxPixels) - 1));
    }
    awaitCopies<0>();
    __syncthreads();
    if (firstPixel < kBoxPixels) {
        Sums sums = {};
#pragma unroll
        for (int unit = 0; unit < kUnits; ++unit) {
            multiplyUnit(sums, a, unit, windows, weights);
        }
        formRuns(sums);
        epilogue.store(sums);
    }
}
