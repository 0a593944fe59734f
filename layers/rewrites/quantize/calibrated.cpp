// Convolutions and matmuls of a float model become 8-bit products, by the ranges that calibration found.
#include "layers/rewrites/quantize/signs.h"
#include "layers/rewrites/quantize/weights.h"
#include "layers/rewrites/support/rewrite.h"

#include <kiln/abi/calibration.h>
#include <kiln/ops/movement.h>
#include <kiln/ops/pointwise.h>
#include <kiln/ops/quantized.h>

#include <charconv>

namespace kiln::rewrites {
namespace {

/// With fewer input channels a layer is bound by memory, and its few sums do not average the rounding out.
constexpr int64_t kLeastChannels = 8;
/// Smoothing pays when the largest channel is this many times the median one.
constexpr double kOutlierRatio = 4;

/// Null in a subgraph.
VRanges* rangesOf(Graph const& graph) { return static_cast<VRanges*>(graph.raw().queryInterface(kRangesId, 1)); }

/// Null when nothing in its form keeps the layer from 8 bits.
char const* obstacleOf(Node layer) {
    Value const weights = layer.input(1);
    if (isPinned(layer) || layer.input().info()->hasStorage) {
        return "its precision, or that of its input or output, was set";
    }
    if (!isFloat(weights.type()) || weights.type() == Type::kFloat64 || isEightBit(weights.type())) {
        return "its operands are not float32, float16 or bfloat16";
    }
    if (layer.is<ops::Deconv>()) {
        return "there is no 8-bit deconvolution";
    }
    if (!isFoldable(weights) || weights.count() == 0 || (layer.is<ops::MatMul>() && weights.rank() != 2)) {
        return "its second operand is not one constant set of weights";
    }
    if (layer.is<ops::Conv>() && layer.as<ops::Conv>().groups > 1) {
        return "a grouped convolution is no faster in 8 bits";
    }
    return toInt(weights.dim(layer.is<ops::Conv>() ? 1 : 0)) < kLeastChannels
               ? "with fewer than 8 input channels it is no faster in 8 bits"
               : nullptr;
}

/// In INT8, a tensor without negative elements is unsigned, which makes its steps half as wide.
Activation quantize(Graph const& graph, Value value, double range, Type target) {
    Type const type = target == Type::kInt8 && isNeverNegative(value) ? Type::kUInt8 : target;
    Value const scale = graph.scalar(range / largestStep(type), Type::kFloat32);
    Graph const named = graph.named(value.name() + "/quantized");
    return {named.add(ops::Quantize(), {value, scale, graph.scalar(0, type)}), scale.real()};
}

/// Of the channels that the layer sums over.
Span<float> inputMeans(VRanges& ranges, Node layer) {
    Value const input = layer.input();
    size_t const axis = input.axis(layer.is<ops::Conv>() ? 1 : -1);
    return input.shape()[axis].isConstant() ? ranges.channelMeans(input.info(), axis) : Span<float>();
}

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

bool hasOutliers(Span<float> peaks) {
    std::vector<float> sorted(peaks.begin(), peaks.end());
    std::ranges::sort(sorted);
    return !sorted.empty() && sorted.back() > kOutlierRatio * sorted[sorted.size() / 2];
}

double strengthOf(Environment environment) {
    std::string const given = environment.setting("calibration.smoothing", "0.8");
    char const* const last = given.data() + given.size();
    double strength = NAN;
    if (std::from_chars(given.data(), last, strength).ptr != last || std::isnan(strength) || strength < 0 ||
        strength > 1) {
        fail("calibration.smoothing must be a number from 0 to 1, not '", given, "'");
    }
    return strength;
}

/// SmoothQuant (Xiao et al., 2023): channel k of the input is divided by a factor, and row k of the weights
/// multiplied by it. At a strength of 1 all channels get the same peak, and at 0 all rows.
bool smoothQuant(Node layer, Graph const& graph, Environment environment) {
    VRanges* const ranges = rangesOf(graph);
    Value const input = layer.input();
    if (ranges == nullptr || ranges->target() != Type::kInt8 || obstacleOf(layer) != nullptr || input.rank() < 3 ||
        !input.dim(-1).isConstant()) {
        return false;
    }
    Span<float> const peaks = ranges->channelPeaks(input.info());
    if (!hasOutliers(peaks) || !ranges->mayQuantize(layer.info())) {
        return false;
    }
    Channels const columns(layer);
    Reals rowPeaks(peaks.size());
    columns.forEachWeight([&](int64_t index, int64_t /*column*/) {
        double& peak = rowPeaks[columns.sourceOf(index)];
        peak = std::max(peak, std::abs(layer.input(1).real(index)));
    });
    // Floors keep the factor of an unused channel moderate.
    double const peakFloor = 1e-3 * *std::ranges::max_element(peaks);
    double const rowFloor = std::max(1e-3 * std::ranges::max(rowPeaks), 1e-30);
    double const strength = strengthOf(environment);
    Reals factors;
    Reals inverses;
    double range = 0;
    for (size_t row = 0; row < peaks.size(); ++row) {
        factors.push_back(std::pow(std::max<double>(peaks[row], peakFloor), strength) /
                          std::pow(std::max(rowPeaks[row], rowFloor), 1 - strength));
        inverses.push_back(1 / factors[row]);
        range = std::max(range, peaks[row] * inverses[row]);
    }
    std::optional<Weights> const weights = roundWeights(graph, layer, Type::kInt8, inputMeans(*ranges, layer), factors);
    if (!weights) {
        return false;
    }
    Values const operands{ops::cast(graph, input, Type::kFloat32), exactConstant(graph, {input.dim(-1)}, inverses)};
    Value const smoothed = ops::compute(graph.named(input.name() + "/smoothed"), Opcode::kMultiply, operands);
    return replace(graph, layer.output(),
                   multiplyIn8Bits(graph, layer, quantize(graph, smoothed, range, Type::kInt8), *weights));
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
    addRewrite<smoothQuant>(registry, "smooth-quant", ops::MatMul::op(), Phase::kCalibrate);
    for (char const* op : {ops::Conv::op(), ops::Deconv::op(), ops::MatMul::op()}) {
        registry.addRewrite(text("use-8-bit-", op), op, Phase::kCalibrate, useEightBits);
    }
}

} // namespace kiln::rewrites
