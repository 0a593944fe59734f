// Depthwise convolutions of bytes: see kernels/cuda/depthwise_bytes.cuh. A variant such as "8x4" gives a thread 8
// channels of up to 4 pixels.
#include "backends/cuda/window.h"

#include <kiln/ops/quantized.h>
#include <kiln/sdk/shared_weights.h>

namespace kiln::cuda {
namespace {

struct Share {
    int channels;
    int pixels;

    std::string variant() const { return text(channels, "x", pixels); }
};

/// The likeliest to be the fastest comes first.
constexpr Share kShares[] = {{4, 8}, {8, 4}, {4, 2}, {8, 2}};
constexpr int kWordBytes = 4;
/// Of one line of inputs, in a thread's registers.
constexpr int64_t kMostLineBytes = 88;
constexpr char const* kForm = "cuda.depthwise";

class ByteDepthwise {
public:
    explicit ByteDepthwise(Task const& task) : mTask(task), mConv(task.as<ops::QuantizedConv>()) {}

    Proposals offer() const {
        if (!isInteger(mTask.input().type()) || !mTask.input(1).isConstant() || mTask.input(1).count() == 0 ||
            mTask.input().dim(1) != mConv.groups || mTask.output().dim(1) != mConv.groups) {
            return {};
        }
        Proposal proposal = proposeAsLying(mTask, Layout::kChannelsLast);
        int const width = widthDividing(mConv.groups, 2 * kWordBytes);
        if (Operand const input = inputOf(mTask); contiguousWidth(input, channelSpace(input.shape)) < width) {
            proposal.inputs[0].layout = Layout::kChannelsLast;
        }
        proposal.inputs[1] = {Type::kInt8, Layout::kPacked};
        proposal.packing = kForm;
        Proposals proposals;
        for (Share const& share : kShares) {
            if (share.channels <= width && spanOf(share) * share.channels <= kMostLineBytes) {
                proposal.variant = share.variant();
                proposal.microseconds = mTask.estimate(0, proposals.empty() ? 0.6 : 0.55);
                proposals.push_back(proposal);
            }
        }
        return proposals;
    }

    KernelPtr create(std::string const& variant) const {
        Share const share = named(kShares, variant);
        Shape lines = mTask.input(1).shape();
        lines.erase(lines.begin(), lines.begin() + 2);
        lines.back() = 1;
        Operand const output = outputOf(mTask);
        Shape const words{ceilDiv(lineCount(), kWordBytes) * lineTaps(), mConv.groups};
        Generator generator(mTask);
        generator.constant("kPixels", pixelsOf(share));
        generator.constant("kLineTaps", lineTaps());
        generator.constant("kLineStride", mConv.strides.back());
        generator.constant("kLineDilation", mConv.dilations.back());
        generator.constant("kLineCount", lineCount());
        generator.sizes("lines", lines);
        generator.sizes("outputDims", output.shape);
        generator.view("w", {Operand::Home::kPacked, 0, Type::kInt32, words, denseStrides(words), 0});
        generator.view("y", output, channelSpace(output.shape));
        generator.epilogue("epilogue", mConv.epilogue, 2, channelSpace(output.shape));
        Grid const grid = addWindow(generator, mTask, mConv, share.channels, pixelsOf(share));
        return kernelOf({generator.compile("depthwise_bytes", grid)}, loader());
    }

private:
    int64_t lineTaps() const { return toInt(mTask.input(1).dim(-1)); }
    int64_t lineCount() const { return toInt(mTask.input(1).count()) / mConv.groups / lineTaps(); }
    int pixelsOf(Share const& share) const { return evenShare(mTask.output().dim(-1), share.pixels); }
    int64_t spanOf(Share const& share) const {
        return (pixelsOf(share) - 1) * mConv.strides.back() + (lineTaps() - 1) * mConv.dilations.back() + 1;
    }

    WeightLoader loader() const {
        return [weights = mTask.input(1), channels = mConv.groups, lines = lineCount(), taps = lineTaps()](Site site) {
            return shareWeights(site, weights, kForm, [&] {
                std::vector<int8_t> packed(roundUp(lines, kWordBytes) * taps * channels);
                for (int64_t from = 0; from < channels * lines * taps; ++from) {
                    int64_t const channel = from / (lines * taps);
                    int64_t const line = from / taps % lines;
                    bool const isAlone = line == lines - 1 && line % kWordBytes == 0;
                    int64_t const word = (line / kWordBytes * taps + from % taps) * channels + channel;
                    packed[word * kWordBytes + (isAlone ? channel : line) % kWordBytes] =
                        static_cast<int8_t>(weights.integer(from));
                }
                return site.upload(packed.data(), packed.size());
            });
        };
    }

    Task mTask;
    ops::QuantizedConv mConv;
};

KILN_REGISTER(registry) {
    addTactic<ops::QuantizedConv>(
        registry, [](Task const& task, std::string const& variant) { return ByteDepthwise(task).create(variant); },
        [](Task const& task) { return ByteDepthwise(task).offer(); }, ".depthwise");
}

} // namespace
} // namespace kiln::cuda
