// Convolution, deconvolution, matrix products and average pooling by oneDNN. Images are channels-last, like those of
// our own kernels, so that the two mix without conversions.
#include "backends/cpu/support/flops.h"
#include "backends/cpu/support/windows.h"
#include "backends/onednn/primitive.h"

#include <kiln/ops/matmul.h>
#include <kiln/sdk/plugin.h>

namespace kiln::onednn {
namespace {

constexpr auto kInference = dnnl::prop_kind::forward_inference;

Descriptor describeImages(TensorShape const& shape) { return describeDense(dimsOf(shape), Layout::kChannelsLast); }

bool hasConstantWeights(Task const& task) { return task.input(1).isConstant() && task.input(1).count() != 0; }

class ConvKernel final : public PrimitiveKernel {
public:
    explicit ConvKernel(Task const& task)
        : PrimitiveKernel(task, Layout::kChannelsLast, task.as<ops::Conv>().epilogue,
                          task.self().is<ops::Deconv>() ? cpu::Fusion::kBias : cpu::Fusion::kResidual),
          mSchema(task.as<ops::Conv>()), mIsTransposed(task.self().is<ops::Deconv>()) {}

    static bool accepts(Task const& task) {
        auto const schema = task.as<ops::Conv>();
        Shape const weights = task.input(1).shape();
        return cpu::Epilogue::accepts(task.self(), schema.epilogue) && cpu::hasSupportedAxes(task.input()) &&
               hasConstantWeights(task) &&
               windowsMeetInput(task.input(), {weights.begin() + 2, weights.end()}, schema.dilations, schema.padsBefore,
                                schema.padsAfter, task.self().is<ops::Deconv>() ? schema.strides : Ints());
    }
    static double flops(Task const& task) { return cpu::convFlops(task.self()); }

private:
    /// A list over the axes of the graph's weights, split by groups, in oneDNN's order: [groups, outputs, inputs,
    /// taps...]. With one group there is no axis for it.
    Ints inOrder(Ints list) const {
        if (mIsTransposed) {
            std::swap(list[1], list[2]);
        }
        return {list.begin() + (mSchema.groups == 1 ? 1 : 0), list.end()};
    }

    Ints groupedDims() const {
        Ints dims = toInts(weights().shape());
        dims[0] /= mSchema.groups;
        dims.insert(dims.begin(), mSchema.groups);
        return dims;
    }

    Descriptor givenWeights() const override {
        return {inOrder(groupedDims()), kFloat32, inOrder(stridesOf(groupedDims(), Layout::kLinear))};
    }

    dnnl::primitive_desc describe(Shapes shapes, dnnl::primitive_attr const& attributes) const override {
        auto const describeAs = [&]<typename Primitive>(dnnl::algorithm algorithm) {
            return describePrimitive<Primitive>(
                attributes, kInference, algorithm, describeImages(shapes.input()), describeAny(inOrder(groupedDims())),
                describeBias({shapes.output().dims[1]}), describeImages(shapes.output()), mSchema.strides,
                gapsOf(mSchema.dilations), shapes.evaluate(mSchema.padsBefore), shapes.evaluate(mSchema.padsAfter));
        };
        return mIsTransposed ? describeAs.operator()<dnnl::deconvolution_forward>(dnnl::algorithm::deconvolution_direct)
                             : describeAs.operator()<dnnl::convolution_forward>(dnnl::algorithm::convolution_direct);
    }

    ops::Conv mSchema;
    bool mIsTransposed;
};

/// For one constant matrix B. The leading axes of A become rows.
class MatMulKernel final : public PrimitiveKernel {
public:
    explicit MatMulKernel(Task const& task)
        : PrimitiveKernel(task, Layout::kLinear, task.as<ops::MatMul>().epilogue, cpu::Fusion::kResidual) {}

    static bool accepts(Task const& task) {
        Value const b = task.input(1);
        return cpu::Epilogue::accepts(task.self(), task.as<ops::MatMul>().epilogue) && hasConstantWeights(task) &&
               b.count() == b.dim(-2) * b.dim(-1);
    }
    static double flops(Task const& task) { return cpu::matMulFlops(task.self()); }

private:
    int64_t depth() const { return toInt(weights().dim(-2)); }
    int64_t columns() const { return toInt(weights().dim(-1)); }

    Descriptor givenWeights() const override { return describeDense({depth(), columns()}, Layout::kLinear); }

    dnnl::primitive_desc describe(Shapes shapes, dnnl::primitive_attr const& attributes) const override {
        int64_t const rows = volume(shapes.output()) / columns();
        return describePrimitive<dnnl::matmul>(attributes, describeDense({rows, depth()}, Layout::kLinear),
                                               describeAny({depth(), columns()}), describeBias({1, columns()}),
                                               describeDense({rows, columns()}, Layout::kLinear));
    }
};

/// Only averages: oneDNN's maximum loses NaN and minus infinity.
class PoolKernel final : public PrimitiveKernel {
public:
    explicit PoolKernel(Task const& task)
        : PrimitiveKernel(task, Layout::kChannelsLast), mSchema(task.as<ops::Pool>()) {}

    static bool accepts(Task const& task) {
        auto const schema = task.as<ops::Pool>();
        return schema.kind == ops::Pooling::kAverage && !schema.roundsUp && cpu::fitsFloat32(task.input().type()) &&
               cpu::hasSupportedAxes(task.input()) && std::ranges::max(schema.dilations) == 1 &&
               windowsMeetInput(task.input(), toShape(schema.window), schema.dilations, schema.padsBefore,
                                schema.padsAfter);
    }
    static double flops(Task const& task) { return cpu::poolFlops(task.self()); }

private:
#if DNNL_VERSION_MAJOR >= 3
    using Pooling = dnnl::pooling_forward;
#else
    using Pooling = dnnl::pooling_v2_forward;
#endif

    dnnl::primitive_desc describe(Shapes shapes, dnnl::primitive_attr const& attributes) const override {
        auto const algorithm = mSchema.countsPadding ? dnnl::algorithm::pooling_avg_include_padding
                                                     : dnnl::algorithm::pooling_avg_exclude_padding;
        return describePrimitive<Pooling>(attributes, kInference, algorithm, describeImages(shapes.input()),
                                          describeImages(shapes.output()), mSchema.strides, mSchema.window,
                                          gapsOf(mSchema.dilations), shapes.evaluate(mSchema.padsBefore),
                                          shapes.evaluate(mSchema.padsAfter));
    }

    ops::Pool mSchema;
};

} // namespace

KILN_REGISTER(registry) {
    registry.addTactic<PrimitiveTactic<ConvKernel>>("onednn.conv", ops::Conv::op(), "cpu");
    registry.addTactic<PrimitiveTactic<ConvKernel>>("onednn.deconv", ops::Deconv::op(), "cpu");
    registry.addTactic<PrimitiveTactic<MatMulKernel>>("onednn.matmul", ops::MatMul::op(), "cpu");
    registry.addTactic<PrimitiveTactic<PoolKernel>>("onednn.pool", ops::Pool::op(), "cpu");
}

} // namespace kiln::onednn

KILN_PLUGIN("onednn");
