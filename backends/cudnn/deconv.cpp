// Transposed convolution, as cuDNN's gradient of a convolution's input. A kernel of ours runs the epilogue.
// The forms of its variants:
//   direct     cuDNN writes the output
//   cropped    it writes the result without pads to the workspace, and a kernel of ours crops or extends that
#include "backends/cudnn/plan.h"
#include "backends/cudnn/restage.h"
#include "backends/cudnn/window.h"

#include <kiln/ops/window.h>
#include <kiln/sdk/plugin.h>

namespace kiln::cudnn {
namespace {

/// Whether a convolution with even pads leads from the output's shape back to the input's.
bool isGradient(Task const& task) {
    auto const deconv = task.as<ops::Deconv>();
    for (size_t axis = 0; axis < deconv.strides.size(); ++axis) {
        DimRange const surplus = rangeOf(deconv.padsBefore[axis] - deconv.padsAfter[axis]);
        if (rangeOf(deconv.padsBefore[axis]).min < 0 || surplus.min < 0 || surplus.max >= deconv.strides[axis]) {
            return false;
        }
    }
    return true;
}

Shape uncroppedShape(Task const& task) {
    auto const deconv = task.as<ops::Deconv>();
    Shape shape = task.output().shape();
    for (size_t axis = 0; axis < deconv.strides.size(); ++axis) {
        shape[axis + 2] = shape[axis + 2] + deconv.padsBefore[axis] + deconv.padsAfter[axis];
    }
    return shape;
}

class DeconvKernel final : public Kernel {
public:
    DeconvKernel(Task const& task, std::string const& variant)
        : mDeconv(task.as<ops::Deconv>()), mUncropped(uncroppedShape(task)), mChoice(task, variant),
          mArithmetic(vendor::Arithmetic::of(task, task.outputs[0].type)), mEpilogue(task, mDeconv.epilogue) {
        if (mChoice.form() == "cropped") {
            int64_t const channels = toInt(task.output().dim(1));
            mCrop.emplace(task, Restage::Form{mArithmetic.type, mArithmetic.type, channels, channels, {}});
        }
    }

    void load(Site site) override { mEpilogue.load(site); }

    Launcher configure(Shapes shapes, Site site) const override {
        if (volume(shapes.output()) == 0) {
            return [](Run) {};
        }
        Convolution convolution{.input = dimsOf(shapes.input(0)),
                                .weights = dimsOf(shapes.input(1)),
                                .output = dimsOf(shapes.output()),
                                .strides = mDeconv.strides,
                                .dilations = mDeconv.dilations,
                                .pads = shapes.evaluate(mDeconv.padsBefore),
                                .arithmetic = mArithmetic,
                                .isTransposed = true};
        std::optional<Restage::Launch> crop;
        size_t uncroppedBytes = 0;
        if (mCrop) {
            convolution.output = shapes.evaluate(mUncropped);
            Shape const dims = toShape(convolution.output);
            TensorShape uncropped = linearShape(mArithmetic.type, convolution.output);
            std::ranges::copy(toInts(denseStrides(dims, Layout::kChannelsLast)), uncropped.strides);
            Ints shifts;
            for (int64_t& pad : convolution.pads) {
                shifts.push_back(-std::exchange(pad, 0));
            }
            crop = mCrop->configure(uncropped, shifts, dimsOf(shapes.output()));
            uncroppedBytes = vendor::workspaceFor(volume(dims), mArithmetic.type);
        }
        auto const plan = Plan::require(convolution, site, mChoice.rankAt(shapes), mChoice.scratchBytes());
        return [plan, crop, uncroppedBytes, epilogue = mEpilogue.configure(shapes, site)](Run run) {
            auto* const workspace = static_cast<char*>(run.workspace(uncroppedBytes + plan->scratchBytes()));
            plan->launch(run, run.in(0), run.in(1), crop ? workspace : run.out(), workspace + uncroppedBytes);
            if (crop) {
                (*crop)(workspace, run.out(), run.stream());
            }
            epilogue(run);
        };
    }

private:
    ops::Deconv mDeconv;
    Shape mUncropped;
    vendor::Choice mChoice;
    vendor::Arithmetic mArithmetic;
    vendor::SeparateEpilogue mEpilogue;
    std::optional<Restage> mCrop;
};

class DeconvTactic final : public Tactic {
public:
    Proposals offer(Task const& task) const override {
        bool const hasEpilogue = !task.as<ops::Deconv>().epilogue.empty();
        auto const arithmetic = arithmeticFor(task);
        // cuDNN takes no empty input, and pads can make an output out of one.
        if (!arithmetic || rangeOf(volume(task.input().shape(), 2)).min == 0 ||
            !isSmallEnough(volume(uncroppedShape(task)))) {
            return {};
        }
        Proposal proposal = proposeChannelsLast(task, *arithmetic, task.input());
        proposal.variant = isGradient(task) ? "direct" : "cropped";
        proposal.microseconds += hasEpilogue ? vendor::estimatePass(task) : 0;
        if (!isGradient(task)) {
            proposal.microseconds += vendor::estimatePass(task);
            proposal.workspaceBytes = vendor::workspaceFor(volume(uncroppedShape(task)), arithmetic->type);
        }
        Proposals proposals;
        vendor::addChoices(task, proposal, proposals);
        return proposals;
    }

    KernelPtr create(Task const& task, std::string const& variant) const override {
        return std::make_unique<DeconvKernel>(task, variant);
    }
};

} // namespace

KILN_REGISTER(registry) { registry.addTactic<DeconvTactic>("cudnn.deconv", ops::Deconv::op(), "cuda"); }

} // namespace kiln::cudnn
