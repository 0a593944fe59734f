// Convolution through cuDNN. The forms of its variants:
//   fused, split    cuDNN runs the epilogue, or a kernel of ours does after it
//   then ".staged"  a kernel of ours first pads the input, on any side and up to a multiple of 8 channels
//   or ".folded"    it also folds each stride into the channels, which lets patches of 3 channels fill tensor cores
#include "backends/cudnn/summation.h"
#include "backends/cudnn/window.h"
#include "backends/vendor/optimum.h"

#include <kiln/ops/window.h>
#include <kiln/sdk/plugin.h>

namespace kiln::cudnn {
namespace {

using vendor::NativeEpilogue;

constexpr int64_t kChannelMultiple = 8;
/// What cuDNN takes to make the plan for a new shape.
constexpr double kPlanMicroseconds = 500;

std::optional<NativeEpilogue> nativeEpilogue(Task const& task, Type type) {
    auto const native = NativeEpilogue::match(task, task.as<ops::Conv>().epilogue, 1, type);
    return native && native->activation.value_or(Opcode::kRelu) == Opcode::kRelu ? native : std::nullopt;
}

/// Whether cuDNN's one pad for both sides of an axis gives the same windows, at every shape.
bool padsEvenly(Task const& task) {
    auto const conv = task.as<ops::Conv>();
    for (size_t axis = 0; axis < conv.strides.size(); ++axis) {
        auto const at = static_cast<int64_t>(axis + 2);
        Dim const reach = reachOf(task.input(1).dim(at), conv.dilations[axis]);
        Dim const windows = floorDiv(task.input().dim(at) + conv.padsBefore[axis] * 2 - reach, conv.strides[axis]) + 1;
        // cuDNN takes no empty input, and wide pads can make an output out of one.
        bool const padsAloneMakeWindow = rangeOf(task.input().dim(at)).min == 0 &&
                                         rangeOf(conv.padsBefore[axis] + conv.padsAfter[axis] - reach).max >= 0;
        if (rangeOf(conv.padsBefore[axis]).min < 0 || padsAloneMakeWindow ||
            (conv.padsBefore[axis] != conv.padsAfter[axis] && windows != task.output().dim(at))) {
            return false;
        }
    }
    return true;
}

/// A window that is no multiple of its stride would gain taps of zero, which make NaN of an infinite neighbour.
bool foldsExactly(Task const& task) {
    auto const conv = task.as<ops::Conv>();
    Shape const weights = task.input(1).shape();
    return volume(toShape(conv.strides)) != 1 && volume(toShape(conv.dilations)) == 1 &&
           std::equal(weights.begin() + 2, weights.end(), conv.strides.begin(), isMultipleOf);
}

/// Whether one of Kiln's own tactics is about as fast. Without one, a plan for each new shape is the lesser cost.
bool hasFastRival(Task const& task) {
    bool const isDepthwise = task.input(1).dim(1) == 1;
    return isDepthwise ||
           (task.input(1).isConstant() && (task.as<ops::Conv>().groups == 1 || isMultipleOf(task.input(1).dim(1), 4)));
}

/// The equal convolution, without pads, over a staged input.
struct Staging {
    Staging(Task const& task, bool isFolded) : input(task.input().shape()), weights(toInts(task.input(1).shape())) {
        auto const conv = task.as<ops::Conv>();
        folds = isFolded ? conv.strides : Ints(conv.strides.size(), 1);
        for (size_t axis = 0; axis < folds.size(); ++axis) {
            strides.push_back(conv.strides[axis] / folds[axis]);
            weights[axis + 2] = toInt(ceilDiv(weights[axis + 2], folds[axis]));
            input[axis + 2] = (task.output().shape()[axis + 2] - 1) * strides[axis] +
                              reachOf(weights[axis + 2], conv.dilations[axis]);
        }
        if (canPackWeights(task)) {
            input[1] = ceilDiv(input[1] * volume(toShape(folds)), kChannelMultiple) * kChannelMultiple;
            weights[1] = toInt(input[1]);
        }
    }

    static bool canPackWeights(Task const& task) {
        return task.input(1).isConstant() && task.as<ops::Conv>().groups == 1;
    }

    Shape input;
    Ints weights;
    Ints folds;
    Ints strides;
};

class ConvKernel final : public Kernel {
public:
    ConvKernel(Task const& task, std::string const& variant)
        : mConv(task.as<ops::Conv>()), mWeights(task.input(1)), mVariant(task, variant),
          mArithmetic(vendor::Arithmetic::of(task, task.outputs[0].type)),
          mNative(mVariant.form().starts_with("fused") ? nativeEpilogue(task, mArithmetic.type) : std::nullopt),
          mSumType(sumTypeOf(mArithmetic.type, mConv.epilogue)), mOptimum(task), mEngines(task, mVariant),
          mSummation(task, mVariant, mSumType, toInt(mWeights.dim(1))),
          mSeparate(task, mConv.epilogue, mSumType != mArithmetic.type), mAfterNative(task) {
        bool const isFolded = mVariant.form().ends_with(".folded");
        if (isFolded || mVariant.form().ends_with(".staged")) {
            mStaging.emplace(task, isFolded);
            Restage::Form form{task.inputs[0].type, mArithmetic.type, toInt(task.input().dim(1)),
                               toInt(mStaging->input[1]), mStaging->folds};
            mStageInput.emplace(task, form);
            if (task.inputs[1].layout == Layout::kPacked) {
                form.from = mWeights.type();
                mStageWeights.emplace(task, form);
            }
        }
    }

    void load(Site site) override {
        mSeparate.load(site);
        mAfterNative.load(site);
        if (mStageWeights) {
            TensorShape const shape = linearShape(mWeights.type(), toInts(mWeights.shape()));
            DeviceBlock const plain = site.upload(mWeights.data(), bytesOf(shape));
            mPackedWeights = site.allocate(bytesOf(linearShape(mArithmetic.type, mStaging->weights)));
            mStageWeights->configure(shape, Ints(mConv.strides.size(), 0),
                                     mStaging->weights)(plain.get(), mPackedWeights.get(), site.queue().stream());
            Checked checked;
            checked(site.queue().synchronize(checked));
        }
    }

    Launcher configure(Shapes shapes, Site site) const override {
        if (volume(shapes.output()) == 0) {
            return [](Run) {};
        }
        Convolution const convolution = convolutionAt(shapes);
        Convolution const optimum = convolutionAt(Shapes(mOptimum));
        std::optional<Restage::Launch> stage;
        size_t stagedBytes = 0;
        if (mStaging) {
            stage = mStageInput->configure(shapes.input(), shapes.evaluate(mConv.padsBefore), convolution.input);
            stagedBytes = vendor::workspaceFor(volume(toShape(convolution.input)), mArithmetic.type);
        }

        // Gives the addresses of the operands, and of the scratch memory after the staged input.
        auto const prepare = [packed = mPackedWeights.get(), stage, stagedBytes,
                              native = mNative.value_or(NativeEpilogue())](Run run, char* workspace) {
            vendor::Addresses addresses = vendor::Addresses::of(run, native);
            if (stage) {
                (*stage)(std::exchange(addresses.input, workspace), workspace, run.stream());
            }
            addresses.weights = packed != nullptr ? packed : addresses.weights;
            addresses.scratch = workspace + stagedBytes;
            return addresses;
        };

        if (mNative && !mNative->isEmpty()) {
            auto const fused = [&](Convolution plain) { return plain.epilogue = *mNative, plain; };
            if (auto const plan = mEngines.find(fused(convolution), fused(optimum), site)) {
                return [prepare, stagedBytes, plan = *plan, finish = mAfterNative.configure(shapes, site)](Run run) {
                    auto* const workspace = static_cast<char*>(run.workspace(stagedBytes + plan.scratchBytes()));
                    plan.launch(prepare(run, workspace), run.stream());
                    finish(run, run.out());
                };
            }
        }
        return [prepare, stagedBytes, sumBytes = mSeparate.sumBytes(shapes),
                sum = mSummation.configure(convolution, optimum, site),
                epilogue = mSeparate.configure(shapes, site)](Run run) {
            auto* const workspace = static_cast<char*>(run.workspace(sumBytes + stagedBytes + sum.scratchBytes()));
            vendor::Addresses addresses = prepare(run, workspace + sumBytes);
            addresses.result = sumBytes > 0 ? workspace : addresses.result;
            sum(addresses, run.stream());
            epilogue(run, addresses.result);
        };
    }

private:
    Convolution convolutionAt(Shapes shapes) const {
        return {.input = mStaging ? shapes.evaluate(mStaging->input) : dimsOf(shapes.input()),
                .weights = mStaging ? mStaging->weights : toInts(mWeights.shape()),
                .output = dimsOf(shapes.output()),
                .strides = mStaging ? mStaging->strides : mConv.strides,
                .dilations = mConv.dilations,
                .pads = mStaging ? Ints(mConv.strides.size(), 0) : shapes.evaluate(mConv.padsBefore),
                .arithmetic = mArithmetic};
    }

    ops::Conv mConv;
    Value mWeights;
    vendor::Variant mVariant;
    vendor::Arithmetic mArithmetic;
    std::optional<NativeEpilogue> mNative;
    Type mSumType;
    vendor::OptimumShapes mOptimum;
    Engines mEngines;
    Summation mSummation;
    /// Also takes over from the native epilogue, at shapes where cuDNN lacks it or gets it wrong.
    vendor::SeparateEpilogue mSeparate;
    vendor::SeparateEpilogue mAfterNative;
    std::optional<Staging> mStaging;
    std::optional<Restage> mStageInput;
    std::optional<Restage> mStageWeights;
    DeviceBlock mPackedWeights;
};

class ConvTactic final : public Tactic {
public:
    Proposals offer(Task const& task) const override {
        auto const conv = task.as<ops::Conv>();
        auto const arithmetic = arithmeticFor(task);
        if (!arithmetic) {
            return {};
        }
        Proposals proposals;
        Proposal base = proposeChannelsLast(task, *arithmetic, task.output());
        base.configureMicroseconds = hasFastRival(task) ? kPlanMicroseconds : 0;
        Proposal split = base;
        split.variant = "split";
        addSeparateEpilogue(task, split);
        auto const native = nativeEpilogue(task, arithmetic->type);
        // The fast engines for groups mostly lack epilogues.
        bool const prefersSplit = !native || (conv.groups > 1 && !conv.epilogue.empty());
        if (prefersSplit) {
            addInputForms(task, split, proposals);
        }
        if (native) {
            Proposal fused = base;
            fused.variant = "fused";
            fused.microseconds = prefersSplit ? 1.05 * split.microseconds : base.microseconds;
            native->setFormats(fused);
            addInputForms(task, fused, proposals);
        }
        return proposals;
    }

    KernelPtr create(Task const& task, std::string const& variant) const override {
        return std::make_unique<ConvKernel>(task, variant);
    }

private:
    static void addInputForms(Task const& task, Proposal const& base, Proposals& proposals) {
        auto const conv = task.as<ops::Conv>();
        int64_t const channels = toInt(task.input().dim(1));
        bool const canPack = Staging::canPackWeights(task);
        bool const isRagged = canPack && channels % kChannelMultiple != 0;
        if (padsEvenly(task)) {
            Proposal direct = base;
            direct.microseconds *= isRagged ? 2 : 1;
            vendor::addVariants(task, direct, proposals);
        }
        if (isRagged || !padsEvenly(task) || vendor::hasStoredForm(task, base.variant + ".staged")) {
            addStaged(task, base, false, proposals);
        }
        if (canPack && channels < 2 * kChannelMultiple && foldsExactly(task)) {
            addStaged(task, base, true, proposals);
        }
    }

    static void addStaged(Task const& task, Proposal proposal, bool isFolded, Proposals& proposals) {
        Staging const staging(task, isFolded);
        if (!isSmallEnough(volume(staging.input))) {
            return;
        }
        Type const type = proposal.outputs[0].type;
        proposal.variant += isFolded ? ".folded" : ".staged";
        proposal.inputs[0] = {task.inputs[0].type, Layout::kStrided};
        if (Staging::canPackWeights(task)) {
            proposal.inputs[1] = {task.inputs[1].type, Layout::kPacked};
        }
        proposal.workspaceBytes += vendor::workspaceFor(volume(staging.input), type);
        proposal.microseconds += vendor::estimatePass(task, volume(staging.input), type);
        vendor::addVariants(task, proposal, proposals);
    }
};

} // namespace

KILN_REGISTER(registry) { registry.addTactic<ConvTactic>("cudnn.conv", ops::Conv::op(), "cuda"); }

} // namespace kiln::cudnn

KILN_PLUGIN("cudnn");
