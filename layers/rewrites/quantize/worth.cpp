#include "layers/rewrites/quantize/worth.h"

#include "layers/rewrites/quantize/operands.h"

#include <kiln/ops/matmul.h>
#include <kiln/ops/pointwise.h>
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

double countOf(Value value) { return static_cast<double>(optimumOf(value.count())); }
double termsOf(Node layer) { return countOf(layer.input(1)) / static_cast<double>(Channels(layer).count()); }

/// Whether a layer that gains from 8 bits reads it, perhaps after a few pointwise steps.
bool leadsToProduct(Value value, int steps = 3) {
    return std::ranges::any_of(value.users(), [&](Node user) {
        if (user.is<ops::Conv>() || user.is<ops::MatMul>()) {
            return obstacleOf(user) == nullptr && termsOf(user) > kTermsForAFloat;
        }
        return user.is<ops::Quantize>() ||
               (user.is<ops::Pointwise>() && steps > 0 && leadsToProduct(user.output(), steps - 1));
    });
}

std::string whyTooCoarse(Graph const& graph, Node layer, double range, Type steps) {
    // Of the input's root mean square. Most layers lose 1% to 3%. After a squeeze and excite, a few large values
    // set the range, and a layer can lose half.
    constexpr double kMostNoise = 0.03;
    // A matmul over a sequence is smoothed instead.
    if (!layer.is<ops::Conv>() && layer.input().rank() > 2) {
        return "";
    }
    double const usual = magnitudesOf(graph)->rootMeanSquare(layer.input().info());
    double const noise = range / largestStep(steps) / std::sqrt(12.0);
    return usual > 0 && noise > kMostNoise * usual
               ? text("rounding would add an error of ", std::lround(100 * noise / usual), "% to its input")
               : "";
}

std::string whySlower(Node layer, Environment environment) {
    // A GPU quantizes in the epilogue of whatever comes before. Between two 8-bit products, nothing is converted.
    bool const hasSteps = followsProduct(layer.input());
    bool const feedsProduct = leadsToProduct(layer.output());
    if (!isForCpu(environment) || (hasSteps && feedsProduct)) {
        return "";
    }
    double const terms = termsOf(layer) - (feedsProduct ? kTermsForAByte : kTermsForAFloat);
    double const saved = countOf(layer.output()) * terms * kSavedOnATerm;
    // A float layer between 8-bit ones has its result quantized in a pass of its own.
    double const converting =
        kToQuantize * ((hasSteps ? 0 : countOf(layer.input())) - (feedsProduct ? countOf(layer.output()) : 0));
    return converting - saved > kNoticeable ? "that is faster, with the conversions counted" : "";
}

} // namespace

std::string whyNotWorthIt(Graph const& graph, Node layer, double range, Type steps, Environment environment) {
    if (!isInteger(steps) || environment.flag("calibration.all-layers", false)) {
        return "";
    }
    std::string const reason = whyTooCoarse(graph, layer, range, steps);
    return reason.empty() ? whySlower(layer, environment) : reason;
}

} // namespace kiln::rewrites
