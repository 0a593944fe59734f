// Products over kernels/cpu/linear.h, whose weights keep their coding and their size.
#include "kernels/cpu/linear.h"
#include "backends/cpu/support/flops.h"
#include "backends/cpu/weighted_kernel.h"
#include "kernels/cpu/gemm.h"

#include <kiln/ops/linear.h>
#include <kiln/sdk/plugin.h>

namespace kiln::cpu {
namespace {

class LinearKernel final : public WeightedKernel {
public:
    explicit LinearKernel(Task const& task)
        : WeightedKernel(task, task.as<ops::Linear>().epilogue, Layout::kLinear),
          mWeights{toInt(task.input(1).dim(0)), task.as<ops::Linear>().rowsOf(toInt(task.input().dim(-1))),
                   task.input(1).type()} {}

private:
    std::string form() const override { return "cpu.linear"; }

    int64_t packedSize(TensorShape const& /*rows*/) const override {
        return cpu::packedSize(mWeights.words(), mWeights.columns);
    }

    void pack(TensorShape const& /*rows*/, void const* data, float* packed) const override {
        packRows(mWeights, data, packed, threads());
    }

    Routine routineFor(Shapes shapes) const override {
        return {linearScratchSize(mWeights),
                [this, tokens = volume(shapes.input()) / mWeights.rows.depth](float const* input, float const* packed,
                                                                              Result const& result, float* scratch) {
                    multiplyByRows(mWeights, packed, input, tokens, result, scratch, threads());
                }};
    }

    LinearWeights mWeights;
};

class LinearTactic final : public Tactic {
public:
    Proposals offer(Task const& task) const override {
        Program const epilogue = task.as<ops::Linear>().epilogue;
        if (!isMultipleOf(task.input().dim(-1), WeightRows::kBlock) || !Epilogue::accepts(task.self(), epilogue)) {
            return {};
        }
        Proposal proposal = LinearKernel(task).propose(task, task.estimate(matMulFlops(task.self()), kGemmEfficiency));
        proposal.inputs[1].type = task.input(1).type();
        return {proposal};
    }

    KernelPtr create(Task const& task, std::string const& /*variant*/) const override {
        return std::make_unique<LinearKernel>(task);
    }
};

} // namespace

KILN_REGISTER(registry) { registry.addTactic<LinearTactic>("cpu.linear", ops::Linear::op(), "cpu"); }

} // namespace kiln::cpu
