// A convolution with a window of one pixel, as the product of channels-last pixels and its weights.
#include "backends/cublas/lowering.h"

#include <kiln/ops/window.h>
#include <kiln/sdk/plugin.h>

namespace kiln::cublas {
namespace {

Batches batchesAt(Shapes shapes) {
    Type const type = shapes.input().type;
    int64_t const filters = shapes.input(1).dims[0];
    int64_t const channels = shapes.input(1).dims[1];
    int64_t const pixels = volume(shapes.output()) / filters;
    TensorShape weights = linearShape(type, Ints{filters, channels});
    std::swap(weights.dims[0], weights.dims[1]);
    std::swap(weights.strides[0], weights.strides[1]);
    return {linearShape(type, Ints{pixels, channels}), weights, linearShape(type, Ints{pixels, filters})};
}

Lowering lower(Task const& task) {
    Shape const output = task.output().shape();
    Extents<Dim> const sizes{1, output[0] * volume(output, 2), output[1], task.input().dim(1)};
    return {task.as<ops::Conv>().epilogue, 1, Layout::kChannelsLast, sizes, batchesAt};
}

class ConvTactic final : public Tactic {
public:
    Proposals offer(Task const& task) const override {
        auto const conv = task.as<ops::Conv>();
        auto const arithmetic = vendor::Arithmetic::wantedBy(task);
        Shape const none(conv.strides.size(), 0);
        if (!arithmetic || volume(task.input(1).shape(), 2) != 1 || volume(toShape(conv.strides)) != 1 ||
            conv.groups != 1 || conv.padsBefore != none || conv.padsAfter != none) {
            return {};
        }
        Proposal proposal = proposeProduct(task, lower(task), *arithmetic);
        proposal.inputs[0] = {arithmetic->type, Layout::kChannelsLast};
        proposal.inputs[1] = {arithmetic->type, Layout::kLinear};
        Proposals proposals;
        vendor::addVariants(task, proposal, proposals);
        return proposals;
    }

    KernelPtr create(Task const& task, std::string const& variant) const override {
        return createProduct(task, lower(task), variant);
    }
};

} // namespace

KILN_REGISTER(registry) { registry.addTactic<ConvTactic>("cublas.conv", ops::Conv::op(), "cuda"); }

} // namespace kiln::cublas
