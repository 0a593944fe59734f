#include "layers/rewrites/quantize/weights.h"

namespace kiln::rewrites {
namespace {

/// Float8 has digits to spare for channels this much smaller than the largest, and one scale suits more kernels.
constexpr double kSharedScaleRatio = 64;

Reals scalesFor(Reals peaks, Type type) {
    if (double const peak = std::ranges::max(peaks);
        type == Type::kFloat8 && std::ranges::min(peaks) >= peak / kSharedScaleRatio) {
        std::ranges::fill(peaks, peak);
    }
    std::ranges::for_each(peaks, [&](double& peak) { peak = (peak > 0 ? peak : 1) / largestStep(type); });
    return peaks;
}

} // namespace

std::optional<Weights> roundWeights(Graph const& graph, Node layer, Type type, Span<float> means,
                                    Reals const& factors) {
    Value const given = layer.input(1);
    Channels const channels(layer);
    auto const factorOf = [&](int64_t index) { return factors.empty() ? 1 : factors[channels.sourceOf(index)]; };
    Reals peaks(channels.count());
    bool isFinite = true;
    channels.forEachWeight([&](int64_t index, int64_t channel) {
        double const magnitude = std::abs(given.real(index) * factorOf(index));
        isFinite = isFinite && std::isfinite(magnitude);
        peaks[channel] = std::max(peaks[channel], magnitude);
    });
    if (!isFinite) {
        return {};
    }
    Reals const scales = scalesFor(peaks, type);
    std::vector<uint8_t> steps(toInt(given.count()));
    Reals corrections(channels.count());
    channels.forEachWeight([&](int64_t index, int64_t channel) {
        double const step = scales[channel] / factorOf(index);
        double const exact = given.real(index) / step;
        storeElement(steps.data(), type, index, type == Type::kInt8 ? std::nearbyint(exact) : exact);
        if (!means.empty()) {
            double const lost = exact - loadElement<double>(steps.data(), type, index);
            corrections[channel] += lost * step * means[channels.sourceOf(index)];
        }
    });
    return Weights{graph.named(given.name()).constant(type, given.shape(), std::move(steps)), scales,
                   Reals(scales.size()), corrections};
}

} // namespace kiln::rewrites
