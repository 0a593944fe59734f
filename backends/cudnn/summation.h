// The sums of a convolution, without an epilogue. Where a kernel of ours runs one, it must get them in FP32. cuDNN
// writes the type that it reads, so 16-bit operands are then widened first, and multiplied as TF32, which holds them
// exactly.
#pragma once

#include "backends/cudnn/engines.h"
#include "backends/cudnn/restage.h"

namespace kiln::cudnn {

/// The type in which a node's sums are handed to its separate epilogue, or are its result.
Type sumTypeOf(Type operands, Program const& epilogue);

class Summation {
public:
    class Launch {
    public:
        size_t scratchBytes() const { return mInputBytes + mWeightBytes + mPlan.scratchBytes(); }
        void operator()(vendor::Addresses addresses, void* stream) const;

    private:
        friend class Summation;

        explicit Launch(ExecutionPlan plan) : mPlan(std::move(plan)) {}

        ExecutionPlan mPlan;
        std::optional<Restage::Launch> mWidenInput;
        std::optional<Restage::Launch> mWidenWeights;
        size_t mInputBytes = 0;
        size_t mWeightBytes = 0;
    };

    /// `channels` divides the number of elements of both operands.
    Summation(Task const& task, vendor::Variant const& variant, Type sumType, int64_t channels);

    Launch configure(Convolution convolution, Convolution optimum, Site site) const;

private:
    Engines mEngines;
    int64_t mWidth;
    std::optional<Restage> mWiden;
};

} // namespace kiln::cudnn
