// On a GPU, the block of a mobile network becomes one node: a convolution of one pixel, the depthwise one after it, and
// the one that projects its result, unless something such as a squeeze and excitation lies between those two.
#include "layers/rewrites/support/products.h"
#include "layers/rewrites/support/rewrite.h"

#include <kiln/ops/inverted_bottleneck.h>
#include <kiln/ops/quantized.h>

namespace kiln::rewrites {
namespace {

/// After the rewrites that need to know the parts, and before a pair of products can take one of them.
constexpr auto kBottleneckPhase = static_cast<Phase>(static_cast<int32_t>(Phase::kFinish) + 95);
/// Of a pixel of the input. A warp keeps the first weights in its registers.
constexpr int64_t kMostDepthBytes = 512;
/// One block must hold all the channels that are projected, and the weights for that.
constexpr int64_t kMostProjectedChannels = 256;

/// Whether it convolves images with constant weights, in 16 bits or INT8.
bool canBeStage(Node node, Environment environment) {
    return node && convolves(node) && factorBytes(node, environment) > 0 && node.input().rank() == 4 &&
           (node.is<ops::Conv>() || node.input(1).type() == Type::kInt8);
}

bool isSmallDepthwiseWindow(Node node) {
    auto const conv = node.as<ops::Conv>();
    Dim const side = node.input(1).dim(2);
    return (side == 3 || side == 5) && node.input(1).shape() == Shape{conv.groups, 1, side, side} &&
           conv.groups % 2 == 0 && conv.dilations == Ints{1, 1} &&
           (conv.strides == Ints{1, 1} || conv.strides == Ints{2, 2});
}

Values withWeightsOf(Node conv, Values inputs) {
    for (size_t index = 1; index < conv.inputCount(); ++index) {
        inputs.push_back(conv.input(index));
    }
    return inputs;
}

/// The only reader of `value`, if it reads that as its image and as nothing else.
Node soleReaderOf(Value value) {
    Node const reader = value.soleUser();
    return reader && readsOnlyAsFirst(reader, value) ? reader : Node();
}

/// Whether it can be the first convolution of a block.
bool widens(Node node, Environment environment) {
    Node const depthwise = soleReaderOf(node.output());
    if (!canBeStage(node, environment) || !readsEachPixelAlone(node) || !canBeStage(depthwise, environment)) {
        return false;
    }
    int64_t const depth = factorBytes(node, environment) * toInt(node.input(1).dim(1));
    return isSmallDepthwiseWindow(depthwise) && depth <= kMostDepthBytes && depth % 4 == 0;
}

/// One that widens gains more in the next block.
bool projects(Node node, Environment environment) {
    return canBeStage(node, environment) && readsEachPixelAlone(node) && !widens(node, environment) &&
           std::max(toInt(node.input(1).dim(0)), toInt(node.input(1).dim(1))) <= kMostProjectedChannels &&
           toInt(node.input(1).dim(0)) % 2 == 0;
}

bool fuseBottleneck(Node first, Graph const& graph, Environment environment) {
    if (environment.setting("backend") != "cuda" || !widens(first, environment)) {
        return false;
    }
    Node const depthwise = first.output().soleUser();
    ops::InvertedBottleneck block{depthwise.as<ops::Conv>(), first.as<ops::Conv>().epilogue};
    Values const inputs = withWeightsOf(depthwise, first.inputs());
    if (Node const last = soleReaderOf(depthwise.output());
        projects(last, environment) && !readsMostlyConstants(withWeightsOf(last, inputs), last.output())) {
        block.projects = true;
        block.projection = last.as<ops::Conv>().epilogue;
        return replace(graph, last.output(), graph.add(block, withWeightsOf(last, inputs)));
    }
    return !readsMostlyConstants(inputs, depthwise.output()) &&
           replace(graph, depthwise.output(), graph.add(block, inputs));
}

} // namespace

KILN_REGISTER(registry) {
    for (char const* const op : {ops::Conv::op(), ops::QuantizedConv::op()}) {
        addRewrite<fuseBottleneck>(registry, text("inverted-bottleneck-", op).c_str(), op, kBottleneckPhase);
    }
}

} // namespace kiln::rewrites
