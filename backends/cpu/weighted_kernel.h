#pragma once

#include "backends/cpu/support/epilogue.h"

namespace kiln::cpu {

/// Of the FMA units' peak, as the matrix product reaches it.
constexpr double kGemmEfficiency = 0.85;

/// A matmul or convolution, whose input 1 is packed: once at load if it is a constant, else at each run.
class WeightedKernel : public Kernel {
public:
    WeightedKernel(Task const& task, Program const& epilogue, Layout layout);

    void load(Site site) final;
    Launcher configure(Shapes shapes, Site site) const final;
    /// At the optimum shapes.
    Proposal propose(Task const& task, double microseconds, std::string variant = "") const;

protected:
    struct Routine {
        /// In floats.
        int64_t scratchSize;
        std::function<void(float const* input, float const* packed, Result const& result, float* scratch)> run;
    };

    /// Names what pack() does.
    virtual std::string form() const = 0;
    /// In floats.
    virtual int64_t packedSize(TensorShape const& weights) const = 0;
    virtual void pack(TensorShape const& weights, void const* data, float* packed) const = 0;
    virtual Routine routineFor(Shapes shapes) const = 0;

    int threads() const { return mThreads; }

private:
    /// The workspace starts with the packed weights, unless they are constant.
    int64_t scratchOffset(Shapes shapes) const;

    Value mWeights;
    int mThreads;
    Epilogue mEpilogue;
    std::shared_ptr<void> mPacked;
};

} // namespace kiln::cpu
