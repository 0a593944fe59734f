// SmoothQuant (Xiao et al., 2023): channel k of the input is divided by a factor, and row k of the weights
// multiplied by it. At a strength of 1 all channels get the same peak, and at 0 all rows.
#include "layers/rewrites/quantize/operands.h"
#include "layers/rewrites/quantize/weights.h"
#include "layers/rewrites/support/rewrite.h"

#include <kiln/ops/matmul.h>
#include <kiln/ops/pointwise.h>

namespace kiln::rewrites {
namespace {

/// Smoothing pays when the largest channel is this many times the median one.
constexpr double kOutlierRatio = 4;

bool hasOutliers(Span<float> peaks) {
    std::vector<float> sorted(peaks.begin(), peaks.end());
    std::ranges::sort(sorted);
    return !sorted.empty() && sorted.back() > kOutlierRatio * sorted[sorted.size() / 2];
}

double strengthOf(Environment environment) {
    double const strength = environment.number("calibration.smoothing", 0.8);
    if (strength < 0 || strength > 1) {
        fail("calibration.smoothing must be a number from 0 to 1, not '", environment.setting("calibration.smoothing"),
             "'");
    }
    return strength;
}

bool smoothQuant(Node layer, Graph const& graph, Environment environment) {
    double const strength = strengthOf(environment);
    VRanges* const ranges = rangesOf(graph);
    Value const input = layer.input();
    if (ranges == nullptr || obstacleOf(layer) != nullptr || input.rank() < 3 || !input.dim(-1).isConstant()) {
        return false;
    }
    // An FP8 build asks too, since its cache may serve an INT8 build.
    Span<float> const peaks = ranges->channelPeaks(input.info());
    if (ranges->target() != Type::kInt8 || !hasOutliers(peaks) || !ranges->mayQuantize(layer.info())) {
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
    Reals factors;
    Reals inverses;
    double range = 0;
    for (size_t row = 0; row < peaks.size(); ++row) {
        factors.push_back(std::pow(std::max<double>(peaks[row], peakFloor), strength) /
                          std::pow(std::max(rowPeaks[row], rowFloor), 1 - strength));
        inverses.push_back(1 / factors[row]);
        range = std::max(range, peaks[row] * inverses[row]);
    }
    std::optional<Weights> const weights =
        roundWeights(graph, layer, Type::kInt8, inputMeans(*ranges, layer), environment, factors);
    if (!weights) {
        return false;
    }
    Values const operands{ops::cast(graph, input, Type::kFloat32), exactConstant(graph, {input.dim(-1)}, inverses)};
    Value const smoothed = ops::compute(graph.named(input.name() + "/smoothed"), Opcode::kMultiply, operands);
    return replace(graph, layer.output(),
                   multiplyIn8Bits(graph, layer, quantize(graph, smoothed, range, Type::kInt8), *weights));
}

} // namespace

KILN_REGISTER(registry) { addRewrite<smoothQuant>(registry, "smooth-quant", ops::MatMul::op(), Phase::kCalibrate); }

} // namespace kiln::rewrites
