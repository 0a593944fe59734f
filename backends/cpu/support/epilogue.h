// The epilogue of a matmul or convolution. What it starts with, a bias, a residual and a clamp such as ReLU, is
// done by the kernel as it stores its sums. A gated activation takes one pass over the output, in place, and the
// rest is a pointwise program there.
#pragma once

#include "backends/cpu/support/tensors.h"
#include "kernels/cpu/result.h"

#include <optional>

namespace kiln::cpu {

/// How much a kernel can do by itself. Each includes those before it.
enum class Fusion { kBias, kResidual, kActivation };

class Epilogue {
public:
    /// The epilogue for one set of shapes.
    class Configured {
    public:
        Configured(Epilogue const& epilogue, Shapes shapes);

        Result resultOf(Run run) const;
        /// For a kernel that does not finish its own tiles.
        void finishAll(Result const& result, int threads) const;

    private:
        Epilogue const* mEpilogue;
        int64_t mColumns;
        std::optional<ElementMap> mRest;
    };

    /// Whether the node's operands and result suit FP32 kernels, and `program` can run.
    static bool accepts(Node node, Program const& program);

    /// `layout` is the output's; its innermost axis has the bias.
    Epilogue(Node node, Program const& program, Layout layout, Fusion fusion = Fusion::kActivation);

    /// Input 0 and the output are in the layout, and weights are packed or row-major. `microseconds` leaves out
    /// the rest of the epilogue.
    Proposal propose(Task const& task, double microseconds, std::string variant = "") const;

    bool hasBias() const { return mBias.has_value(); }
    bool hasResidual() const { return mResidual.has_value(); }
    bool hasRest() const { return mRest.has_value(); }

private:
    bool absorb(Node node, Instruction const& user, Instruction const& other, Fusion fusion);

    Layout mLayout;
    size_t mInputCount;
    /// Inputs of the node.
    std::optional<size_t> mBias;
    std::optional<size_t> mResidual;
    float mLow = -INFINITY;
    float mHigh = INFINITY;
    Gate mGate;
    Program mRestProgram;
    std::optional<CompiledProgram> mRest;
};

} // namespace kiln::cpu
