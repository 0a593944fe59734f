// Convolution and deconvolution of channels-last tensors, as a matrix product for each group.
//
// A row of A is an output pixel's window, [tap][channel]. A 1 x 1 convolution without stride reads it in place.
// For any other, a worker gathers the rows of its block into scratch memory, which costs one copy for each
// element against one FMA for each output channel. See gemm.h for the product, which bounds the speed.
#pragma once

#include "kernels/cpu/gemm.h"
#include "kernels/cpu/window.h"

namespace kiln::cpu {

/// Row-major weights [M, C / groups, taps], or for a deconvolution [C, M / groups, taps].
struct FilterShape {
    Type type;
    int64_t groups;
    int64_t groupInputs;
    int64_t groupOutputs;
    int64_t taps;
    bool isTransposed;
};

class GemmConv {
public:
    static int64_t packedSize(FilterShape const& filter);
    static void pack(FilterShape const& filter, void const* weights, float* packed, int threads);

    GemmConv(WindowShape const& window, int64_t groups, int threads);

    /// In floats.
    int64_t scratchSize() const { return mThreads * mWorkerScratch; }
    void run(float const* input, float const* packed, Result const& result, float* scratch) const;

    /// The floats of scratch memory that runBlock() takes for each pixel.
    int64_t rowStride() const { return mRowStride; }
    /// A part of an ungrouped convolution, on the calling thread. The first channel is a multiple of the panel width.
    void runBlock(float const* input, float const* packed, Range pixels, Range channels, Destination const& destination,
                  float* scratch) const;

private:
    WindowShape mWindow;
    int64_t mGroupInputs;
    int64_t mGroupOutputs;
    int64_t mDepth;
    /// Of gathered rows.
    int64_t mRowStride;
    int mThreads;
    Blocking mBlocking;
    bool mReadsInPlace;
    int64_t mWorkerScratch;
};

} // namespace kiln::cpu
