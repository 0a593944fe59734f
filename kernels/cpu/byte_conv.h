// Convolution of channels-last bytes with int8 weights. A matmul is one over images of a single pixel.
//
// A worker gathers the windows of a block of outputs, leaves their sums in its scratch memory, and finishes
// them there while they are in the cache. See byte_gemm.h and depthwise.h for what bounds the speed.
#pragma once

#include "kernels/cpu/byte_panels.h"
#include "kernels/cpu/chain.h"
#include "kernels/cpu/gemm.h"
#include "kernels/cpu/window.h"

namespace kiln::cpu {

/// What becomes of the sums: a chain, and then perhaps a program, whose input 0 is what the chain leaves in the block.
struct ByteResult {
    Chain chain;
    ElementMap const* rest;
    ProgramTensors tensors;
    /// Of the output.
    Type type;

    void finish(SumBlock const& block) const;
};

/// The weights of all groups, which have [outputs][inputs][taps] at these strides.
struct ByteFilter {
    int64_t groups;
    int64_t groupInputs;
    int64_t groupOutputs;
    int64_t taps;
    int64_t inputStride;
    int64_t outputStride;

    int64_t depth() const { return groupInputs * taps; }
    bool isDepthwise() const;
};

class ByteConv {
public:
    static std::vector<int32_t> pack(ByteFilter const& filter, Type inputType, int8_t const* weights, int threads);

    ByteConv(WindowShape const& window, ByteFilter const& filter, Type inputType, int threads);

    /// In floats.
    int64_t scratchSize() const { return mThreads * mWorkerScratch; }
    /// The row stride of every SumBlock.
    int64_t sumStride() const { return mSumStride; }
    void run(void const* input, void const* packed, ByteResult const& result, float* scratch) const;

private:
    void makeRows(uint8_t const* input, Range pixels, uint8_t* rows) const;
    void multiplyWindows(uint8_t const* input, BytePanel const* panels, ByteResult const& result, float* scratch) const;
    void weighLines(void const* input, float const* weights, ByteResult const& result, float* scratch) const;

    WindowShape mWindow;
    ByteFilter mFilter;
    Type mInputType;
    int mThreads;
    Blocking mBlocking;
    /// Of a depthwise block.
    int64_t mBlockLines = 0;
    /// Of the rows of A in scratch memory, in bytes. It is 0 where the input is read in place.
    int64_t mRowStride = 0;
    int64_t mSumStride;
    /// A worker's scratch memory has the sums, then the rows of A, then gathered bytes that are yet to be widened.
    int64_t mSumsSize;
    int64_t mWorkerScratch;
};

} // namespace kiln::cpu
