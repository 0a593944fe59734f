// Convolutions and matmuls of a float model become 8-bit products, by the ranges that calibration found.
#include "layers/rewrites/quantize/operands.h"
#include "layers/rewrites/quantize/weights.h"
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

bool useEightBits(Node layer, Graph const& graph, Environment /*environment*/) {
    VRanges* const ranges = rangesOf(graph);
    if (ranges == nullptr) {
        return false;
    }
    auto const stayInFloat = [&](std::string const& reason) {
        return ranges->explain(layer.info(), reason.c_str()), false;
    };
    if (char const* const obstacle = obstacleOf(layer)) {
        return stayInFloat(obstacle);
    }
    Value const input = layer.input();
    Type const type = ranges->target();
    double const range = ranges->range(input.info());
    double const resultRange = isStoredForResidual(layer) ? ranges->range(layer.output().info()) : 0;
    Span<float> const means = inputMeans(*ranges, layer);
    if (!ranges->mayQuantize(layer.info())) {
        return false;
    }
    if (range == 0) {
        return stayInFloat(text("no range is known for its input '", input.name(), "'"));
    }
    std::optional<Weights> const weights = roundWeights(graph, layer, type, means);
    if (!weights) {
        return stayInFloat("its weights are not all finite");
    }
    Activation const activation = quantize(graph, input, range, type);
    Value result = multiplyIn8Bits(graph, layer, activation, *weights);
    if (resultRange > 0 && type == Type::kInt8) {
        result = dequantize(graph, quantize(graph, result, resultRange, type), result.type());
    }
    replace(graph, layer.output(), result);
    if (layer.is<ops::Conv>() && type == Type::kInt8) {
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
