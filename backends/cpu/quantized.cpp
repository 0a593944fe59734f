// 8-bit convolution and matmul with constant weights.
#include "backends/cpu/chained_epilogue.h"
#include "backends/cpu/support/flops.h"
#include "backends/cpu/support/threads.h"
#include "backends/cpu/support/windows.h"
#include "kernels/cpu/byte_gemm.h"

#include <kiln/ops/quantized.h>
#include <kiln/sdk/plugin.h>
#include <kiln/sdk/shared_weights.h>

namespace kiln::cpu {
namespace {

bool isConv(Node node) { return node.is<ops::QuantizedConv>(); }
Program epilogueOf(Node node) { return isConv(node) ? node.as<ops::Conv>().epilogue : node.as<ops::MatMul>().epilogue; }

ByteFilter filterOf(Node node) {
    Ints const dims = toInts(node.input(1).shape());
    if (!isConv(node)) {
        return {1, dims.end()[-2], dims.back(), 1, dims.back(), 1};
    }
    int64_t const groups = node.as<ops::Conv>().groups;
    int64_t const taps = toInt(volume(node.input(1).shape(), 2));
    return {groups, dims[1], dims[0] / groups, taps, taps, dims[1] * taps};
}

class ByteKernel final : public Kernel {
public:
    explicit ByteKernel(Task const& task)
        : mNode(task.self()), mConv(isConv(mNode) ? std::optional(mNode.as<ops::Conv>()) : std::nullopt),
          mLayout(mConv ? Layout::kChannelsLast : Layout::kLinear), mFilter(filterOf(mNode)),
          mThreads(threadCount(task.settings())), mEpilogue(mNode, epilogueOf(mNode), mLayout) {}

    static bool accepts(Node node) {
        Value const weights = node.input(1);
        return weights.type() == Type::kInt8 && weights.isConstant() && weights.count() != 0 &&
               (isConv(node) ? hasSupportedAxes(node.input()) : weights.count() == weights.dim(-2) * weights.dim(-1)) &&
               filterOf(node).depth() <= kDeepestByteProduct && ChainedEpilogue::accepts(node, epilogueOf(node));
    }

    Proposal propose(Task const& task) const {
        Proposal proposal = task.propose(mLayout);
        proposal.inputs[1].layout = Layout::kPacked;
        proposal.outputs[0].type = task.output().type();
        double const flops = mConv ? convFlops(mNode) : matMulFlops(mNode);
        double const gain = byteFormat().method == ByteMethod::kDotProducts ? 4 : 2;
        proposal.microseconds = task.estimate(mFilter.isDepthwise() ? flops : flops / gain, 0.85);
        proposal.packing = form();
        mEpilogue.complete(task, proposal);
        OptimumShapes const optimum(mNode);
        ByteConv const conv = convAt(Shapes(optimum));
        ChainedEpilogue::Configured const epilogue(mEpilogue, Shapes(optimum), conv.sumStride());
        proposal.workspaceBytes = (epilogue.scratchSize() + conv.scratchSize()) * sizeof(float);
        return proposal;
    }

    void load(Site site) override {
        mPacked = shareWeights(site, mNode.input(1), form(), [&] {
            std::vector<int32_t> const words =
                ByteConv::pack(mFilter, mNode.input().type(), mNode.input(1).data<int8_t>(), mThreads);
            return site.upload(words.data(), words.size() * sizeof(int32_t));
        });
    }

    Launcher configure(Shapes shapes, Site /*site*/) const override {
        ByteConv const conv = convAt(shapes);
        return [this, conv, epilogue = ChainedEpilogue::Configured(mEpilogue, shapes, conv.sumStride())](Run run) {
            float* const workspace = floatWorkspace(run, epilogue.scratchSize() + conv.scratchSize());
            conv.run(run.in(), mPacked.get(), epilogue.resultOf(run, workspace), workspace + epilogue.scratchSize());
        };
    }

private:
    std::string form() const { return text("cpu.", mNode.op(), " ", mFilter.groups, " ", mNode.input().type()); }

    ByteConv convAt(Shapes shapes) const {
        WindowShape const window = mConv ? windowOf(*mConv, shapes.input(1).dims + 2, shapes)
                                         : WindowShape{{},
                                                       volume(shapes.output()) / mFilter.groupOutputs,
                                                       mFilter.groupInputs,
                                                       mFilter.groupOutputs,
                                                       false};
        return {window, mFilter, shapes.input().type, mThreads};
    }

    Node mNode;
    std::optional<ops::Conv> mConv;
    Layout mLayout;
    ByteFilter mFilter;
    int mThreads;
    ChainedEpilogue mEpilogue;
    std::shared_ptr<void> mPacked;
};

class ByteTactic final : public Tactic {
public:
    Proposals offer(Task const& task) const override {
        return ByteKernel::accepts(task.self()) ? Proposals{ByteKernel(task).propose(task)} : Proposals();
    }
    KernelPtr create(Task const& task, std::string const& /*variant*/) const override {
        return std::make_unique<ByteKernel>(task);
    }
};

} // namespace

KILN_REGISTER(registry) {
    registry.addTactic<ByteTactic>("cpu.quantizedConv", ops::QuantizedConv::op(), "cpu");
    registry.addTactic<ByteTactic>("cpu.quantizedMatmul", ops::QuantizedMatMul::op(), "cpu");
}

} // namespace kiln::cpu
