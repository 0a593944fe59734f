// On a GPU, a product that widens many rows and one that narrows them again become one node: the end of a bottleneck
// with the start of the next, or the two layers of a small MLP.
#include "layers/rewrites/support/products.h"
#include "layers/rewrites/support/rewrite.h"

#include <kiln/ops/product_pair.h>
#include <kiln/ops/quantized.h>

namespace kiln::rewrites {
namespace {

/// After all others, so that none of them needs to know the fused op, and all that must stay in FP32 is pinned.
constexpr auto kLastPhase = static_cast<Phase>(static_cast<int32_t>(Phase::kFinish) + 96);
/// A kernel holds the rows on both sides of the wide tensor whole. With longer ones, two kernels are faster.
constexpr int64_t kMostRowBytes = 256;
/// Fewer rows would leave much of a GPU idle, as a pair cannot share out its columns.
constexpr int64_t kLeastRows = 6000;

/// Whether it multiplies each row or pixel by one constant matrix of 16 or 8 bits.
bool isPlainProduct(Node node, Environment environment) {
    return factorBytes(node, environment) > 0 &&
           (convolves(node) ? readsEachPixelAlone(node) : node.input(1).rank() == 2);
}

Program programOf(Node product) {
    return convolves(product) ? product.as<ops::Conv>().epilogue : product.as<ops::MatMul>().epilogue;
}

/// The only node beside `second` that needs `wide`, if it is a convolution that reads single pixels and skips others.
Node skippingUserOf(Value wide, Node second) {
    std::vector<Node> others = wide.users();
    std::erase(others, second);
    if (!convolves(second) || others.size() != 1) {
        return {};
    }
    Node const user = others[0];
    bool const skips = convolves(user) && readsSinglePixels(user) && hasStrides(user.as<ops::Conv>());
    return skips && !isPinned(user) && readsOnlyAsFirst(user, wide) ? user : Node();
}

Value withoutStrides(Graph const& graph, Node node, Value image) {
    auto conv = node.as<ops::Conv>();
    std::ranges::fill(conv.strides, 1);
    Values inputs = node.inputs();
    inputs[0] = image;
    return node.is<ops::Conv>() ? graph.add(conv, inputs) : graph.add(ops::QuantizedConv{conv}, inputs);
}

bool pairProducts(Node second, Graph const& graph, Environment environment) {
    Value const wide = second.input();
    Node const first = wide.producer();
    if (environment.setting("backend") != "cuda" || !first || first.op() != second.op() || wide.isOutput() ||
        !isPlainProduct(first, environment) || !isPlainProduct(second, environment)) {
        return false;
    }
    int64_t const axis = convolves(second) ? 1 : -1;
    int64_t const width = optimumOf(wide.dim(axis));
    int64_t const ends = std::max(optimumOf(first.input().dim(axis)), optimumOf(second.output().dim(axis)));
    if (ends >= width || ends * factorBytes(first, environment) > kMostRowBytes ||
        optimumOf(wide.count()) < kLeastRows * width) {
        return false;
    }
    Node const skipping = skippingUserOf(wide, second);
    ops::ProductPair const pair{convolves(second), programOf(first), programOf(second), !wide.soleUser(),
                                skipping ? skipping.as<ops::Conv>().strides : Ints()};
    Values inputs = first.inputs();
    if (inputs.size() != pair.secondWeights()) {
        return false;
    }
    for (size_t index = 1; index < second.inputCount(); ++index) {
        inputs.push_back(second.input(index));
        if (inputs.back() == wide || (pair.givesFirst && mayDependOn(inputs.back(), wide))) {
            return false;
        }
    }
    Node const fused = graph.addNode(pair, inputs);
    replace(graph, second.output(), fused.output());
    if (skipping) {
        return replace(graph, skipping.output(),
                       withoutStrides(Graph(graph.raw(), skipping.name()), skipping, fused.output(1)));
    }
    return !pair.givesFirst || replace(graph, wide, fused.output(1));
}

} // namespace

KILN_REGISTER(registry) {
    for (char const* const op :
         {ops::Conv::op(), ops::MatMul::op(), ops::QuantizedConv::op(), ops::QuantizedMatMul::op()}) {
        addRewrite<pairProducts>(registry, text("pair-", op).c_str(), op, kLastPhase);
    }
}

} // namespace kiln::rewrites
