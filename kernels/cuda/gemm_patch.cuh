// The patch of a stem: a tile's inputs, converted once, with kPixelChannels channels a pixel. One line of a window is
// contiguous and 16-byte aligned there, so ldmatrix reads the overlapping windows in place. Lines are padded to
// kLineSteps steps of 32 bytes.
#pragma once

#include "gemm_stem_filters.cuh"
#include "gemm_warp.cuh"

constexpr int kPixelBytes = kPixelChannels * sizeof(Element);
constexpr int kLineBytes = kPatchWidth * kPixelBytes;
constexpr int kPatchPixels = kPatchHeight * kPatchWidth;
constexpr int kPanelBytes = kColumns * kStepBytes;
constexpr int kWeightsBytes = kPanels * kPanelBytes;

/// With kSwizzles, chunks that lie 32 bytes apart fall on all banks. Lines are then multiples of 256 bytes.
__device__ inline int patchOffset(int plain) { return kSwizzles ? plain ^ (plain >> 3 & 16) : plain; }

/// The image, line and column of a patch's first pixel, for the windows from this pixel of the convolution on.
__device__ inline Pack<Index, 3> patchCorner(Arguments const& a, Index image, Index y, Index x) {
    return {{image, y * a.strides()[0] - a.pads()[0], x * a.strides()[1] - a.pads()[1]}};
}

template <typename T>
__device__ T promoted(T value);
__device__ int promoted(UInt8 value);
__device__ int promoted(Int8 value);

/// A thread's share of kCount * kThreads pixels of a patch, on their way from global to shared memory.
template <int kCount>
class PatchPart {
public:
    __device__ void load(Arguments const& a, Pack<Index, 3> const& corner, int firstPixel = 0) {
        auto const image = a.x();
#pragma unroll
        for (int index = 0; index < kCount; ++index) {
            int const pixel = pixelAt(firstPixel, index);
            auto const* const first = image.address(positionOf(corner, pixel));
#pragma unroll
            for (int channel = 0; channel < kChannels; ++channel) {
                mValues[index][channel] = {};
                if (exists(a, corner, pixel)) {
                    mValues[index][channel] = first[channel * image.strides[1]];
                }
            }
        }
    }

    __device__ void store(Arguments const& a, char* patch, Pack<Index, 3> const& corner, int firstPixel = 0) const {
        prologueFunction<1> programs[kChannels];
#pragma unroll
        for (int channel = 0; channel < kChannels; ++channel) {
            programs[channel] = a.prologue<1>(corner[0], channel);
        }
#pragma unroll
        for (int index = 0; index < kCount; ++index) {
            int const pixel = pixelAt(firstPixel, index);
            Pack<float, kPixelChannels> channels{};
#pragma unroll
            for (int channel = 0; channel < kChannels; ++channel) {
                float const value = convert<float>(programs[channel](splat<1>(Stored(mValues[index][channel])))[0]);
                channels[channel] = !kHasPrologue || exists(a, corner, pixel) ? value : 0;
            }
            if (pixel < kPatchPixels) {
                storePack(reinterpret_cast<Element*>(patch + patchOffset(pixel * kPixelBytes)),
                          a.narrowing()(channels));
            }
        }
    }

private:
    /// The remainder tells the compiler of a limit, which often spares it the divisions of positionOf().
    __device__ static int pixelAt(int firstPixel, int index) {
        return firstPixel + index * kThreads + threadIdx.x % kThreads;
    }
    __device__ static Pack<Index, 4> positionOf(Pack<Index, 3> const& corner, int pixel) {
        return {{corner[0], 0, corner[1] + pixel / int(kPatchWidth), corner[2] + pixel % int(kPatchWidth)}};
    }
    __device__ static bool exists(Arguments const& a, Pack<Index, 3> const& corner, int pixel) {
        auto const position = positionOf(corner, pixel);
        return pixel < kPatchPixels && isWithin(position[2], a.x().dims[2]) && isWithin(position[3], a.x().dims[3]);
    }

    using Stored = decltype(static_cast<Arguments*>(nullptr)->x())::Stored;

    /// A load widens an integer byte for free, while one that is kept as a byte is masked at each use.
    decltype(promoted(Stored())) mValues[kCount][kChannels];
};

/// Loads a step of a line of 16 windows. `row` is where the lane's row of that step lies.
__device__ inline void loadWindows(Operand16& to, Arguments const& a, char const* row, int step) {
    loadMatrices(to, row);
    // Weights of zero would not do for a line's padding: it holds pixels, which may be infinite.
#pragma unroll
    for (int word = 0; word < 4; ++word) {
        bool const isInside = step * 32 + word / 2 * 16 + lane() % 4 * 4 < a.window()[1] * kPixelBytes;
        to[word] = isInside ? to[word] : 0;
    }
}

/// Starts to copy the block's filters, and waits for the kernel before.
__device__ inline void beginStem(Arguments const& a, char* weights) {
    releaseDependents();
    if constexpr (kGathersFilters) {
        awaitInputs();
        gatherFilters(a, weights);
    } else {
        copyWeights<kSteps * kWeightsBytes>(weights, reinterpret_cast<char const*>(a.weights().data) +
                                                         Int64(blockIdx.y) * kSteps * kWeightsBytes);
        commitCopies();
        awaitInputs();
    }
}
