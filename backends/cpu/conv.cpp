// Convolution and deconvolution of channels-last tensors: as a matrix product, by Winograd, or depthwise.
#include "kernels/cpu/conv.h"
#include "backends/cpu/support/flops.h"
#include "backends/cpu/support/windows.h"
#include "backends/cpu/weighted_kernel.h"
#include "kernels/cpu/channelwise.h"
#include "kernels/cpu/depthwise.h"
#include "kernels/cpu/winograd.h"

#include <kiln/sdk/plugin.h>

namespace kiln::cpu {
namespace {

class ConvKernel : public WeightedKernel {
public:
    explicit ConvKernel(Task const& task)
        : WeightedKernel(task, task.as<ops::Conv>().epilogue, Layout::kChannelsLast), mSchema(task.as<ops::Conv>()),
          mIsTransposed(task.self().is<ops::Deconv>()) {}

protected:
    FilterShape filterOf(TensorShape const& weights) const {
        int64_t const first = weights.dims[0] / mSchema.groups;
        int64_t const second = weights.dims[1];
        return {weights.type,       mSchema.groups, mIsTransposed ? first : second, mIsTransposed ? second : first,
                volume(weights, 2), mIsTransposed};
    }
    std::string formOf(std::string const& method) const {
        return text("cpu.", method, " ", mSchema.groups, " ", mIsTransposed);
    }
    WindowShape window(Shapes shapes) const {
        return windowOf(mSchema, shapes.input(1).dims + 2, shapes, mIsTransposed);
    }

    template <typename Convolution>
    static Routine routineOf(Convolution const& convolution) {
        return {convolution.scratchSize(), std::bind_front(&Convolution::run, convolution)};
    }

private:
    ops::Conv mSchema;
    bool mIsTransposed;
};

class GemmKernel final : public ConvKernel {
public:
    GemmKernel(Task const& task, std::string const& /*variant*/) : ConvKernel(task) {}

    static Proposals offer(Task const& task) {
        OptimumShapes const optimum(task.self());
        GemmKernel const kernel(task, "");
        FilterShape const filter = kernel.filterOf(*optimum.input(1));
        // Gathering an element takes about as long as this many output channels.
        int64_t const gathering = filter.taps == 1 ? 0 : 6;
        auto const columns = static_cast<double>(roundUp(filter.groupOutputs, panelWidth() / 2) + gathering);
        auto const rows = static_cast<double>(kernel.window(Shapes(optimum)).outputPixels() * filter.groups);
        double const flops = 2 * rows * columns * static_cast<double>(filter.taps * filter.groupInputs);
        return {kernel.propose(task, task.estimate(flops, kGemmEfficiency))};
    }

private:
    std::string form() const override { return formOf("gemm"); }
    int64_t packedSize(TensorShape const& weights) const override { return GemmConv::packedSize(filterOf(weights)); }
    void pack(TensorShape const& weights, void const* data, float* packed) const override {
        GemmConv::pack(filterOf(weights), data, packed, threads());
    }
    Routine routineFor(Shapes shapes) const override {
        return routineOf(GemmConv(window(shapes), filterOf(shapes.input(1)).groups, threads()));
    }
};

class WinogradKernel final : public ConvKernel {
public:
    WinogradKernel(Task const& task, std::string const& variant) : ConvKernel(task), mTile(variant == "2x2" ? 2 : 4) {}

    /// Only the faster tile: a timing would have the weights in the cache, and always prefer the larger.
    static Proposals offer(Task const& task) {
        auto const schema = task.as<ops::Conv>();
        Value const weights = task.input(1);
        if (!weights.isConstant() || schema.groups != 1 || schema.strides != Ints{1, 1} ||
            schema.dilations != Ints{1, 1} || weights.dim(2) != 3 || weights.dim(3) != 3 ||
            !isMultipleOf(weights.dim(0), WinogradConv::kChannelMultiple) ||
            !isMultipleOf(weights.dim(1), WinogradConv::kChannelMultiple)) {
            return {};
        }
        auto const proposal = [&](std::string const& variant) {
            WinogradKernel const kernel(task, variant);
            return kernel.propose(task, kernel.estimate(task), variant);
        };
        if (task.hasStored("2x2") || task.hasStored("4x4")) {
            return {proposal(task.storedVariant)};
        }
        return {std::ranges::min(proposal("2x2"), proposal("4x4"), {}, &Proposal::microseconds)};
    }

private:
    double estimate(Task const& task) const {
        // Transforming a point takes about as long as this many multiplications and additions.
        constexpr int64_t kTransformFlops = 24;
        OptimumShapes const optimum(task.self());
        WindowShape const shape = window(Shapes(optimum));
        int64_t const tiles =
            shape.images * divideUp(shape.axes[1].output, mTile) * divideUp(shape.axes[2].output, mTile);
        int64_t const flopsOfAPoint = 2 * shape.inputChannels * shape.outputChannels +
                                      kTransformFlops * (shape.inputChannels + shape.outputChannels);
        double const flops = static_cast<double>(tiles * flopsOfAPoint) * (mTile + 2) * (mTile + 2);
        auto const weightBytes = static_cast<double>(packedSize(*optimum.input(1)) * sizeof(float));
        // Most of the shorter one hides behind the longer.
        auto const [shorter, longer] = std::minmax(
            {task.estimate(flops, kGemmEfficiency), weightBytes / task.device->traits().bytesPerMicrosecond});
        return longer + shorter / 4;
    }
    std::string form() const override { return formOf(text("winograd", mTile)); }
    int64_t packedSize(TensorShape const& weights) const override {
        return WinogradConv::packedSize(filterOf(weights), mTile);
    }
    void pack(TensorShape const& weights, void const* data, float* packed) const override {
        WinogradConv::pack(filterOf(weights), mTile, data, packed, threads());
    }
    Routine routineFor(Shapes shapes) const override {
        return routineOf(WinogradConv(window(shapes), mTile, threads()));
    }

    int mTile;
};

class DepthwiseKernel final : public ConvKernel {
public:
    DepthwiseKernel(Task const& task, std::string const& /*variant*/) : ConvKernel(task) {}

    static Proposals offer(Task const& task) {
        Shape const weights = task.input(1).shape();
        if (weights[0] != task.as<ops::Conv>().groups || weights[1] != 1 ||
            rangeOf(volume(weights, 2)).max > kMaxChannelwiseTaps) {
            return {};
        }
        return {DepthwiseKernel(task, "").propose(task, task.estimate(convFlops(task.self()), 0.8))};
    }

private:
    std::string form() const override { return formOf("depthwise"); }
    int64_t packedSize(TensorShape const& weights) const override {
        return depthwiseSize(weights.dims[0], volume(weights, 2));
    }
    void pack(TensorShape const& weights, void const* data, float* packed) const override {
        packDepthwise(data, weights.type, weights.dims[0], volume(weights, 2), packed);
    }
    Routine routineFor(Shapes shapes) const override {
        return {0, [this, shape = window(shapes)](float const* input, float const* packed, Result const& result,
                                                  float*) { weighWindows(shape, input, packed, result, threads()); }};
    }
};

template <typename Method>
class ConvTactic final : public Tactic {
public:
    Proposals offer(Task const& task) const override {
        bool const isSupported =
            Epilogue::accepts(task.self(), task.as<ops::Conv>().epilogue) && hasSupportedAxes(task.input());
        return isSupported ? Method::offer(task) : Proposals();
    }
    KernelPtr create(Task const& task, std::string const& variant) const override {
        return std::make_unique<Method>(task, variant);
    }
};

} // namespace

KILN_REGISTER(registry) {
    registry.addTactic<ConvTactic<GemmKernel>>("cpu.conv.gemm", ops::Conv::op(), "cpu");
    registry.addTactic<ConvTactic<WinogradKernel>>("cpu.conv.winograd", ops::Conv::op(), "cpu");
    registry.addTactic<ConvTactic<DepthwiseKernel>>("cpu.conv.depthwise", ops::Conv::op(), "cpu");
    registry.addTactic<ConvTactic<GemmKernel>>("cpu.deconv.gemm", ops::Deconv::op(), "cpu");
    registry.addTactic<ConvTactic<DepthwiseKernel>>("cpu.deconv.depthwise", ops::Deconv::op(), "cpu");
}

} // namespace kiln::cpu
