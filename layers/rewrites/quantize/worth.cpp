#include "layers/rewrites/quantize/worth.h"

#include "layers/rewrites/quantize/operands.h"

#include <kiln/ops/matmul.h>
#include <kiln/ops/movement.h>
#include <kiln/ops/pointwise.h>
#include <kiln/ops/quantized_attention.h>
#include <kiln/ops/reduction.h>
#include <kiln/ops/window.h>

#include <cmath>

namespace kiln::rewrites {
namespace {

// In nanoseconds of one AVX2 core. To fit them again, compare `kiln bench --profile` of a network in FP32 and in INT8
// with calibration.all-layers.
constexpr double kSavedOnATerm = 0.011;
constexpr double kToQuantize = 0.6;
constexpr double kNoticeable = 5'000;
/// The first terms of a sum only pay for scaling it and for storing it, as a byte or as a float.
constexpr double kTermsForAByte = 48;
constexpr double kTermsForAFloat = 128;

/// In nanoseconds of an H100, from the limits that `tools/benchmark card` measures.
namespace gpu {
constexpr double kLaunch = 1'500;
constexpr double kByte = 1 / 3'110.0;
constexpr double kSavedOnATerm = 1 / 798'000.0;
} // namespace gpu

bool takesAllLayers(Environment environment) { return environment.flag("calibration.all-layers", false); }

double countOf(Value value) { return static_cast<double>(optimumOf(value.count())); }
double termsOf(Node layer) { return countOf(layer.input(1)) / static_cast<double>(Channels(layer).count()); }

bool canBeQuantized(Node node) {
    return (node.is<ops::Conv>() || node.is<ops::MatMul>()) && obstacleOf(node) == nullptr;
}

/// Whether a layer that gains from 8 bits reads it, perhaps after a few pointwise steps.
bool leadsToProduct(Value value, int steps = 3) {
    return std::ranges::any_of(value.users(), [&](Node user) {
        if (canBeQuantized(user)) {
            return termsOf(user) > kTermsForAFloat;
        }
        return user.is<ops::Quantize>() ||
               (user.is<ops::Pointwise>() && steps > 0 && leadsToProduct(user.output(), steps - 1));
    });
}

bool isSlowerOnCpu(Node layer) {
    // Between two 8-bit products, nothing is converted.
    bool const hasSteps = followsProduct(layer.input());
    bool const feedsProduct = leadsToProduct(layer.output());
    if (hasSteps && feedsProduct) {
        return false;
    }
    double const terms = termsOf(layer) - (feedsProduct ? kTermsForAByte : kTermsForAFloat);
    double const saved = countOf(layer.output()) * terms * kSavedOnATerm;
    // A float layer between 8-bit ones has its result quantized in a pass of its own.
    double const converting =
        kToQuantize * ((hasSteps ? 0 : countOf(layer.input())) - (feedsProduct ? countOf(layer.output()) : 0));
    return converting - saved > kNoticeable;
}

/// The time of the launches that would do nothing but quantize `value`. Most kernels do it as they store their result,
/// and an input of the network is converted in any case.
double launchesToQuantize(Value value, Type steps) {
    Node const source = value.producer();
    if (!source || std::ranges::any_of(value.users(), &Node::is<ops::Quantize>)) {
        return 0;
    }
    if (onlyPicksElements(source, steps)) {
        double launches = 0;
        for (Value const part : source.inputs()) {
            launches += launchesToQuantize(part, steps);
        }
        return launches;
    }
    bool const hasEpilogue = source.is<ops::Pointwise>() || source.is<ops::Conv>() || source.is<ops::Deconv>() ||
                             source.is<ops::MatMul>() || source.is<ops::Normalize>() || source.is<ops::Attention>() ||
                             source.is<ops::QuantizedAttention>() || source.is<ops::Dequantize>() ||
                             followsProduct(value);
    constexpr double kBytesMoved = 3;
    return hasEpilogue ? 0 : gpu::kLaunch + countOf(value) * kBytesMoved * gpu::kByte;
}

bool holdsVectors(Value value) { return value.rank() >= 2 && volume(value.shape(), 2) == 1; }

/// Whether one vector for each image, after a few more steps, is spread over the pixels of those images.
bool leadsToGate(Value value, int steps = 10) {
    return holdsVectors(value) && steps > 0 && std::ranges::any_of(value.users(), [&](Node user) {
               bool const isPointwise = user.is<ops::Pointwise>();
               bool const goesOn =
                   isPointwise || user.is<ops::Reshape>() || user.is<ops::Conv>() || user.is<ops::MatMul>();
               return (isPointwise && value.rank() > 2 && !holdsVectors(user.output())) ||
                      (goesOn && leadsToGate(user.output(), steps - 1));
           });
}

/// Against FP16, the readers of the input each save half of their products' time, and a byte of every operand.
bool isSlowerOnGpu(Node layer, Type steps) {
    // In float, the products of a squeeze and excitation need no launch of their own.
    if (countOf(layer.input(1)) * gpu::kByte < gpu::kLaunch && leadsToGate(layer.output())) {
        return true;
    }
    double saved = 0;
    for (Node const reader : layer.input().users()) {
        if (canBeQuantized(reader)) {
            saved += std::max(countOf(reader.output()) * termsOf(reader) * gpu::kSavedOnATerm,
                              (countOf(reader.input()) + countOf(reader.input(1))) * gpu::kByte);
        }
    }
    return launchesToQuantize(layer.input(), steps) > saved;
}

} // namespace

std::string whyTooCoarse(Graph const& graph, Value input, double step, Environment environment) {
    // Of the input's root mean square. Most layers lose 1% to 3%. After a squeeze and excite, a few large values
    // set the range, and a layer can lose half.
    constexpr double kMostNoise = 0.03;
    double const usual = magnitudesOf(graph)->rootMeanSquare(input.info());
    double const noise = step / std::sqrt(12.0);
    return usual > 0 && noise > kMostNoise * usual && !takesAllLayers(environment)
               ? text("rounding would add an error of ", std::lround(100 * noise / usual), "% to its input")
               : "";
}

std::string whyNotWorthIt(Graph const& graph, Node layer, double range, Type steps, Environment environment) {
    if (takesAllLayers(environment)) {
        return "";
    }
    // A matmul over a sequence is smoothed instead.
    bool const mayBeCoarse = isInteger(steps) && (layer.is<ops::Conv>() || layer.input().rank() <= 2);
    if (std::string reason =
            mayBeCoarse ? whyTooCoarse(graph, layer.input(), range / largestStep(steps), environment) : "";
        !reason.empty()) {
        return reason;
    }
    // The CPU only emulates FP8, to show its error.
    bool const isSlower =
        isForCpu(environment) ? isInteger(steps) && isSlowerOnCpu(layer) : isSlowerOnGpu(layer, steps);
    return isSlower ? "that is faster, with the conversions counted" : "";
}

std::string whyNotWorthIt(Node attention, Environment environment) {
    // Narrower heads wait for their exponentials, and shorter sequences do not repay the launches before the kernel.
    constexpr int64_t kLeastFeatures = 256;
    constexpr int64_t kLeastTokens = 4096;
    bool const isFaster =
        toInt(attention.input(0).dim(3) + attention.input(2).dim(3)) >= kLeastFeatures &&
        std::min(optimumOf(attention.input(0).dim(1)), optimumOf(attention.input(1).dim(1))) >= kLeastTokens;
    return isFaster || takesAllLayers(environment) ? "" : "that is faster, with the conversions counted";
}

} // namespace kiln::rewrites
