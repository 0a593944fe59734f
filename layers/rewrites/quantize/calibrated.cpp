// Convolutions and matmuls of a float model become 8-bit products, by the ranges that calibration found.
#include "layers/rewrites/quantize/depthwise.h"
#include "layers/rewrites/quantize/equalization.h"
#include "layers/rewrites/quantize/operands.h"
#include "layers/rewrites/quantize/weights.h"
#include "layers/rewrites/quantize/worth.h"
#include "layers/rewrites/support/rewrite.h"

#include <kiln/ops/movement.h>
#include <kiln/ops/pointwise.h>
#include <kiln/ops/quantized.h>

namespace kiln::rewrites {
namespace {

Value dequantize(Graph const& graph, Activation const& activation, Type type) {
    Values const inputs{activation.steps, graph.scalar(activation.scale, Type::kFloat32),
                        graph.scalar(0, activation.steps.type())};
    return ops::cast(graph, graph.add(ops::Dequantize(), inputs), type);
}

/// A pointwise node that joins two computed tensors of its own shape.
bool isJoin(Node node) {
    auto const isWhole = [&](Value input) { return !input.isConstant() && input.shape() == node.output().shape(); };
    return node.is<ops::Pointwise>() && !isPinned(node) && node.inputCount() == 2 && node.input(0) != node.input(1) &&
           std::ranges::all_of(node.inputs(), isWhole);
}

/// When only convolutions and residual sums need `value`, the sums read its 8-bit form too, and no other is kept.
void shareWithResiduals(Graph const& graph, VRanges& ranges, Value value, Activation const& activation) {
    std::vector<Node> const users = value.users();
    auto const needsNoFloat = [&](Node user) {
        return user.is<ops::Quantize>() || isJoin(user) ||
               (user.is<ops::Conv>() && obstacleOf(user) == nullptr && ranges.mayQuantize(user.info()));
    };
    if (value.isOutput() || value.isInput() || !std::ranges::all_of(users, needsNoFloat)) {
        return;
    }
    for (Node const user : users) {
        if (isJoin(user)) {
            Values inputs = user.inputs();
            std::ranges::replace(inputs, value, dequantize(graph, activation, value.type()));
            replace(graph, user.output(), repeat(graph, user, inputs));
        }
    }
}

/// Of two convolutions that are summed, one has to store its result for the other's epilogue to read.
bool isStoredForResidual(Node conv) {
    Node const join = conv.output().soleUser();
    return conv.is<ops::Conv>() && isJoin(join) && join.input(1) == conv.output() &&
           (soleSource<ops::Conv>(join.input(0)) || soleSource<ops::QuantizedConv>(join.input(0)));
}

/// Empty when the layer stays in float. `steps` are those of an equalized input, or none.
std::optional<Weights> weightsIfWorthIt(Graph const& graph, Node layer, Reals const& steps, Environment environment) {
    VRanges& ranges = *rangesOf(graph);
    auto const stayInFloat = [&](std::string const& reason) {
        return ranges.explain(layer.info(), reason.c_str()), std::nullopt;
    };
    Value const input = layer.input();
    double const range = ranges.range(input.info());
    Span<float> const means = inputMeans(ranges, layer);
    if (!ranges.mayQuantize(layer.info())) {
        return {};
    }
    if (range == 0) {
        return stayInFloat(text("no range is known for its input '", input.name(), "'"));
    }
    if (std::string const reason = whyNotWorthIt(graph, layer, range, stepsTypeOf(input, ranges.target()), environment);
        !reason.empty()) {
        return stayInFloat(reason);
    }
    std::optional<Weights> weights = roundWeights(graph, layer, ranges.target(), means, environment, steps);
    return weights ? std::move(weights) : stayInFloat("its weights are not all finite");
}

double storedRangeOf(VRanges& ranges, Node layer) {
    return isStoredForResidual(layer) ? ranges.range(layer.output().info()) : 0;
}

void replaceByProduct(Graph const& graph, Node layer, Activation const& activation, Weights const& weights) {
    VRanges& ranges = *rangesOf(graph);
    double const range = storedRangeOf(ranges, layer);
    Value result = multiplyIn8Bits(graph, layer, activation, weights);
    if (range > 0 && ranges.target() == Type::kInt8) {
        result = dequantize(graph, quantize(graph, result, range, Type::kInt8), result.type());
    }
    replace(graph, layer.output(), result);
}

/// For all the convolutions that read `input`, or for none.
bool useEqualizedInput(Graph const& graph, Value input, Environment environment) {
    Reals const steps = equalizedSteps(graph, input, rangesOf(graph)->range(input.info()), environment);
    if (steps.empty()) {
        return false;
    }
    std::vector<std::pair<Node, Weights>> layers;
    for (Node const layer : input.users()) {
        std::optional<Weights> weights = weightsIfWorthIt(graph, layer, steps, environment);
        if (!weights) {
            return false;
        }
        layers.emplace_back(layer, std::move(*weights));
    }
    Activation const activation = quantizeEqualized(graph, input, steps);
    for (auto const& [layer, weights] : layers) {
        replaceByProduct(graph.named(layer.name()), layer, activation, weights);
    }
    return true;
}

bool useEightBits(Node layer, Graph const& graph, Environment environment) {
    VRanges* const ranges = rangesOf(graph);
    if (ranges == nullptr) {
        return false;
    }
    if (isDepthwiseAfterConv(layer)) {
        return useEightBitDepthwise(graph, layer, environment);
    }
    if (char const* const obstacle = obstacleOf(layer)) {
        return ranges->explain(layer.info(), obstacle), false;
    }
    // The first run of the phase must hear of it, though no layer gets further then.
    storedRangeOf(*ranges, layer);
    Value const input = layer.input();
    if (useEqualizedInput(graph, input, environment)) {
        return true;
    }
    std::optional<Weights> const weights = weightsIfWorthIt(graph, layer, {}, environment);
    if (!weights) {
        return false;
    }
    Activation const activation = quantize(graph, input, ranges->range(input.info()), ranges->target());
    replaceByProduct(graph, layer, activation, *weights);
    if (layer.is<ops::Conv>() && ranges->target() == Type::kInt8) {
        shareWithResiduals(graph, *ranges, input, activation);
    }
    return true;
}

/// False for 8-bit elements that only leave the network, in whatever layout.
bool isComputedWith(Value value) {
    return std::ranges::any_of(value.users(), [](Node user) {
        bool const moves = user.is<ops::Reshape>() || user.is<ops::Transpose>() || user.is<ops::Pad>();
        return !moves || isComputedWith(user.output());
    });
}

bool noteModelScales(Node quantize, Graph const& graph, Environment /*environment*/) {
    if (VRanges* const ranges = rangesOf(graph); ranges != nullptr && isComputedWith(quantize.output())) {
        ranges->noteModelScales();
    }
    return false;
}

} // namespace

KILN_REGISTER(registry) {
    registry.addRewrite("keep-model-scales", ops::Quantize::op(), Phase::kCalibrate, noteModelScales);
    for (char const* op : {ops::Conv::op(), ops::Deconv::op(), ops::MatMul::op()}) {
        registry.addRewrite(text("use-8-bit-", op), op, Phase::kCalibrate, useEightBits);
    }
}

} // namespace kiln::rewrites
