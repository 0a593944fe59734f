// Transposed convolution, as cuDNN's gradient of a convolution's input. A kernel of ours runs the epilogue.
// The forms of its variants:
//   direct     cuDNN writes the output
//   cropped    it writes the result without pads to the workspace, and a kernel of ours crops or extends that
#include "backends/cudnn/summation.h"
#include "backends/cudnn/window.h"
#include "backends/vendor/optimum.h"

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

/// cuDNN 9's strided kernels can hit an illegal instruction on these, which ends the process's use of the GPU.
bool isStridedAndDilated(Task const& task) {
    auto const deconv = task.as<ops::Deconv>();
    return volume(toShape(deconv.strides)) != 1 && volume(toShape(deconv.dilations)) != 1;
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
        : mDeconv(task.as<ops::Deconv>()), mUncropped(uncroppedShape(task)), mVariant(task, variant),
          mArithmetic(vendor::Arithmetic::of(task, task.outputs[0].type)),
          mSumType(sumTypeOf(mArithmetic.type, mDeconv.epilogue)), mOptimum(task),
          mSummation(task, mVariant, mSumType, toInt(task.input().dim(1))),
          mEpilogue(task, mDeconv.epilogue, mSumType != mArithmetic.type) {
        if (mVariant.form() == "cropped") {
            int64_t const channels = toInt(task.output().dim(1));
            mCrop.emplace(task, Restage::Form{mSumType, mSumType, channels, channels, {}});
        }
    }

    void load(Site site) override { mEpilogue.load(site); }

    Launcher configure(Shapes shapes, Site site) const override {
        if (volume(shapes.output()) == 0) {
            return [](Run) {};
        }
        if (volume(shapes.input()) == 0) {
            return mEpilogue.configureForZeros(shapes, site);
        }
        Convolution const convolution = convolutionAt(shapes);
        std::optional<Restage::Launch> crop;
        size_t uncroppedBytes = 0;
        if (mCrop) {
            Shape const dims = toShape(convolution.output);
            TensorShape uncropped = linearShape(mSumType, convolution.output);
            std::ranges::copy(toInts(denseStrides(dims, Layout::kChannelsLast)), uncropped.strides);
            Ints shifts;
            for (int64_t const pad : shapes.evaluate(mDeconv.padsBefore)) {
                shifts.push_back(-pad);
            }
            crop = mCrop->configure(uncropped, shifts, dimsOf(shapes.output()));
            uncroppedBytes = vendor::workspaceFor(volume(dims), mSumType);
        }
        return [crop, sumBytes = mEpilogue.sumBytes(shapes), uncroppedBytes,
                sum = mSummation.configure(convolution, convolutionAt(Shapes(mOptimum)), site),
                epilogue = mEpilogue.configure(shapes, site)](Run run) {
            auto* const workspace = static_cast<char*>(run.workspace(sumBytes + uncroppedBytes + sum.scratchBytes()));
            void* const sums = sumBytes > 0 ? workspace : run.out();
            char* const uncropped = workspace + sumBytes;
            sum({.input = run.in(0),
                 .weights = run.in(1),
                 .result = crop ? uncropped : sums,
                 .scratch = uncropped + uncroppedBytes},
                run.stream());
            if (crop) {
                (*crop)(uncropped, sums, run.stream());
            }
            epilogue(run, sums);
        };
    }

private:
    Convolution convolutionAt(Shapes shapes) const {
        return {.input = dimsOf(shapes.input(0)),
                .weights = dimsOf(shapes.input(1)),
                .output = mCrop ? shapes.evaluate(mUncropped) : dimsOf(shapes.output()),
                .strides = mDeconv.strides,
                .dilations = mDeconv.dilations,
                .pads = mCrop ? Ints(mDeconv.strides.size(), 0) : shapes.evaluate(mDeconv.padsBefore),
                .arithmetic = mArithmetic,
                .isTransposed = true};
    }

    ops::Deconv mDeconv;
    Shape mUncropped;
    vendor::Variant mVariant;
    vendor::Arithmetic mArithmetic;
    Type mSumType;
    vendor::OptimumShapes mOptimum;
    Summation mSummation;
    vendor::SeparateEpilogue mEpilogue;
    std::optional<Restage> mCrop;
};

class DeconvTactic final : public Tactic {
public:
    Proposals offer(Task const& task) const override {
        Program const epilogue = task.as<ops::Deconv>().epilogue;
        auto const arithmetic = arithmeticFor(task);
        if (!arithmetic || isStridedAndDilated(task) || !isSmallEnough(volume(uncroppedShape(task)))) {
            return {};
        }
        Proposal proposal = proposeChannelsLast(task, *arithmetic, task.input());
        proposal.variant = isGradient(task) ? "direct" : "cropped";
        if (!epilogue.empty()) {
            addSeparateEpilogue(task, proposal);
        }
        if (!isGradient(task)) {
            proposal.microseconds += vendor::estimatePass(task);
            proposal.workspaceBytes +=
                vendor::workspaceFor(volume(uncroppedShape(task)), sumTypeOf(arithmetic->type, epilogue));
        }
        Proposals proposals;
        vendor::addVariants(task, proposal, proposals);
        return proposals;
    }

    KernelPtr create(Task const& task, std::string const& variant) const override {
        return std::make_unique<DeconvKernel>(task, variant);
    }
};

} // namespace

KILN_REGISTER(registry) { registry.addTactic<DeconvTactic>("cudnn.deconv", ops::Deconv::op(), "cuda"); }

} // namespace kiln::cudnn
