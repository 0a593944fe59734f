#include "layers/rewrites/quantize/depthwise.h"

#include "layers/rewrites/quantize/equalization.h"
#include "layers/rewrites/quantize/operands.h"
#include "layers/rewrites/quantize/weights.h"
#include "layers/rewrites/quantize/worth.h"
#include "layers/rewrites/support/rewrite.h"

#include <kiln/ops/pointwise.h>
#include <kiln/ops/quantized.h>

#include <cmath>

namespace kiln::rewrites {
namespace {

/// A GPU multiplies bytes four at a time.
constexpr int64_t kChannelMultiple = 4;
/// A channel that was nearly silent on the calibration data may not be so on other data. The power of its share of the
/// highest peak leaves it some room. It cannot be much, since such a channel's weights are often large.
constexpr double kLeastPeakShare = 0.003;
constexpr double kPowerOfShare = 0.9;
/// In a sample. With fewer, too few elements stand behind a channel's peak.
constexpr int64_t kLeastPositions = 32;

bool followsConv(Value value, int steps = 4) {
    Node const node = value.producer();
    if (node.is<ops::Pointwise>()) {
        return steps > 0 && std::ranges::any_of(node.inputs(), [&](Value input) {
                   return input.shape() == value.shape() && followsConv(input, steps - 1);
               });
    }
    return node.is<ops::Conv>() || node.is<ops::QuantizedConv>();
}

Reals stepsFor(Span<float> peaks, Type type) {
    double const highest = std::ranges::max(peaks);
    Reals steps;
    for (float const peak : peaks) {
        steps.push_back(highest * std::pow(std::max(peak / highest, kLeastPeakShare), kPowerOfShare) /
                        largestStep(type));
    }
    return steps;
}

double rootMeanSquareOf(Reals const& steps) {
    double squares = 0;
    for (double const step : steps) {
        squares += step * step;
    }
    return std::sqrt(squares / static_cast<double>(steps.size()));
}

} // namespace

bool isDepthwiseAfterConv(Node layer) {
    if (!layer.is<ops::Conv>() || obstacleBesideShapeOf(layer) != nullptr) {
        return false;
    }
    int64_t const groups = layer.as<ops::Conv>().groups;
    return groups % kChannelMultiple == 0 && layer.input().dim(1) == groups && layer.output().dim(1) == groups &&
           optimumOf(volume(layer.input().shape(), 2)) >= kLeastPositions && layer.input().soleUser() &&
           followsConv(layer.input());
}

bool useEightBitDepthwise(Graph const& graph, Node layer, Environment environment) {
    VRanges& ranges = *rangesOf(graph);
    auto const stayInFloat = [&](std::string const& reason) {
        return ranges.explain(layer.info(), reason.c_str()), false;
    };
    // Any build asks, since its cache may serve one for another device.
    Value const input = layer.input();
    double const range = ranges.range(input.info());
    Span<float> const peaks = magnitudesOf(graph)->peaksAlong(input.info(), 1);
    Span<float> const means = inputMeans(ranges, layer);
    if (isForCpu(environment) || ranges.target() != Type::kInt8) {
        return stayInFloat("a depthwise convolution is only faster in INT8, on a GPU");
    }
    if (!ranges.mayQuantize(layer.info())) {
        return false;
    }
    if (range == 0 || peaks.empty() || std::ranges::max(peaks) == 0) {
        return stayInFloat(text("no range is known for each channel of its input '", input.name(), "'"));
    }
    Reals const steps = stepsFor(peaks, stepsTypeOf(input, Type::kInt8));
    if (std::string const reason = whyTooCoarse(graph, input, rootMeanSquareOf(steps), environment); !reason.empty()) {
        return stayInFloat(reason);
    }
    std::optional<Weights> const weights = roundWeights(graph, layer, Type::kInt8, means, environment, steps);
    if (!weights) {
        return stayInFloat("its weights are not all finite");
    }
    return replace(graph, layer.output(),
                   multiplyIn8Bits(graph, layer, quantizeEqualized(graph, input, steps), *weights));
}

} // namespace kiln::rewrites
