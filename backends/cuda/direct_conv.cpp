// Convolution without tensor cores: the way for depthwise ones, and the fallback for all.
#include "backends/cuda/window.h"

#include <kiln/sdk/shared_weights.h>

namespace kiln::cuda {
namespace {

/// The most that a thread of a convolution takes.
struct Share {
    char const* variant;
    int channels;
    int pixels;
};

constexpr Share kShares[] = {
    {.variant = "8x4", .channels = 8, .pixels = 4},   {.variant = "4x8", .channels = 4, .pixels = 8},
    {.variant = "2x16", .channels = 2, .pixels = 16}, {.variant = "8x2", .channels = 8, .pixels = 2},
    {.variant = "4x1", .channels = 4, .pixels = 1},
};
/// Of the inputs along the last axis that a thread holds at once.
constexpr int64_t kLongestLine = 24;

class Convolution {
public:
    explicit Convolution(Task const& task)
        : mTask(task), mTransposed(task.self().is<ops::Deconv>()), mConv(task.as<ops::Conv>()),
          mGroupInputs(floorDiv(task.input().dim(1), mConv.groups)),
          mGroupOutputs(floorDiv(task.output().dim(1), mConv.groups)) {
        Shape const weights = task.input(1).shape();
        mWindow.assign(weights.begin() + 2, weights.end());
    }

    Proposals offer() const {
        double const flops = 2 * static_cast<double>(optimumOf(mTask.output().count())) *
                             static_cast<double>(optimumOf(mGroupInputs * volume(mWindow)));
        Proposals proposals;
        for (Layout const layout : {Layout::kChannelsLast, Layout::kLinear}) {
            bool const liesSo = windowLayout(inputOf(mTask)) == layout;
            if (!liesSo && (layout == Layout::kLinear || !isDepthwise())) {
                continue;
            }
            Proposal proposal = proposeAsLying(mTask, layout);
            proposal.inputs[0] = {mTask.inputs[0].type, liesSo ? Layout::kStrided : layout};
            if (mTask.input(1).isConstant()) {
                proposal.inputs[1] = {mTask.input(1).type(), Layout::kPacked};
                proposal.packing = form();
            }
            double const efficiency = (isDepthwise() ? 0.7 : 0.25) * (layout == Layout::kLinear ? 0.5 : 1);
            for (Share const& share : kShares) {
                bool const isFavourite = share.variant == favourite();
                proposal.variant = text(layout == Layout::kLinear ? "planar " : "", share.variant);
                if (isFavourite || mTask.hasStored(proposal.variant) ||
                    (mTask.effort > 0 && mConv.groups > 1 && !mTransposed)) {
                    proposal.microseconds =
                        mTask.estimate(flops * kTensorCoreGain, efficiency * (isFavourite ? 1 : 0.95));
                    proposals.push_back(proposal);
                }
            }
        }
        return proposals;
    }

    KernelPtr create(std::string const& variant) const {
        auto const* const share = std::find_if(std::begin(kShares), std::end(kShares),
                                               [&](Share const& known) { return variant.ends_with(known.variant); });
        if (share == std::end(kShares)) {
            fail("the direct convolution has no variant '", variant, "'");
        }
        int const inputWidth = channelWidth(inputOf(mTask));
        int const width =
            isDepthwise() ? std::min(share->channels, inputWidth) : widthDividing(mGroupOutputs, share->channels);
        Operand const output = outputOf(mTask);
        Generator generator(mTask);
        generator.constant("kTransposed", mTransposed);
        generator.constant("kDepthwise", isDepthwise());
        generator.constant("kDepth", isDepthwise() ? width : widthDividing(mGroupInputs, std::min(inputWidth, 4)));
        generator.size("groupInputs", mGroupInputs);
        generator.size("groupOutputs", mGroupOutputs);
        generator.sizes("outputDims", output.shape);
        Operand const w = weights();
        generator.view("w", w, {w.shape, {axesBetween(3, std::ssize(w.shape)), {2}, {0, 1}}});
        generator.view("y", output, channelSpace(output.shape));
        generator.epilogue("epilogue", mConv.epilogue, 2, channelSpace(output.shape));
        Grid const grid = addWindow(generator, mTask, mConv, width, addLines(generator, width, share->pixels));
        Dispatch const dispatch = generator.compile("direct_conv", grid);
        return w.home == Operand::Home::kPacked ? kernelOf({dispatch}, loader()) : kernelOf({dispatch});
    }

private:
    bool isDepthwise() const { return mGroupInputs == 1 && mGroupOutputs == 1; }

    std::string_view favourite() const {
        if (optimumOf(mTask.output().count()) < int64_t{4096} * propertiesOf(mTask).multiprocessors) {
            return "4x1";
        }
        if (!isDepthwise()) {
            return "8x4";
        }
        // A wide window gains most from sharing its inputs among many pixels.
        return optimumOf(mWindow.back()) <= 3 ? "8x2" : mConv.strides.back() == 1 ? "2x16" : "4x8";
    }

    /// Gives the number of pixels that a thread takes.
    int addLines(Generator& generator, int width, int mostPixels) const {
        int const pixels = evenShare(mTask.output().dim(-1), mostPixels);
        Shape lines = mWindow;
        Dim const span = (pixels - 1) * mConv.strides.back() + (lines.back() - 1) * mConv.dilations.back() + 1;
        bool const holdsLine = !mTransposed && span.isConstant() && span.value <= kLongestLine;
        generator.constant("kPixels", holdsLine ? pixels : 1);
        generator.constant("kLineTaps", holdsLine ? std::exchange(lines.back(), 1).value : 1);
        generator.constant("kLineStride", holdsLine ? mConv.strides.back() : 1);
        generator.constant("kLineDilation", holdsLine ? mConv.dilations.back() : 1);
        Dim const count = volume(lines);
        // Unrolled lines load together, which pays until their inputs crowd the registers.
        bool const unrolls = isDepthwise() && count.isConstant() && count.value <= std::clamp(20 / width, 3, 7);
        generator.constant("kUnrolledLines", unrolls ? count.value : 1);
        generator.sizes("lines", lines);
        generator.size("lineCount", count);
        return holdsLine ? pixels : 1;
    }

    /// As [group][its output channel][its input channel][window...].
    Operand weights() const {
        Shape shape{mConv.groups, mGroupOutputs, mGroupInputs};
        shape.insert(shape.end(), mWindow.begin(), mWindow.end());
        if (mTask.inputs[1].layout == Layout::kPacked) {
            Dim const outputs = mTask.output().dim(1);
            Shape strides{mGroupOutputs, 1, outputs};
            for (Dim const stride : denseStrides(mWindow)) {
                strides.push_back(stride * mGroupInputs * outputs);
            }
            return {Operand::Home::kPacked, 0, accumulatorFor(mTask.input(1).type()), shape, strides, 0};
        }
        Operand operand = inputOf(mTask, 1);
        Dim const groupStride = operand.strides[0] * (mTransposed ? mGroupInputs : mGroupOutputs);
        if (mTransposed) {
            std::swap(operand.strides[0], operand.strides[1]);
        }
        operand.strides.insert(operand.strides.begin(), groupStride);
        operand.shape = shape;
        return operand;
    }

    std::string form() const { return text("cuda.direct ", mConv.groups, " ", mTransposed); }

    WeightLoader loader() const {
        return [weights = mTask.input(1), form = form(), pack = packer()](Site site) {
            return shareWeights(site, weights, form, [&] {
                std::vector<char> const bytes = pack();
                return site.upload(bytes.data(), bytes.size());
            });
        };
    }

    /// To [tap][input channel of the group][output channel], in the accumulator's type.
    std::function<std::vector<char>()> packer() const {
        return [weights = mTask.input(1), transposed = mTransposed, inputs = mGroupInputs.value,
                outputs = mGroupOutputs.value, groups = mConv.groups, taps = volume(mWindow).value] {
            Type const type = accumulatorFor(weights.type());
            std::vector<char> packed(weights.count().value * sizeOf(type));
            for (int64_t from = 0; from < weights.count().value; ++from) {
                int64_t const pair = from / taps % (inputs * outputs);
                int64_t const input = transposed ? pair / outputs : pair % inputs;
                int64_t const output = transposed ? pair % outputs : pair / inputs;
                int64_t const group = from / taps / (inputs * outputs);
                int64_t const to = ((from % taps * inputs + input) * groups + group) * outputs + output;
                isFloat(type) ? storeElement(packed.data(), type, to, weights.real(from))
                              : storeElement(packed.data(), type, to, weights.integer(from));
            }
            return packed;
        };
    }

    Task mTask;
    bool mTransposed;
    ops::Conv mConv;
    Dim mGroupInputs;
    Dim mGroupOutputs;
    Shape mWindow;
};

KILN_REGISTER(registry) {
    auto const offer = [](Task const& task) { return Convolution(task).offer(); };
    auto const create = [](Task const& task, std::string const& variant) { return Convolution(task).create(variant); };
    addTactic<ops::Conv>(registry, create, offer, ".direct");
    addTactic<ops::Deconv>(registry, create, offer, ".direct");
}

} // namespace
} // namespace kiln::cuda
