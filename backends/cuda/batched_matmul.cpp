// The tactic "cuda.matmul.batched": products of two activations, by the kernel gemm_wgmma.cuh.
#include "backends/cuda/mapped_weights.h"

namespace kiln::cuda {
namespace {

TiledProduct productOf(Task const& task, Batch batch) {
    Shape const shape = task.output().shape();
    int64_t const last = std::ssize(shape) - 1;
    Space const space{shape, {axesBetween(0, last), {last}}};
    Type const element = batch.left.type;
    // It only sizes the steps and the estimates.
    Operand const image = scratch(element, {space.length(0), optimumOf(batch.left.depth())});
    Product product{task, element, task.as<ops::MatMul>().epilogue, space, image, {space.length(0)}};
    product.layout = Layout::kLinear;
    product.batch = std::move(batch);
    return {std::move(product)};
}

/// One matrix of weights is better packed, or else permuted by its tensor map.
bool isLeftToTiledTactic(Task const& task) {
    std::optional<Product> const product = Product::of(task);
    return product && (task.input(1).isConstant() ||
                       (canMapWeights({*product}) && formatForMapping(*product).layout == Layout::kStrided));
}

struct Reading {
    Format format;
    Operand operand;
};

/// The ways to get a factor, from the cheapest on.
std::vector<Reading> readingsOf(Task const& task, size_t index, Type element) {
    Operand const lying = inputOf(task, index);
    std::vector<Reading> readings;
    if (lying.type == element && !task.input(index).isConstant()) {
        readings.push_back({{element, Layout::kStrided}, lying});
    }
    bool const isTransposed = lying.strides.back() != 1;
    for (bool const transposes : {isTransposed, !isTransposed}) {
        Layout const layout = transposes ? Layout::kTransposed : Layout::kLinear;
        readings.push_back({{element, layout}, scratch(element, lying.shape, 0, layout)});
    }
    return readings;
}

Proposals offer(Task const& task) {
    Type const element = multipliedType(task);
    bool const isMultiplied = sizeOf(element) == 2 || (element == Type::kFloat32 && task.allowsTf32);
    if (!isMultiplied || optimumOf(task.output().count()) == 0 || isLeftToTiledTactic(task)) {
        return {};
    }
    for (Reading const& left : readingsOf(task, 0, element)) {
        for (Reading const& right : readingsOf(task, 1, element)) {
            std::optional<Batch> const batch = Batch::of(left.operand, right.operand, task.output().shape());
            if (!batch) {
                continue;
            }
            Proposal proposal = proposeAsLying(task, Layout::kLinear);
            proposal.inputs[0] = left.format;
            proposal.inputs[1] = right.format;
            Proposals proposals;
            for (Tiling const& tiling : worthOffering(task, wgmmaTilings(productOf(task, *batch)))) {
                proposal.variant = tiling.variant;
                proposal.microseconds = tiling.microseconds;
                proposals.push_back(proposal);
            }
            return proposals;
        }
    }
    return {};
}

KernelPtr create(Task const& task, std::string const& variant) {
    TiledProduct const product =
        productOf(task, Batch::of(inputOf(task, 0), inputOf(task, 1), task.output().shape()).value());
    return named(wgmmaTilings(product), variant).create(product);
}

KILN_REGISTER(registry) { addTactic<ops::MatMul>(registry, create, offer, ".batched"); }

} // namespace
} // namespace kiln::cuda
